import { setImmediate } from 'node:timers/promises';
import type { Clock } from './clock.js';
import { HoldfastError } from './errors.js';

interface Alarm {
  at: number;
  callback: () => void;
}

/** A clock that moves only when a test moves it. Timers, deadlines, backoff and rate limits all follow it. */
export class VirtualClock implements Clock {
  #now: number;
  /** In the order that they were set, which decides between alarms that are due together. */
  readonly #alarms = new Set<Alarm>();
  readonly #followers = new Set<() => Promise<void>>();

  constructor(start: number | Date = Date.UTC(2030, 0, 1)) {
    this.#now = Number(start);
  }

  now(): number {
    return this.#now;
  }

  /** How many alarms are set. */
  get pending(): number {
    return this.#alarms.size;
  }

  /** When the next alarm is due, or `Infinity`. */
  get nextAt(): number {
    let at = Infinity;
    for (const alarm of this.#alarms) at = Math.min(at, alarm.at);
    return at;
  }

  after(delayMs: number, callback: () => void): () => void {
    const alarm = { at: this.#now + Math.max(0, delayMs), callback };
    this.#alarms.add(alarm);
    return () => void this.#alarms.delete(alarm);
  }

  follow(idle: () => Promise<void>): () => void {
    this.#followers.add(idle);
    return () => void this.#followers.delete(idle);
  }

  /** Moves time on, stopping at each alarm until the steps that it causes are committed. `advance(0)` only settles. */
  async advance(byMs: number): Promise<void> {
    if (!(byMs >= 0 && byMs < Infinity)) {
      throw new HoldfastError('INVALID_INPUT', `A clock advances by a finite time of 0 ms or more, not ${byMs}.`);
    }
    const target = this.#now + byMs;
    for (;;) {
      await setImmediate();
      for (const idle of this.#followers) await idle();
      const due = this.#earliest(target);
      if (due.length === 0) break;
      this.#now = Math.max(this.#now, due[0]!.at);
      for (const alarm of due) if (this.#alarms.delete(alarm)) alarm.callback();
    }
    this.#now = Math.max(this.#now, target);
  }

  #earliest(latest: number): Alarm[] {
    const at = Math.min(latest, this.nextAt);
    return [...this.#alarms].filter((alarm) => alarm.at === at);
  }
}
