import { inspect, isDeepStrictEqual } from 'node:util';
import type { AnyEventObject, AnyStateMachine } from 'xstate';
import type { Args, Instruments, UserFunction } from '../../actors/xstate/instrument.js';
import type { StateNode } from '../../actors/xstate/logic.js';
import { ADDRESS } from '../../base/encode.js';
import type { Choices } from './choices.js';

/** The address under which the unknown value is stored, and what it turns into inside a string. */
export const UNKNOWN_MARK = '⁇';

/** Past these, a field that keeps changing counts as unknown, which is what makes a search with counters end. */
const MAX_COUNT = 5;
const MAX_ITEMS = 2;
/** How often one guard is guessed within one step before the branch is given up as a loop. */
const MAX_GUESSES = 3;
const SOME_DELAY_MS = 1000;

/**
 * Stands for a value that nobody has supplied: an input, an event's field, an effect's result. Whatever is read from
 * it or done with it is unknown too, and a guard that depends on it goes both ways.
 */
export class Unknowns implements Instruments {
  readonly value: object;
  /** The ids of the states that each machine has entered. */
  readonly covered = new Map<AnyStateMachine, Set<string>>();
  /** Whether any machine has looked at an unknown value in this search. */
  used = false;
  /** Whether one has in the present step. */
  touched = false;
  /** The present step went round a loop of guessed guards, so it says nothing. */
  looped = false;
  /** In the present step a guard or an assigner threw that had read nothing unknown. */
  threw = false;
  #choices: Choices | undefined;
  readonly #guesses = new Map<unknown, number>();

  /** With `widen`, fields that grow without end become unknown. */
  constructor(private readonly widen: boolean) {
    const target = Object.assign(() => {}, { [inspect.custom]: () => UNKNOWN_MARK });
    const touch = <T>(result: T): T => {
      this.touched = this.used = true;
      return result;
    };
    const special: Record<string | symbol, unknown> = {
      [ADDRESS]: UNKNOWN_MARK,
      [Symbol.toPrimitive]: (hint: string) => touch(hint === 'number' ? Number.NaN : UNKNOWN_MARK),
      [Symbol.iterator]: () => [touch(this.value)].values(),
      toJSON: () => UNKNOWN_MARK,
      then: undefined,
    };
    this.value = new Proxy(target, {
      get: (_, key) => {
        // The codec reads `id` of anything that poses as a reference.
        if (key === 'id') return this.value;
        return Object.hasOwn(special, key) || typeof key === 'symbol' ? special[key] : touch(this.value);
      },
      apply: () => touch(this.value),
      has: (_, key) => key === ADDRESS,
      ownKeys: () => touch([]),
      set: () => true,
    });
  }

  /** An event whose fields are all unknown. */
  event(type: string): AnyEventObject {
    return new Proxy(
      { type },
      { get: (event, key) => (key in event || typeof key === 'symbol' ? Reflect.get(event, key) : this.value) },
    );
  }

  begin(choices: Choices): void {
    this.#choices = choices;
    this.#guesses.clear();
    this.touched = this.looped = this.threw = false;
  }

  entered(machine: AnyStateMachine, state: StateNode): void {
    this.covered.set(machine, (this.covered.get(machine) ?? new Set<string>()).add(state.id));
  }

