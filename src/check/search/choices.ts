import { inspect } from 'node:util';

/** Thrown to give up one branch of a choice. */
export class Abandoned extends Error {}

export function show(value: unknown): string {
  return typeof value === 'string' ? value : inspect(value, { breakLength: Infinity, depth: 3, compact: true });
}

/** The decisions of one run of a function that can go several ways. */
export class Choices {
  /** What was decided, in words. */
  readonly notes: string[] = [];
  readonly faults: string[] = [];
  readonly taken: { index: number; of: number }[] = [];

  constructor(private readonly script: number[]) {}

  index(count: number): number {
    const index = this.script[this.taken.length] ?? 0;
    this.taken.push({ index, of: count });
    return index;
  }

  readonly choose = <Option>(...options: Option[]): Option => {
    if (options.length === 0) throw new Abandoned();
    const option = options[this.index(options.length)]!;
    if (options.length > 1) this.notes.push(show(option));
    return option;
  };

  readonly fault = (name: string): boolean => {
    if (this.index(2) === 0) return false;
    this.faults.push(name);
    this.notes.push(name);
    return true;
  };
}

/** Runs `work` once for each way that its choices can go. */
export function eachWay<T>(work: (choices: Choices) => T): { value: T; choices: Choices }[] {
  const results: { value: T; choices: Choices }[] = [];
  for (let script: number[] | undefined = []; script;) {
    const choices: Choices = new Choices(script);
    try {
      results.push({ value: work(choices), choices });
    } catch (error) {
      if (!(error instanceof Abandoned)) throw error;
    }
    const last = choices.taken.findLastIndex(({ index, of }) => index + 1 < of);
    script =
      last < 0 ? undefined : choices.taken.slice(0, last + 1).map(({ index }, at) => (at === last ? index + 1 : index));
  }
  return results;
}
