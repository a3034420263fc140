// Prints how often a 10 ms timer fires during two calls. Argument: the device.
import { cholesky } from 'batchlin';
import { diagonal } from './diagonal.js';

const device = process.argv[2];

/**
 * @param {import('batchlin').HostArray} a
 * @returns {Promise<number>}
 */
async function ticksDuring(a) {
  let ticks = 0;
  const timer = setInterval(() => ticks++, 10);
  await cholesky(a, { device });
  clearInterval(timer);
  return ticks;
}

const first = await ticksDuring(diagonal(1, 4096));
const long = await ticksDuring(diagonal(device === 'cpu' ? 2 : 16, 4096));
console.log(JSON.stringify({ first, long }));
