// Shares a batch in host memory among devices, and refuses devices that cannot take their share.
import { BatchlinError, invalid } from '../errors.js';
import type { DeviceFacts } from './types.js';

/** What all plans have. The last two tie one to a kind of card. */
export interface SharedPlan {
  readonly route: string;
  readonly reason: string;
  readonly resident?: boolean;
  readonly cublasLt: boolean;
}

/** Consecutive ranges that differ by at most one item. There are fewer if some would be empty. */
export function splitBatch(items: number, shards: number): [begin: number, end: number][] {
  const count = Math.min(items, shards);
  const start = (at: number): number =>
    at * Math.floor(items / count) + Math.min(at, items % count);
  const ranges: [number, number][] = [];
  for (let at = 0; at < count; at++) ranges.push([start(at), start(at + 1)]);
  return ranges;
}

/** Refuses a device on which the plan that was made for `first` might give other bits. */
export function requireSameBits(plan: SharedPlan, first: DeviceFacts, other: DeviceFacts): void {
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

export function requireMatrixFits(n: number, bytes: number, facts: DeviceFacts): void {
  requireFits(`One matrix of order ${n}`, bytes, facts);
}

/** A batch streams through a card, but each of its items must fit whole. */
export function requireFits(item: string, bytes: number, facts: DeviceFacts): void {
  if (facts.kind === 'cpu' || bytes <= facts.totalMemory) return;
  throw new BatchlinError(
    'ERR_OUT_OF_MEMORY',
    `${item} takes ${bytes} bytes and cannot fit on ${facts.id}, which has ` +
      `${facts.totalMemory} in all. Use device 'cpu'.`,
  );
}
