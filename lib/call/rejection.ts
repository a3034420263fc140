// Turns a job's `info` into its error, in slices between which the event loop can turn.
import { PAUSE, type Steps } from '../runtime/steps.js';
import type { Job } from './op.js';

const SLICE = 2 ** 16;

export function* requireSuccess(job: Job, info: Int32Array): Steps<void> {
  let count = 0;
  for (let start = 0; start < info.length; start += SLICE) {
    if (start > 0) yield PAUSE;
    count = listFailed(info, start, count);
  }
  if (count === 0 || !job.reject) return;

  // Growing an array copies all of it in one go, so it gets its whole length at once.
  if (count > SLICE) yield PAUSE;
  const failed = new Array<number>(count);
  for (let start = 0, listed = 0; start < info.length; start += SLICE) {
    if (info.length > SLICE) yield PAUSE;
    listed = listFailed(info, start, listed, failed);
  }
  throw yield* job.reject(info, failed);
}

/** Counts on from `count` through one slice, and lists the indices in `failed` if that is given. */
function listFailed(info: Int32Array, start: number, count: number, failed?: number[]): number {
  for (let index = start, end = Math.min(start + SLICE, info.length); index < end; index++) {
    if (info[index] === 0) continue;
    if (failed) failed[count] = index;
    count++;
  }
  return count;
}
