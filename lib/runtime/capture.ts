// The capture under way on this thread, and what it refuses.
import { BatchlinError } from '../errors.js';
import type { Queue } from './queue.js';
import type { Storage } from './storage.js';

export interface Capture {
  readonly queue: Queue;
  /** What the recorded work touches. Each has been retained once. */
  readonly storages: Set<Storage>;
  readonly refusals: BatchlinError[];
}

let current: Capture | undefined;

export function currentCapture(): Capture | undefined {
  return current;
}

export function runCapture<T>(capture: Capture, fn: () => T): T {
  current = capture;
  try {
    return fn();
  } finally {
    current = undefined;
  }
}

/** Throws during a capture: one of `queue` if that is given, and otherwise any. */
export function refuseInCapture(what: string, why: string, queue?: Queue): void {
  if (!current || (queue && queue !== current.queue)) return;
  const error = new BatchlinError('ERR_OPTION', `device.capture() cannot record ${what}: ${why}.`);
  current.refusals.push(error);
  throw error;
}

/** For a call that waits for the device, or moves data between it and the host. */
export function refuseHostCall(what: string, queue?: Queue): void {
  refuseInCapture(
    what,
    'it involves the host. Call it before the capture or between replays',
    queue,
  );
}

/** A captured function cannot await, so a refusal is thrown instead of left in the promise. */
export function throwingRefusal<T>(start: () => Promise<T>): Promise<T> {
  if (!current) return start();
  const { refusals } = current;
  const known = refusals.length;
  const promise = start();
  if (refusals.length === known) return promise;
  promise.catch(() => {});
  throw refusals[known];
}

/** Keeps the storage for the graph that is being recorded, if there is one. */
export function noteUse(storage: Storage, queue: Queue): void {
  if (!current || current.storages.has(storage)) return;
  if (queue !== current.queue) {
    refuseInCapture("another device's tensors", 'a graph runs on one device');
  }
  current.storages.add(storage.retain());
}

/** Lets `post` queue work that belongs to `origin`, and that no other capture may record. */
export function postFor(origin: Capture | undefined, post: () => void): void {
  if (!current || current === origin) return post();
  const { native } = current.queue;
  native.pauseGraph(true);
  try {
    post();
  } finally {
    native.pauseGraph(false);
  }
}
