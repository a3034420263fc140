// Makes a device fail for good, and prints what becomes of its calls. Argument: the device.
import { cholesky, choleskyEx, choleskySync, explain, openDevice } from 'batchlin';
import { crash } from '#internal';
import { diagonal } from './diagonal.js';

/**
 * The call's result, or the code of its error.
 * @param {() => unknown} call
 * @returns {Promise<unknown>}
 */
async function outcome(call) {
  try {
    return await call();
  } catch (error) {
    return /** @type {{ code?: string }} */ (error).code;
  }
}

const device = await openDevice(process.argv[2]);
const host = diagonal(4, 32);
const tensor = await device.upload(host);
await cholesky(host, { device: [device, device] });
const before = device.lost;

crash(device);
const pending = await Promise.all(
  [
    () => tensor.read(),
    () => cholesky(tensor),
    () => cholesky(host, { device: [device, device] }),
    () => cholesky(host, { device, signal: new AbortController().signal }),
    // More than are admitted at once.
    ...new Array(100).fill(() => choleskyEx(host, { device })),
  ].map(outcome),
);
const after = device.lost;

const later = await Promise.all(
  [
    () => cholesky(host, { device }),
    () => choleskySync(host, { device }),
    () => cholesky(diagonal(0, 4), { device }),
    () => tensor.choleskyEx().factor.read(),
    () => device.upload(host),
    () => device.synchronize(),
    () => openDevice(device.id),
  ].map(outcome),
);
tensor.dispose();

const auto = await Promise.all(
  [
    async () => (await openDevice()).id,
    async () => (await explain('cholesky', { shape: [16384, 16384] })).device,
    async () => (await cholesky(diagonal(1, 2048))).data[0],
  ].map(outcome),
);
console.log(JSON.stringify({ before, pending, after, later, auto }));
