// Prints how often a 10 ms timer fires during two calls. Arguments: the device and the order.
import { cholesky } from 'batchlin';
import { diagonal } from './diagonal.js';

const device = process.argv[2];
const n = Number(process.argv[3]);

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

const first = await ticksDuring(diagonal(1, n));
const long = await ticksDuring(diagonal(device === 'cpu' ? 2 : 16, n));
console.log(JSON.stringify({ first, long }));
