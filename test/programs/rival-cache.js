// A worker leaves a fifth of the card in its cache, and the main thread then takes more than the
// rest. Prints the worker's cache before and after, as fractions of the card.
import { once } from 'node:events';
import { isMainThread, parentPort, Worker } from 'node:worker_threads';
import { openDevice } from 'batchlin';

const gpu = await openDevice('cuda');
const { totalMemory } = gpu.facts;

/** @param {number} fraction Of the card. */
async function useAndFree(fraction) {
  const tensor = gpu.zeros([Math.floor((fraction * totalMemory) / 4)]);
  const last = tensor.slice(-1);
  await last.read();
  last.dispose();
  tensor.dispose();
  await gpu.synchronize();
}

if (isMainThread) {
  const worker = new Worker(new URL(import.meta.url));
  const [before] = await once(worker, 'message');
  await useAndFree(0.81);
  worker.postMessage('taken');
  const [after] = await once(worker, 'message');
  console.log(JSON.stringify({ before, after }));
} else if (parentPort) {
  await useAndFree(0.2);
  parentPort.postMessage(gpu.memory().cached / totalMemory);
  await once(parentPort, 'message');
  const after = gpu.memory().cached / totalMemory;
  await useAndFree(0.01);
  parentPort.postMessage(after);
}
