import type { Move, State } from './system.js';

export interface Arc {
  move: Move;
  to: number;
}

/** The states that a search has found, numbered breadth first. So a lower number is never further from the start. */
export class Graph {
  readonly states: State[] = [];
  readonly depths: number[] = [];
  /** The moves that need no fault. Missing for a state that was not explored. */
  readonly arcs: (Arc[] | undefined)[] = [];
  readonly #cameFrom: (Arc | undefined)[] = [];
  readonly #numbers = new Map<string, number>();

  /** `pendingTimers` names the timer moves of a state, with those that would be a race there. */
  constructor(
    start: State,
    readonly pendingTimers: (state: State) => string[],
  ) {
    this.add(start, undefined);
  }

  /** `from.to` is the state that it was reached from. */
  add(state: State, from: Arc | undefined): number {
    const key = state.join();
    let number = this.#numbers.get(key);
    if (number === undefined) {
      this.#numbers.set(key, (number = this.states.length));
      this.states.push(state);
      this.depths.push(from ? this.depths[from.to]! + 1 : 0);
      this.#cameFrom.push(from);
    }
    return number;
  }

  /** A shortest way from the start. */
  pathTo(number: number): Arc[] {
    const path: Arc[] = [];
    for (let at = number, from = this.#cameFrom[at]; from; at = from.to, from = this.#cameFrom[at])
      path.push({ move: from.move, to: at });
    return path.reverse();
  }

  /** A shortest way without faults, through allowed states only, whose last move is wanted. */
  search(from: number, allowed: (state: number) => boolean, wanted: (arc: Arc) => boolean): Arc[] | undefined {
    const paths = new Map<number, Arc[]>([[from, []]]);
    for (const [at, path] of paths) {
      for (const arc of this.arcs[at] ?? []) {
        if (!allowed(arc.to)) continue;
        if (wanted(arc)) return [...path, arc];
        if (!paths.has(arc.to)) paths.set(arc.to, [...path, arc]);
      }
    }
    return undefined;
  }

  /** The strongly connected components among the allowed states, each before any that leads to it. Tarjan's algorithm. */
  *components(allowed: (state: number) => boolean): Generator<number[]> {
    const order = new Int32Array(this.states.length);
    const low = new Int32Array(this.states.length);
    const open: number[] = [];
    const CLOSED = 2 ** 31 - 1;
    let count = 0;
    const enter = (at: number): [number, number] => {
      order[at] = low[at] = ++count;
      open.push(at);
      return [at, 0];
    };
    for (let root = 0; root < this.states.length; root++) {
      if (order[root] !== 0 || !allowed(root)) continue;
      for (const calls = [enter(root)]; calls.length > 0;) {
        const call = calls.at(-1)!;
        const [at] = call;
        const to = this.arcs[at]?.[call[1]++]?.to;
        if (to !== undefined) {
          if (order[to] !== 0) low[at] = Math.min(low[at]!, order[to]!);
          else if (allowed(to)) calls.push(enter(to));
          continue;
        }
        calls.pop();
        const caller = calls.at(-1)?.[0];
        if (caller !== undefined) low[caller] = Math.min(low[caller]!, low[at]!);
        if (low[at] !== order[at]) continue;
        const component = open.splice(open.lastIndexOf(at));
        for (const member of component) order[member] = CLOSED;
        yield component;
      }
    }
  }
}
