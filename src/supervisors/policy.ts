import { type Backoff, backoffMs } from '../base/clock.js';
import type { Restart, Strategy } from './specs.js';

export interface Intensity {
  intensity: number;
  periodMs: number;
  backoff: Backoff;
}

export function restarts(restart: Restart, failed: boolean): boolean {
  return restart === 'permanent' || (restart === 'transient' && failed);
}

/** The children that are stopped and started again because the one at `index` has ended, itself included. */
export function affected<Child>(strategy: Strategy, children: Child[], index: number): Child[] {
  switch (strategy) {
    case 'one-for-one':
      return children.slice(index, index + 1);
    case 'rest-for-one':
      return children.slice(index);
    case 'one-for-all':
      return children;
  }
}

/**
 * Counts a restart. With no `restartAt`, the intensity is exceeded. When there has been no success since the last
 * crash (`unbroken`), earlier crashes do not expire: a backoff longer than the period would otherwise loop for ever.
 */
export function countRestart(
  { intensity, periodMs, backoff }: Intensity,
  earlier: number[],
  unbroken: boolean,
  now: number,
): { crashes: number[]; restartAt?: number } {
  const crashes = [...earlier.filter((at) => unbroken || now - at < periodMs), now];
  return crashes.length > intensity
    ? { crashes }
    : { crashes, restartAt: Math.ceil(now + backoffMs(backoff, crashes.length)) };
}
