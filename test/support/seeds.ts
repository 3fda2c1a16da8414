import fc from 'fast-check';
import { expect } from 'vitest';

/** Checks a property from a fixed seed. SEED and RUNS choose others, and a failure prints the command that replays it. */
export async function check<T>(property: fc.IRawProperty<T>, runs: number) {
  const seed = Number(process.env.SEED ?? 1);
  const numRuns = Number(process.env.RUNS ?? runs);
  try {
    await fc.assert(property, { seed, numRuns });
  } catch (error) {
    const { testPath } = expect.getState();
    throw new Error(`Replay with: SEED=${seed} RUNS=${numRuns} npx vitest run ${testPath}`, { cause: error });
  }
}