  guard(guard: UserFunction<boolean>): UserFunction<boolean> {
    return (args, params) => {
      const { result, tainted } = this.#watch(guard, args, params);
      if (!tainted) return result!;
      const guesses = (this.#guesses.get(guard) ?? 0) + 1;
      this.#guesses.set(guard, guesses);
      if (guesses > MAX_GUESSES) {
        this.looped = true;
        throw new Error('A loop of guessed guards.');
      }
      const passes = this.#choices!.index(2) === 0;
      this.#choices!.notes.push(`${guard.name && guard.name !== 'guard' ? guard.name : 'a guard'} is ${passes}`);
      return passes;
    };
  }

  assigner(assigner: UserFunction<object>): UserFunction<object> {
    return (args, params) => {
      const old = args.context as Record<string, unknown>;
      let spawned = false;
      const { spawn } = args as Args & { spawn(...given: unknown[]): unknown };
      const noting = {
        ...args,
        spawn(...given: unknown[]): unknown {
          spawned = true;
          return spawn(...given);
        },
      };
      const { result = {}, tainted } = this.#watch(assigner, noting, params);
      if (spawned || (!tainted && !this.widen)) return result;
      // A second run shows which fields come from the time or from chance.
      const again = (this.#watch(assigner, noting, params).result ?? {}) as Record<string, unknown>;
      const fields = Object.entries(result).map(([key, value]) => {
        const counts = typeof value === 'number' && Math.abs(value - (old[key] as number)) === 1;
        const lost =
          (tainted && !counts) || (this.widen && (grows(old[key], value) || !isDeepStrictEqual(value, again[key])));
        if (!lost || value === old[key]) return [key, value];
        this.used = true;
        return [key, this.value];
      });
      return Object.fromEntries(fields);
    };
  }

  delay(delay: UserFunction<number>): UserFunction<number> {
    return (args, params) => {
      const { result, tainted } = this.#watch(delay, args, params);
      return tainted ? SOME_DELAY_MS : result!;
    };
  }

  /** Runs one of the machine's functions, and tells whether it read anything unknown. If so, it may also have thrown. */
  #watch<Result>(run: UserFunction<Result>, args: Args, params: unknown): { result?: Result; tainted: boolean } {
    let tainted = this.#holdsUnknown(params);
    const originals = new Map<unknown, unknown>();
    const watched = (subject: unknown): unknown => {
      if (typeof subject !== 'object' || subject === null) return subject;
      const get = (target: object, key: string | symbol): unknown => {
        const value: unknown = Reflect.get(target, key);
        tainted ||= this.#holdsUnknown(value);
        return value;
      };
      const proxy = new Proxy(subject, { get });
      originals.set(proxy, subject);
      return proxy;
    };
    try {
      const result = run({ ...args, context: watched(args.context), event: watched(args.event) }, params);
      return { result: unwrap(result, originals), tainted };
    } catch (error) {
      if (tainted) return { tainted };
      this.threw = true;
      throw error;
    } finally {
      if (tainted) this.touched = this.used = true;
    }
  }

  #holdsUnknown(value: unknown, depth = 0): boolean {
    if (value === this.value || Number.isNaN(value)) return true;
    if (typeof value === 'string') return value.includes(UNKNOWN_MARK);
    if (typeof value !== 'object' || value === null || ADDRESS in value || depth > 8) return false;
    return itemsOf(value).some((item) => this.#holdsUnknown(item, depth + 1));
  }
}

function itemsOf(value: object): unknown[] {
  return value instanceof Map || value instanceof Set ? [...value.values()] : Object.values(value);
}

/** An assigner may keep the whole event or context in a field. */
function unwrap<Result>(result: Result, originals: Map<unknown, unknown>): Result {
  if (typeof result !== 'object' || result === null) return result;
  return Object.fromEntries(
    Object.entries(result).map(([key, value]) => [key, originals.get(value) ?? value]),
  ) as Result;
}

function grows(old: unknown, value: unknown): boolean {
  if (typeof value === 'number') return Math.abs(value) > MAX_COUNT && (typeof old === 'number' || value > 1e9);
  if (typeof value === 'string') return typeof old === 'string' && old !== '' && value.startsWith(old);
  if (value instanceof Date) return true;
  if (typeof value !== 'object' || value === null || typeof old !== 'object' || old === null || ADDRESS in value)
    return false;
  const size = itemsOf(value).length;
  if (size > MAX_ITEMS && size > itemsOf(old).length) return true;
  return Object.entries(value).some(
    ([key, item]) => item !== Reflect.get(old, key) && grows(Reflect.get(old, key), item),
  );
}
