import { inspect } from 'node:util';
import type { AnyEventObject } from 'xstate';
import { ADDRESS } from '../../base/encode.js';

/** What an unknown value turns into inside a string. Unknown values are stored as references whose address begins so. */
export const UNKNOWN_MARK = '⁇';

const MAX_DEPTH = 8;

/**
 * Values that nobody has supplied: an input, an event's field, an effect's result. Whatever is read from one, or done
 * with it, is unknown too.
 */
export class UnknownValues {
  /** Any value at all. Two of these are taken to be equal. */
  readonly any: object;
  /** By address. */
  readonly all = new Map<string, object>();
  readonly #changing: [object, object];

  /** `touched` is called whenever code looks into one. */
  constructor(private readonly touched: () => void) {
    this.any = this.#make(UNKNOWN_MARK);
    this.#changing = [this.#make(`${UNKNOWN_MARK}1`), this.#make(`${UNKNOWN_MARK}2`)];
  }

  /** An unknown value that differs from this one. Two are enough to show that a retry has other input. */
  otherThan(old: unknown): object {
    return this.#changing[old === this.#changing[0] ? 1 : 0];
  }

  /** An event whose fields are all unknown. */
  event(type: string): AnyEventObject {
    const get = (event: object, key: string | symbol): unknown =>
      key in event || typeof key === 'symbol' ? Reflect.get(event, key) : this.any;
    return new Proxy({ type }, { get }) as AnyEventObject;
  }

  #make(address: string): object {
    const touch = <T>(result: T): T => {
      this.touched();
      return result;
    };
    const special: Record<string | symbol, unknown> = {
      [ADDRESS]: address,
      [Symbol.toPrimitive]: (hint: string) => touch(hint === 'number' ? Number.NaN : address),
      [Symbol.iterator]: () => [touch(value)].values(),
      toJSON: () => address,
    };
    const target = Object.assign(() => {}, { [inspect.custom]: () => UNKNOWN_MARK });
    const value: object = new Proxy(target, {
      get: (_, key) => {
        // The codec reads `id` of anything that poses as a reference, and a promise looks for `then`.
        if (key === 'id' || key === 'then') return key === 'id' ? value : undefined;
        return Object.hasOwn(special, key) || typeof key === 'symbol' ? special[key] : touch(value);
      },
      apply: () => touch(value),
      has: (_, key) => key === ADDRESS,
      ownKeys: () => touch([]),
      set: () => true,
    });
    this.all.set(address, value);
    return value;
  }
}

export function isUnknown(value: unknown): boolean {
  return typeof value === 'function' && ADDRESS in value;
}

export function itemsOf(value: object): unknown[] {
  return value instanceof Map || value instanceof Set ? [...value.values()] : Object.values(value);
}

/** Whether it is unknown, was computed from something unknown, or has such a part. */
export function holdsUnknown(value: unknown, depth = 0): boolean {
  if (isUnknown(value) || Number.isNaN(value)) return true;
  if (typeof value === 'string') return value.includes(UNKNOWN_MARK);
  if (typeof value !== 'object' || value === null || ADDRESS in value || depth > MAX_DEPTH) return false;
  return itemsOf(value).some((item) => holdsUnknown(item, depth + 1));
}
