import type { Clock } from '../../base/clock.js';
import type { Finding } from '../commands.js';
import type { WriteSpec } from '../effect-logic.js';
import type { Effect, Link } from '../records.js';
import type { Family } from '../step/family.js';
import type { PromiseSpec } from '../xstate/logic.js';
import { Call, findingOfRun } from './calls.js';
import type { Submit } from './input.js';

export interface Run {
  family: Family;
  call: Call;
  /** Past its deadline, so nothing waits for it any more. */
  expired: boolean;
}

/**
 * The writes and plain promises that this process has started. Each is started once, by the commit that claimed it,
 * and stays here until its end is committed, whatever happens to its actor or to this worker's ownership.
 */
export class Runs {
  readonly #runs = new Map<string, Run>();

  constructor(
    private readonly clock: Clock,
    private readonly submit: Submit,
    private readonly ended: (family: Family, effectId: string) => void,
  ) {}

  has(effectId: string): boolean {
    return this.#runs.has(effectId);
  }

  values(): Iterable<Run> {
    return this.#runs.values();
  }

  abort(effectId: string): void {
    this.#runs.get(effectId)?.call.abort();
  }

  start(family: Family, effect: Effect, link: Link, spec: WriteSpec | PromiseSpec): void {
    const { id, actorId } = effect;
    const command = (finding: Finding) => ({ type: 'report', actorId, finding, ledgered: true }) as const;
    const expired = (error: Error): void => {
      run.expired = true;
      this.submit({ command: command({ effectId: id, by: 'run', outcome: 'unknown', note: error.message }) });
    };
    const args = { input: family.decode(effect.input), key: id };
    const xstateArgs = (): object => ({
      self: family.ref(link.address, link.id),
      system: family.system,
      emit: () => {},
    });
    const call =
      spec.kind === 'write'
        ? new Call(this.clock, spec.run, args, spec.timeoutMs, expired)
        : new Call(this.clock, spec.run, { ...args, ...xstateArgs() }, Infinity, expired);
    const run: Run = { family, call, expired: false };
    this.#runs.set(id, run);
    const done = (): void => {
      this.#runs.delete(id);
      this.ended(family, id);
    };
    void call.result.then((result) =>
      this.submit({ command: command(findingOfRun(id, spec.kind, result)), live: result, done }),
    );
  }
}
