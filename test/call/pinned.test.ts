// Pinned arrays: what they are, how long they live, and that they change no result.
import { constants } from 'node:buffer';
import { totalmem } from 'node:os';
import { describe, expect, it } from 'vitest';

import { choleskyEx, createRing, openDevice, pinned } from '../../lib/index.js';
import { forbidExternalBuffers, pinnedBytes } from '../../lib/internal.js';
import { collect, collectUntil } from '../support/collect.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { failure, spdBatch } from '../support/samples.js';

function sameBits(a: Float32Array, b: Float32Array): boolean {
  return bytesOf(a).equals(bytesOf(b));
}

describe('pinned', () => {
  it('gives zeros of the shape and type, float32 by default', async () => {
    const plain = await pinned([2, 3]);
    expect(plain).toEqual({ data: new Float32Array(6), shape: [2, 3] });
    expect(await pinned([], 'float64')).toEqual({ data: new Float64Array(1), shape: [] });
    expect(await pinned([0, 4], 'int32')).toEqual({ data: new Int32Array(0), shape: [0, 4] });
    expect(await pinned([5], 'float16')).toEqual({
      data: new Uint16Array(5),
      shape: [5],
      dtype: 'float16',
    });
  });

  it('refuses a bad shape or type', async () => {
    await expect(pinned([-1])).rejects.toEqual(failure('ERR_SHAPE'));
    await expect(pinned([2 ** 40, 2 ** 40])).rejects.toEqual(failure('ERR_SHAPE'));
    await expect(pinned([1], 'int8' as 'int32')).rejects.toEqual(failure('ERR_DTYPE'));
  });

  it("refuses more than the host's memory, with the sizes", async () => {
    const message = new RegExp(`${4 * totalmem()} bytes on a host that has \\d+`);
    await expect(pinned([totalmem()])).rejects.toEqual(failure('ERR_OUT_OF_MEMORY', message));
  });

  const memory = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  it.runIf(constants.MAX_LENGTH + 4 <= memory)("explains Node's limit on a buffer", async () => {
    await expect(pinned([Math.floor(constants.MAX_LENGTH / 4) + 1])).rejects.toEqual(
      failure('ERR_OUT_OF_MEMORY', /Node 22 or later/),
    );
  });

  it('is counted by V8, and freed with its last view', async () => {
    const BYTES = 2 ** 24;
    await collect();
    const [before, external] = [pinnedBytes(), process.memoryUsage().external];
    const views = [(await pinned([BYTES / 4])).data.subarray(8)];
    await collect();
    expect(pinnedBytes()).toBe(before + BYTES);
    expect(process.memoryUsage().external - external).toBeGreaterThan(BYTES / 2);
    views.pop();
    await collectUntil(() => pinnedBytes() === before);
    expect(pinnedBytes()).toBe(before);
  });

  it('is an ordinary array where external buffers are forbidden', async () => {
    await collect();
    const before = pinnedBytes();
    forbidExternalBuffers(true);
    const array = await pinned([3]).finally(() => forbidExternalBuffers(false));
    expect(array).toEqual({ data: new Float32Array(3), shape: [3] });
    expect(pinnedBytes()).toBe(before);
  });
});

describeDevices('pinned memory', (device) => {
  const cases = [5, 128, 200, 1100].flatMap((n) => [false, true].map((upper) => ({ n, upper })));

  it.each(cases)('gives the bits of plain arrays: n $n, upper $upper', async ({ n, upper }) => {
    const batch = n > 1000 ? 3 : 37;
    const shape = [batch, n, n];
    const plain = { data: spdBatch(batch, n), shape };
    plain.data[n * n + 3 * n + 3] = -1;
    const options = { device, upper };
    const expected = await choleskyEx(plain, options);
    expect([...expected.info.data.subarray(0, 3)]).toEqual([0, 4, 0]);

    const [a, out] = [await pinned(shape), await pinned(shape)];
    using ring = await createRing({ shape, slots: 1 });
    a.data.set(plain.data);
    const calls = {
      'pinned in': () => choleskyEx(a, options),
      'pinned out': () => choleskyEx(plain, { ...options, out }),
      'pinned in and out': () => choleskyEx(a, { ...options, out }),
      'into a ring': () => choleskyEx(a, { ...options, out: ring }),
      'in place': () => choleskyEx(a, { ...options, out: a }),
    };
    for (const [name, call] of Object.entries(calls)) {
      out.data.fill(7);
      expect(sameBits(a.data, plain.data), `the input before ${name}`).toBe(true);
      const { factor, info } = await call();
      expect(sameBits(factor.data, expected.factor.data), name).toBe(true);
      expect(info, name).toEqual(expected.info);
    }
  });

  it('may be used in part, from an odd offset', async () => {
    const plain = spdBatch(3, 9);
    const { data } = await pinned([2 * plain.length + 1]);
    const [a, out] = [data.subarray(1, 1 + plain.length), data.subarray(1 + plain.length)];
    a.set(plain);
    await choleskyEx(a, { n: 9, device, out });
    expect(out).toEqual((await choleskyEx(plain, { n: 9, device })).factor.data);
  });

  it('can be uploaded', async () => {
    const host = await pinned([2, 40, 40]);
    host.data.set(spdBatch(2, 40));
    using tensor = await (await openDevice(device)).upload(host);
    expect(await tensor.read()).toEqual(host);
  });
});
