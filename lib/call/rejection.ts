// Turns a job's `info` into its error, in slices between which the event loop can turn.
import { PAUSE, type Steps } from '../runtime/steps.js';
import type { Job } from './op.js';

const SLICE = 2 ** 16;

export function* requireSuccess(job: Job, info: Int32Array): Steps<void> {
  let count = 0;
  for (let start = 0; start < info.length; start += SLICE) {
    if (start > 0) yield PAUSE;
    count += countNonZero(info, start, Math.min(start + SLICE, info.length));
  }
  if (count === 0 || !job.reject) return;

  // Growing an array copies all of it in one go, so it gets its whole length at once.
  if (count > SLICE) yield PAUSE;
  const failed = new Array<number>(count);
  for (let start = 0, listed = 0; start < info.length; start += SLICE) {
    if (info.length > SLICE) yield PAUSE;
    listed = listNonZero(info, start, Math.min(start + SLICE, info.length), failed, listed);
  }
  throw yield* job.reject(info, failed);
}

function countNonZero(info: Int32Array, start: number, end: number): number {
  let count = 0;
  for (let index = start; index < end; index++) if (info[index] !== 0) count++;
  return count;
}

/** Writes from `indices[at]` on, and gives the place after the last that it wrote. */
function listNonZero(
  info: Int32Array,
  start: number,
  end: number,
  indices: number[],
  at: number,
): number {
  for (let index = start; index < end; index++) if (info[index] !== 0) indices[at++] = index;
  return at;
}
