// Prints by how many bytes memory grows over each of several loops, in which the event loop never
// turns. Arguments: the device and the number of turns in a stretch.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { choleskyExSync, openDevice } from 'batchlin';
import { diagonal } from './diagonal.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const device = await openDevice(process.argv[2]);
const turns = Number(process.argv[3]);

const host = diagonal(4, 16);
const hostOut = { factor: new Float32Array(host.data.length), info: new Int32Array(4) };
const a = await device.upload(host);
const { factor, info } = a.choleskyEx();

const loops = {
  'a plain out': () => choleskyExSync(host, { device, out: hostOut }),
  'a tensor as out': () => a.choleskyEx({ out: { factor, info } }),
  scopes: () => device.scope(() => void a.choleskyEx().factor.slice(0, 1)),
};

/** How far the loop may run ahead of the device. The queue's own depth would blur the figures. */
const LEAD = 500;
const STRETCHES = 3;

/**
 * @param {() => unknown} body
 * @param {number} count
 * @returns {Record<string, number>}
 */
function memoryAfter(body, count) {
  for (let turn = 1; turn <= count; turn++) {
    body();
    if (turn % LEAD === 0) info.readSync();
  }
  info.readSync();
  collectGarbage();
  const { rss, heapTotal, heapUsed, arrayBuffers } = process.memoryUsage();
  const { live, cached } = device.memory();
  return { heap: heapUsed + arrayBuffers, native: rss - heapTotal, device: live + cached };
}

const growth = Object.entries(loops).map(([name, body]) => {
  // The deepest queue that the loop can build, whatever the device's speed.
  device.queue.holding(() => memoryAfter(body, LEAD));
  const marks = [memoryAfter(body, turns / 5)];
  while (marks.length <= STRETCHES) marks.push(memoryAfter(body, turns));
  /** @param {string} kind */
  const rises = (kind) => marks.slice(1).map((mark, at) => mark[kind] - marks[at][kind]);
  // The process also grows in single steps, as when a compiler or a driver takes an arena.
  // A leak shows in every stretch.
  const [heap, native] = ['heap', 'native'].map((kind) => Math.min(...rises(kind)));
  return [name, { heap, native, device: Math.max(...rises('device')) }];
});
console.log(JSON.stringify(Object.fromEntries(growth)));
