// Runs a fast-check property from a fixed seed, so that every run tries the same cases.
import fc from 'fast-check';

const { BATCHLIN_TEST_SEED: seed = '1', BATCHLIN_TEST_EFFORT: effort = '1' } = process.env;

/** `runs` is the number of cases at the default effort. */
export function holds<Values>(runs: number, property: fc.IAsyncProperty<Values>): Promise<void> {
  return fc.assert(property, { seed: Number(seed), numRuns: runs * Number(effort) });
}

export function between(min: number, max: number): fc.Arbitrary<number> {
  return fc.integer({ min, max });
}

export function axes(least: number, most: number, maxLength: number): fc.Arbitrary<number[]> {
  return fc.array(between(least, most), { maxLength });
}
