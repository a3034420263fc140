// Drops tensors of twice the device's memory without dispose(), and prints how that went.
// Arguments: the device; the loop, 'uploading', 'awaiting' or 'synchronous'; and a limit on the
// device's memory in bytes, or 0 for all that it has.
import { cholesky, openDevice } from 'batchlin';
import { limitMemory } from '#internal';
import { diagonal } from './diagonal.js';

const [id, loop, limit] = process.argv.slice(2);
const device = await openDevice(id);
await limitMemory(device, Number(limit));

const TENSORS = 32;
const length = Math.ceil((2 * (Number(limit) || device.facts.totalMemory)) / TENSORS / 4);

/** @param {import('batchlin').Tensor} tensor */
const firstOf = (tensor) => tensor.slice(0, 1).read();

/** @returns {Promise<string>} */
async function attempt() {
  try {
    await firstOf(
      loop === 'uploading' ? await device.upload(new Float32Array(length)) : device.zeros([length]),
    );
    return 'done';
  } catch ({ code, message }) {
    return `${code}: ${message}`;
  }
}

const attempts = [];
for (let turn = 0; turn < TENSORS; turn++) {
  attempts.push(loop === 'synchronous' ? attempt() : await attempt());
}
const outcomes = await Promise.all(attempts);

// A quarter of the memory can only be had once dropped tensors are gone, which one refusal ensures.
const quarter = () => firstOf(device.zeros([4 * length]));
const { data: zero } = await quarter().catch(quarter);
const { data: factor } = await cholesky(diagonal(1, 1), { device });
console.log(JSON.stringify({ outcomes, after: [zero[0], Number(factor[0].toFixed(4))] }));
