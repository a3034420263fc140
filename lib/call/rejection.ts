// Turns a job's `info` into its error, in slices between which the event loop can turn.
import { PAUSE, type Steps } from '../runtime/steps.js';
import type { Job } from './op.js';

const SLICE = 2 ** 16;

/** Counts the members that failed, and lists them in `failed` if that is given. */
function* findFailed(info: Int32Array, failed?: number[]): Steps<number> {
  let count = 0;
  for (let index = 0; index < info.length; index++) {
    if (index % SLICE === SLICE - 1) yield PAUSE;
    if (info[index] === 0) continue;
    if (failed) failed[count] = index;
    count++;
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
