// Turns a job's `info` into its error, in slices between which the event loop can turn.
import { PAUSE, type Steps } from '../runtime/steps.js';
import type { Job } from './op.js';

const SLICE = 2 ** 16;

/** Not part of the generator, whose loops V8 is slow to compile. */
function countFailed(info: Int32Array, first: number, count: number, failed?: number[]): number {
  const end = Math.min(first + SLICE, info.length);
  for (let index = first; index < end; index++) {
    if (info[index] === 0) continue;
    if (failed) failed[count] = index;
    count++;
  }
  return count;
}

/** Counts the members that failed, and lists them in `failed` if that is given. */
function* findFailed(info: Int32Array, failed?: number[]): Steps<number> {
  let count = 0;
  for (let first = 0; first < info.length; first += SLICE) {
    if (first > 0) yield PAUSE;
    count = countFailed(info, first, count, failed);
  }
  return count;
}

export function* requireSuccess(job: Job, info: Int32Array): Steps<void> {
  const count = yield* findFailed(info);
  if (count === 0 || !job.reject) return;
  // Growing an array copies all of it in one go, so it gets its whole length at once.
  const failed = new Array<number>(count);
  yield* findFailed(info, failed);
  const error = yield* job.reject(info, failed);
  // A stack keeps ten frames, and those that worded the message could crowd out the caller's.
  Error.captureStackTrace(error);
  throw error;
}
