// Aborts and progress in calls that convert, wait in numbers or run for long, with Cholesky as the work.
import { getEventListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { beforeAll, expect, it } from 'vitest';

import {
  cholesky,
  choleskyEx,
  choleskyExSync,
  choleskySync,
  openDevice,
  type Device,
  type HostArray,
  type WatchOptions,
} from '../../lib/index.js';
import { limitMemory } from '../../lib/internal.js';
import { bigBatch, copyOf, expectSameBits } from '../support/batches.js';
import { describeDevices } from '../support/devices.js';
import { failure, thrownBy } from '../support/samples.js';
import { expectRisingToOne, whileHeld } from '../support/watched.js';

const reason = new Error('enough');

/** Matrices 4·I, whose factor is 2·I. */
function diagonal(batch: number, n: number): HostArray<Float32Array> {
  const data = new Float32Array(batch * n * n);
  for (let row = 0; row < batch * n; row++) data[row * n + (row % n)] = 4;
  return { data, shape: [batch, n, n] };
}

describeDevices('a watched call', (id) => {
  const small = bigBatch(3, 8);
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  it.each([
    [20_000, 20],
    [40, 200],
    [1, 1500],
  ])('has the usual bits, and progress that ends at 1: %i of n = %i', async (batch, n) => {
    const a = bigBatch(batch, n);
    const expected = await cholesky(a, { device });
    const tensor = await device.upload(a);
    const out = device.zeros(a.shape);
    const calls: ((options: WatchOptions) => HostArray | Promise<HostArray>)[] = [
      (options) => cholesky(a, { ...options, device }),
      (options) => cholesky(a, { ...options, device: [device, device] }),
      (options) => choleskyExSync(a, { ...options, device }).factor,
      async (options) => (await choleskyEx(tensor, { ...options, out })).factor.read(),
      (options) => choleskySync(tensor, { ...options, out }).readSync(),
    ];
    const { signal } = new AbortController();
    for (const call of calls) {
      const fractions: number[] = [];
      expectSameBits(await call({ signal, onProgress: (at) => fractions.push(at) }), expected);
      expectRisingToOne(fractions);
      expect(getEventListeners(signal, 'abort')).toEqual([]);
    }
    tensor.dispose();
    out.dispose();
  });

  it('rejects at once while it is queued, and never touches its memory', async () => {
    const a = copyOf(small);
    const tensor = await device.upload(a);
    const { live } = device.memory();
    const controller = new AbortController();
    const { signal } = controller;
    await whileHeld(device, async () => {
      const calls = [
        ...Array.from({ length: 20 }, () => cholesky(a, { device, signal, out: a })),
        cholesky(tensor, { signal, out: tensor }),
        choleskyEx(tensor, { signal }),
      ];
      await setTimeout(1);
      expect(getEventListeners(signal, 'abort')).toHaveLength(1);
      controller.abort(reason);
      await Promise.all(calls.map((call) => expect(call).rejects.toBe(reason)));
    });
    expect(getEventListeners(signal, 'abort')).toEqual([]);
    expectSameBits(a, small);
    expectSameBits(await tensor.read(), small);
    expect(device.memory().live).toBeLessThanOrEqual(live);
    tensor.dispose();
  });

  it('stops while its input is being converted', async () => {
    const controller = new AbortController();
    const a = { data: Float32Array.of(1), shape: [4096, 64, 64], stride: [0, 0, 0] };
    const out = new Float32Array(4096 * 64 * 64);
    const call = cholesky(a, { device, out, signal: controller.signal });
    controller.abort(reason);
    await expect(call).rejects.toBe(reason);
    expect(out[0]).toBe(0);
  });

  // Long enough for several looks at the progress, on a GPU and on many cores too.
  const longShapes = (): Record<string, [batch: number, n: number]> => {
    const scale = id === 'cpu' ? Math.ceil(device.facts.threads / 4) : 8;
    return {
      'small matrices': [Math.min(scale, 4) * 65_536, 40],
      'large matrices': [Math.min(scale, 8) * 64, 1024],
      'one matrix': [1, id === 'cpu' ? 6144 : 24_576],
    };
  };

  it.each(['small matrices', 'large matrices', 'one matrix'])('stops amid %s', async (kind) => {
    const a = diagonal(...longShapes()[kind]);
    const controller = new AbortController();
    const onProgress = (): void => controller.abort(reason);
    const call = cholesky(a, { device, out: a, signal: controller.signal, onProgress });
    await expect(call).rejects.toBe(reason);
    expect(a.data.at(-1)).toBe(4);
    expect((await cholesky(diagonal(1, 300), { device })).data.at(-1)).toBe(2);
  });

  it('stops every shard when onProgress throws, in a Sync call too', async () => {
    const a = diagonal(...longShapes()['large matrices']);
    let looks = 0;
    const onProgress = (): never => {
      looks++;
      throw reason;
    };
    const options = { device: [device, device], out: a, onProgress };
    await expect(cholesky(a, options)).rejects.toBe(reason);
    expect(thrownBy(() => choleskyExSync(a, options))).toBe(reason);
    expect([looks, a.data[a.data.length / 2 - 1], a.data.at(-1)]).toEqual([2, 4, 4]);
  });

  it('stops the other shards when one fails', async () => {
    const a = diagonal(...longShapes()['large matrices']);
    // Only the first queue is limited.
    await limitMemory(device, 1024);
    try {
      const call = cholesky(a, { device: [device, device], out: a });
      await expect(call).rejects.toEqual(failure('ERR_OUT_OF_MEMORY'));
    } finally {
      await limitMemory(device, 0);
    }
    expect(a.data.at(-1)).toBe(4);
  });

  it('leaves its error in a tensor that it had begun to write', async () => {
    const tensor = await device.upload(diagonal(...longShapes()['one matrix']));
    const controller = new AbortController();
    const onProgress = (): void => controller.abort(reason);
    const call = cholesky(tensor, { out: tensor, signal: controller.signal, onProgress });
    await expect(call).rejects.toBe(reason);
    await expect(tensor.read()).rejects.toEqual(failure('ERR_ABORTED'));
    tensor.dispose();
  });
});
