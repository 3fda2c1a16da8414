import type { Clock } from '../../base/clock.js';
import { HoldfastError, Refused } from '../../base/errors.js';
import { errorFields, type Finding, notDone, noteOf, outputFields } from '../commands.js';
import type { EffectArgs, Verdict } from '../effect-logic.js';
import type { EffectKind } from '../records.js';

export type Result = { ok: true; value: unknown } | { ok: false; value: unknown };

/** A signal costs more than the rest of a step, so it is made only for a function that asks for it. */
class LazyArgs {
  /** An own property, so that spreading the arguments keeps it. One getter for all, because V8 is slow with one each. */
  static readonly #signal: PropertyDescriptor & ThisType<LazyArgs> = {
    enumerable: true,
    get() {
      return this.#call.signal;
    },
  };
  readonly #call: Call;

  constructor(call: Call) {
    this.#call = call;
    Object.defineProperty(this, 'signal', LazyArgs.#signal);
  }
}

/** One call of a user's function, with its abort signal and its deadline. */
export class Call {
  /** Never rejects. It stays pending past the deadline, because a late result is still evidence. */
  readonly result: Promise<Result>;
  #controller: AbortController | undefined;
  #cancelDeadline: (() => void) | undefined;

  constructor(
    clock: Clock,
    run: (args: EffectArgs<unknown>) => unknown,
    args: { input: unknown; key: string },
    timeoutMs: number,
    expired: (error: HoldfastError) => void,
  ) {
    if (timeoutMs !== Infinity) {
      this.#cancelDeadline = clock.after(timeoutMs, () => {
        const error = new HoldfastError('TIMEOUT', `No result within ${timeoutMs} ms.`, { timeoutMs });
        expired(error);
        this.abort(error);
      });
    }
    const given = Object.assign(new LazyArgs(this), args) as unknown as EffectArgs<unknown>;
    const end = (ok: boolean, value: unknown): Result => {
      this.#cancelDeadline?.();
      return { ok, value };
    };
    this.result = new Promise((resolve) => resolve(run(given))).then(
      (value) => end(true, value),
      (error: unknown) => end(false, error),
    );
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  abort(reason?: unknown): void {
    this.#cancelDeadline?.();
    (this.#controller ??= new AbortController()).abort(reason);
  }
}

/** What the end of a `run` proves. This is the table of docs/effects.md. */
export function findingOfRun(effectId: string, kind: EffectKind, { ok, value }: Result): Finding {
  if (ok) return { effectId, by: 'run', outcome: 'done', ...outputFields(value) };
  if (value instanceof Refused) return { effectId, by: 'run', outcome: 'not-done', ...errorFields(value) };
  if (kind === 'write') return { effectId, by: 'run', outcome: 'unknown', note: noteOf(value) };
  return { effectId, by: 'run', outcome: 'failed', ...errorFields(value) };
}

/** What a reconciler's or an operator's answer proves. Anything that is not a verdict proves nothing. */
export function findingOfVerdict(effectId: string, by: 'reconciler' | 'operator', { ok, value }: Result): Finding {
  const verdict = (ok ? value : { outcome: 'unknown', cause: value }) as Verdict | undefined;
  if (verdict?.outcome === 'done') return { effectId, by, outcome: 'done', ...outputFields(verdict.output) };
  if (verdict?.outcome === 'not-done')
    return { effectId, by, outcome: 'not-done', ...errorFields(notDone(effectId, verdict.cause)) };
  const cause =
    verdict?.outcome === 'unknown' ? verdict.cause : "reconcile must give { outcome: 'done' | 'not-done' | 'unknown' }";
  return { effectId, by, outcome: 'unknown', note: cause === undefined ? undefined : noteOf(cause) };
}
