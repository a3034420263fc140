// Turns a batch's `info` into an error, in slices between which the event loop can turn.
import { NotPositiveDefiniteError } from '../errors.js';
import { PAUSE, type Steps } from '../runtime/steps.js';

export function* requirePositiveDefinite(info: Int32Array): Steps<void> {
  const SLICE = 2 ** 16;
  const failed: number[] = [];
  for (let start = 0; start < info.length; start += SLICE) {
    if (start > 0) yield PAUSE;
    listNonZero(info, start, Math.min(start + SLICE, info.length), failed);
  }
  if (failed.length > 0) throw new NotPositiveDefiniteError(info, failed);
}

function listNonZero(info: Int32Array, start: number, end: number, indices: number[]): void {
  for (let index = start; index < end; index++) if (info[index] !== 0) indices.push(index);
}
