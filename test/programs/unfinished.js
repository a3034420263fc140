// Terminates a worker amid a long call in place in shared memory. Prints the first and the last
// element: 2 if the call got to it, and 4 if not. Argument: the device.
import { isMainThread, Worker, workerData } from 'node:worker_threads';
import { cholesky } from 'batchlin';

const N = 1024;
const BATCH = 128;

if (isMainThread) {
  const data = new Float32Array(new SharedArrayBuffer(BATCH * N * N * 4));
  for (let row = 0; row < BATCH * N; row++) data[row * N + (row % N)] = 4;
  const worker = new Worker(new URL(import.meta.url), {
    workerData: { data, device: process.argv[2] },
  });
  await new Promise((resolve) => worker.once('online', resolve));
  // A GPU needs only milliseconds for the rest, so no timer would be quick enough.
  const words = new Int32Array(data.buffer);
  const untouched = words[words.length - 1];
  while (Atomics.load(words, 0) === untouched) continue;
  await worker.terminate();
  console.log(JSON.stringify({ first: data[0], last: data.at(-1) }));
} else {
  const { data, device } = workerData;
  await cholesky(data, { n: N, out: data, device });
}
