// Shares a batch in host memory among devices, and refuses devices that cannot take their share.
import { BatchlinError, invalid } from '../errors.js';
import type { DeviceFacts } from './types.js';

/**
 * A product keeps its bits if its rows are cut at multiples of these. With fewer, the CPU sums in
 * another order, and a GPU's tiles would hold other rows together.
 */
export const QUANTISED_ROWS = 128;
export const DENSE_ROWS = 1024;

/**
 * Consecutive ranges of whole grains, which differ by at most one; the last also takes what is left
 * over. There are fewer if some would be empty.
 */
export function splitBatch(
  items: number,
  shards: number,
  grain = 1,
): [begin: number, end: number][] {
  const grains = Math.max(Math.floor(items / grain), 1);
  const count = Math.min(grains, shards);
  const start = (at: number): number =>
    at === count ? items : grain * (at * Math.floor(grains / count) + Math.min(at, grains % count));
  const ranges: [number, number][] = [];
  for (let at = 0; at < count; at++) ranges.push([start(at), start(at + 1)]);
  return ranges;
}

/** Refuses a device on which the plan that was made for `first` might give other bits. */
export function requireSameBits(
  plan: { readonly resident?: boolean; readonly cublasLt?: boolean },
  first: DeviceFacts,
  other: DeviceFacts,
): void {
  // Tensor cores round differently from one generation to the next, and cuBLASLt picks its kernels
  // by the model of card.
  const decisive: (keyof DeviceFacts)[] = ['kind', 'computeCapability', 'hopper'];
  if (plan.resident) decisive.push('sharedMemoryPerBlock');
  if (plan.cublasLt) decisive.push('cublasLt', 'name', 'multiprocessors');
  const fact = decisive.find((name) => first[name] !== other[name]);
  if (fact === undefined) return;
  const [one, another] = [first, other].map((facts) => `${facts.id} with ${fact} ${facts[fact]}`);
  const expected = 'a list of cards that give the same bits';
  throw invalid('ERR_OPTION', 'device', expected, `${one} and ${another}`);
}

/** A batch streams through a card, but each of its items must fit whole. */
export function requireFits(bytes: number, facts: DeviceFacts): void {
  if (bytes <= facts.totalMemory) return;
  throw new BatchlinError(
    'ERR_OUT_OF_MEMORY',
    `One member of the batch takes ${bytes} bytes with its results, and cannot fit on ` +
      `${facts.id}, which has ${facts.totalMemory} in all. Use device 'cpu'.`,
  );
}
