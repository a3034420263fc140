// Allocates the result of a loop's next call while a GPU works on this one. V8 answers a large
// allocation with a garbage collection, which takes as long as moving the array across the link.
import { setTimeout } from 'node:timers';
import { allocate, sizeOf, type Dtype, type TypedData } from '../dtype.js';

const LEAST_BYTES = 2 ** 22;
/** Beyond this the collection is a small part of the call, and the spare a burden. */
const MOST_BYTES = 2 ** 26;
const KEPT_MILLISECONDS = 250;

interface Wanted {
  readonly dtype: Dtype;
  readonly length: number;
  /** The result before it was of the same kind. */
  readonly repeated: boolean;
}

let latest: Wanted | undefined;
let spare: TypedData | undefined;
let expiry: NodeJS.Timeout | undefined;

function forget(): void {
  latest = spare = undefined;
}

/** An array that the caller overwrites in full. */
export function allocateResult(dtype: Dtype, length: number): TypedData {
  const bytes = length * sizeOf(dtype);
  if (bytes < LEAST_BYTES || bytes > MOST_BYTES) return allocate(dtype, length, 'overwritten');
  const repeated = latest?.dtype === dtype && latest.length === length;
  const ready = repeated ? spare : undefined;
  latest = { dtype, length, repeated };
  spare = undefined;
  return ready ?? allocate(dtype, length, 'overwritten');
}

/** To be called once a call's work is queued. It does not throw. */
export function allocateSpare(): void {
  if (!latest?.repeated || spare) return;
  try {
    spare = allocate(latest.dtype, latest.length, 'overwritten');
    expiry = expiry?.refresh() ?? setTimeout(forget, KEPT_MILLISECONDS).unref();
  } catch {
    // The next call will find that out for itself.
  }
}
