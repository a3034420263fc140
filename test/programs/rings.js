// Pinned memory and rings where threads and processes end. Arguments: the device and the case.
import { once } from 'node:events';
import { writeSync } from 'node:fs';
import { constants, PerformanceObserver } from 'node:perf_hooks';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { cholesky, createRing, pinned } from 'batchlin';
import { pinnedBytes } from '#internal';
import { diagonal } from './diagonal.js';

/** @type {string[]} */
const [device, name] = isMainThread ? process.argv.slice(2) : workerData;

/** @param {unknown} value */
function report(value) {
  writeSync(1, JSON.stringify(value));
}

/** Leaves a host lease, a device lease, a running call and a waiting one. */
async function leaveAllLive() {
  const { data, shape } = diagonal(2, 512);
  const a = await pinned(shape);
  a.data.set(data);
  const out = await createRing({ shape, slots: 2 });
  const onDevice = await createRing({ shape, slots: 1, device });
  const leases = [await cholesky(a, { device, out }), await cholesky(a, { out: onDevice })];
  const calls = [cholesky(a, { device, out }), cholesky(a, { device, out })];
  Object.assign(globalThis, { kept: [leases, calls] });
  return a;
}

/** @param {string} task */
function start(task) {
  return new Worker(new URL(import.meta.url), { workerData: [device, task] });
}

/** @type {Record<string, () => Promise<void>>} */
const cases = {
  async idle() {
    await leaveAllLive();
    report('done');
  },
  async exit() {
    await leaveAllLive();
    const doomed = await createRing({ shape: [2 ** 22], slots: 8 });
    void pinned([2 ** 26]);
    await setTimeout(1);
    doomed.dispose();
    report('done');
    process.exit(0);
  },
  async workers() {
    await Promise.all([0, 1, 2].map(() => once(start('ending'), 'exit')));
    for (let turn = 0; turn < 3; turn++) {
      const worker = start('looping');
      await once(worker, 'message');
      await setTimeout(5 * turn);
      await worker.terminate();
    }
    // A device's thread may drop its last tasks after its worker has ended.
    while (pinnedBytes() > 0) await setTimeout(10);
    report('done');
  },
  async ending() {
    await leaveAllLive();
  },
  async looping() {
    const a = await leaveAllLive();
    const out = await createRing({ shape: a.shape, slots: 1 });
    parentPort?.postMessage('busy');
    for (;;) (await cholesky(a, { device, out })).release();
  },
  /** Counts full collections over bursts of leases that each come to 128 MiB. */
  async collections() {
    const a = diagonal(1024, 64);
    const out = await createRing({ shape: a.shape, slots: 8 });
    let full = 0;
    new PerformanceObserver((list) => {
      for (const entry of list.getEntries()) {
        if (entry.toJSON().detail.kind === constants.NODE_PERFORMANCE_GC_MAJOR) full++;
      }
    }).observe({ entryTypes: ['gc'] });
    for (let burst = 0; burst < 12; burst++) {
      const calls = Array.from({ length: out.slots }, () => cholesky(a, { device, out }));
      for (const lease of await Promise.all(calls)) lease.release();
    }
    await setTimeout(10);
    report(full);
  },
};

await cases[name]();
