// Factors in worker threads, and prints each factor's last element. Arguments: the device, then
// 'many', or the kind of call amid which a worker is terminated: 'async', 'sync' or 'tensor'.
import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { cholesky, choleskySync, openDevice } from 'batchlin';
import { diagonal } from './diagonal.js';

/**
 * @param {string} device
 * @returns {Promise<number>}
 */
async function factorOnce(device) {
  const { data } = await cholesky(diagonal(3, 80), { device });
  return Number(data[data.length - 1].toFixed(4));
}

/**
 * @param {string} device
 * @param {string} kind
 */
async function factorForever(device, kind) {
  const host = diagonal(2, 1024);
  const tensor = await (await openDevice(device)).upload(host);
  parentPort?.postMessage('busy');
  for (;;) {
    if (kind === 'async') await cholesky(host, { device });
    else if (kind === 'sync') choleskySync(host, { device });
    else await tensor.device.scope(() => [tensor.choleskyEx().info.read()])[0];
  }
}

/**
 * @param {string} device
 * @param {string} [kind]
 * @returns {Worker}
 */
function start(device, kind) {
  return new Worker(new URL(import.meta.url), { workerData: { device, kind } });
}

/**
 * @param {string} device
 * @returns {Promise<number>}
 */
async function factorInWorker(device) {
  const worker = start(device);
  const [[last]] = await Promise.all([once(worker, 'message'), once(worker, 'exit')]);
  return last;
}

/**
 * @param {string} device
 * @param {string} kind
 * @returns {Promise<number[]>}
 */
async function main(device, kind) {
  if (kind === 'many') {
    const results = [];
    for (let turn = 0; turn < 20; turn++) results.push(await factorInWorker(device));
    const together = Array.from({ length: 8 }, () => factorInWorker(device));
    return [...results, ...(await Promise.all(together))];
  }
  const worker = start(device, kind);
  await once(worker, 'message');
  await setTimeout(30);
  await worker.terminate();
  return [await factorOnce(device), await factorInWorker(device)];
}

if (isMainThread) console.log(JSON.stringify(await main(process.argv[2], process.argv[3])));
else if (workerData.kind) await factorForever(workerData.device, workerData.kind);
else parentPort?.postMessage(await factorOnce(workerData.device));
