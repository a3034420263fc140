// Tells V8 how much device memory tensors hold, so that it collects the ones that were dropped.
import { setImmediate } from 'node:timers';
import { getHeapStatistics } from 'node:v8';
import { addon } from './addon.js';
import { PAUSE, type Steps } from './steps.js';

let unreported = 0;
let scheduled = false;

/** Memory that the garbage collector is to free if it is dropped. */
export interface Collectable {
  /** Its place among the young, or -1. */
  youngAt: number;
  register(): void;
}

/**
 * Finalizers wait for the event loop, so nothing is registered for one before that turns. Most
 * tensors are disposed of sooner, which saves a microsecond each.
 */
const young: Collectable[] = [];

export function addYoung(memory: Collectable): void {
  memory.youngAt = young.push(memory) - 1;
}

/** False if it has been registered already. */
export function removeYoung(memory: Collectable): boolean {
  if (memory.youngAt < 0) return false;
  const last = young.pop() as Collectable;
  if (last !== memory) young[(last.youngAt = memory.youngAt)] = last;
  memory.youngAt = -1;
  return true;
}

function registerYoung(): void {
  for (const memory of young.splice(0)) {
    memory.youngAt = -1;
    memory.register();
  }
}

function report(): void {
  registerYoung();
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
  registerYoung();
  const overwhelming = getHeapStatistics().heap_size_limit;
  addon().adjustExternalMemory(overwhelming);
  addon().adjustExternalMemory(-overwhelming);
  yield PAUSE;
  yield PAUSE;
}
