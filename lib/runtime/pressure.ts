// Tells V8 how much device memory tensors hold, so that it collects the ones that were dropped.
import { setImmediate } from 'node:timers';
import { getHeapStatistics } from 'node:v8';
import { addon } from './addon.js';
import { PAUSE, type Steps } from './steps.js';

let unreported = 0;
let scheduled = false;

function report(): void {
  addon().adjustExternalMemory(unreported);
  unreported = 0;
  scheduled = false;
}

/**
 * Reports wait for the event loop, as finalizers do. A tensor that is disposed before then never
 * provokes a collection.
 */
export function noteExternalMemory(change: number): void {
  unreported += change;
  if (scheduled) return;
  scheduled = true;
  setImmediate(report).unref();
}

/** For a device that is out of memory: provokes a full collection and lets the finalizers run. */
export function* collectDropped(): Steps<void> {
  const overwhelming = getHeapStatistics().heap_size_limit;
  addon().adjustExternalMemory(overwhelming);
  addon().adjustExternalMemory(-overwhelming);
  yield PAUSE;
  yield PAUSE;
}
