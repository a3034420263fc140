// Runs tensor methods on the CPU. The calls come serialised on stdin, and their results go to stdout.
import { buffer } from 'node:stream/consumers';
import { deserialize, serialize } from 'node:v8';
import { openDevice } from 'batchlin';

const calls = deserialize(await buffer(process.stdin));
const device = await openDevice('cpu');

// An array that a call names twice is one tensor.
const tensors = new Map();
/**
 * @param {any} value
 * @returns {Promise<unknown>}
 */
async function uploaded(value) {
  if (value?.constructor !== Object) return value;
  if (!value.data) {
    const options = { ...value };
    for (const key of Object.keys(options)) options[key] = await uploaded(options[key]);
    return options;
  }
  if (!tensors.has(value)) tensors.set(value, await device.upload(value));
  return tensors.get(value);
}

const results = [];
for (const { self, method, args, key } of calls) {
  const target = self ? await uploaded(self) : device;
  const given = [];
  for (const arg of args) given.push(await uploaded(arg));
  const result = target[method](...given);
  results.push(await (key ? result[key] : result).read());
}
process.stdout.write(serialize(results));
