// Keeps the GPU full of mcta kernels, from a worker or a forked process.
//
// It sends 'busy' once it is under way. On any message it stops, and sends how many matrices failed.
import { parentPort } from 'node:worker_threads';

import { openDevice } from 'batchlin';

const [batch, n] = [3, 2048];
const send = (message) => (parentPort ? parentPort.postMessage(message) : process.send(message));

let stopped = false;
(parentPort ?? process).once('message', () => (stopped = true));

const data = new Float32Array(batch * n * n).fill(0.5);
for (let row = 0; row < batch * n; row++) data[row * n + (row % n)] = 1;
const gpu = await openDevice('cuda');
const a = await gpu.upload({ data, shape: [batch, n, n] });
const out = await gpu.upload({ data, shape: [batch, n, n] });

let failed = 0;
for (let round = 0; !stopped; round++) {
  const infos = Array.from({ length: 16 }, () => a.choleskyEx({ route: 'mcta', out }).info);
  if (round === 1) send('busy');
  for (const info of await Promise.all(infos.map((one) => one.read()))) {
    failed += info.data.filter((status) => status !== 0).length;
  }
  for (const info of infos) info.dispose();
}
send(failed);
