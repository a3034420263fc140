// Cuts a batch in host memory into the chunks in which it crosses the link to a GPU.
import type { CholeskyPlan } from './types.js';

/**
 * Nothing overlaps the first chunk's upload or the last one's download, and each chunk has a fixed
 * cost. The sum is least at sqrt(total × this): 5 µs a chunk, on a link of 50 GB/s each way.
 */
const CHUNK_COST_BYTES = 250e3;
const LEAST_CHUNK_BYTES = 2 ** 20;
/** What the link moves, both ways together, while a launch runs. A smaller chunk leaves it idle. */
const LINK_BYTES_PER_MICROSECOND = 90e3;

export const LAUNCH_MICROSECONDS = 10;
const MICROSECONDS_PER_COLUMN = 0.1;
/** One block that works through a matrix of order 512 in global memory. */
const LONE_BLOCK_MICROSECONDS = 100;

/** The microseconds of one Cholesky launch, however few its matrices. */
export function choleskyLatency(n: number, plan?: CholeskyPlan): number {
  if (plan?.route === 'block' && !plan.resident) return LONE_BLOCK_MICROSECONDS * (n / 512) ** 2;
  return LAUNCH_MICROSECONDS + MICROSECONDS_PER_COLUMN * n;
}

/** The items of a chunk, evened out over the batch. `latency` is a launch's, in microseconds. */
export function planChunkItems(items: number, itemBytes: number, latency: number): number {
  const totalBytes = items * itemBytes;
  const chunkBytes = Math.max(
    Math.sqrt(totalBytes * CHUNK_COST_BYTES),
    LEAST_CHUNK_BYTES,
    latency * LINK_BYTES_PER_MICROSECOND,
  );
  const chunks = Math.max(Math.floor(totalBytes / chunkBytes), 1);
  return Math.ceil(items / chunks);
}
