// Calls on host data: chunks, shards, limits of memory, and many calls at once.
import { expect, it } from 'vitest';

import {
  cholesky,
  choleskyEx,
  choleskyExSync,
  choleskySync,
  explain,
  openDevice,
  type CholeskyExResult,
  type CholeskyMethodOptions,
  type HostArray,
} from '../../lib/index.js';
import { limitMemory, resetPeak } from '../../lib/internal.js';
import { choleskyLatency, planChunkItems } from '../../lib/plan/transfer.js';
import { bigBatch, copyOf, expectSameBits, spoilMatrix } from '../support/batches.js';
import { describeDevices, describeGpu, type DeviceId } from '../support/devices.js';
import { failure, spdBatch } from '../support/samples.js';

const MIB = 2 ** 20;

type Results = Pick<CholeskyExResult<HostArray>, 'factor' | 'info'>;

async function throughTensor(
  id: DeviceId,
  a: HostArray,
  options?: CholeskyMethodOptions,
): Promise<Results> {
  const device = await openDevice(id);
  const tensor = await device.upload(a);
  const [factor, info] = await Promise.all(
    device.scope(() => {
      const results = tensor.choleskyEx(options);
      return [results.factor.read(), results.info.read()] as const;
    }),
  );
  tensor.dispose();
  return { factor, info };
}

function expectSameResults(actual: Results, expected: Results): void {
  expectSameBits(actual.info, expected.info);
  expectSameBits(actual.factor, expected.factor);
}

describeDevices('a host call', (id) => {
  const sizes = [
    [5, 100_003],
    [67, 601],
    [100, 301],
    [128, 203],
    [200, 77],
    [513, 25],
    [1100, 10],
    [2500, 4],
  ];
  const cases = sizes.flatMap(([n, batch]) => [false, true].map((upper) => ({ n, batch, upper })));

  it.each(cases)('has the bits of a tensor: n $n, upper $upper', async ({ n, batch, upper }) => {
    const a = bigBatch(batch, n);
    const { plan } = await explain('cholesky', { shape: a.shape, device: id, upper });
    expect(planChunkItems(batch, n * n * 4, choleskyLatency(n, plan))).toBeLessThan(batch);
    spoilMatrix(a, batch - 2);
    const expected = await throughTensor(id, a, { upper });
    expect(expected.info.data.filter(Boolean)).toEqual(Int32Array.of(n));

    const input = copyOf(a);
    expectSameResults(await choleskyEx(input, { device: id, upper }), expected);
    expectSameBits(input, a);
    const out = new Float32Array(a.data.length).fill(7);
    expectSameResults(await choleskyEx(input, { device: id, upper, out }), expected);
    expectSameResults(await choleskyEx(input, { device: id, upper, out: input }), expected);
    expectSameBits(input, expected.factor);
  });

  it('gives arrays of their own, which can be transferred', async () => {
    const a = bigBatch(40_000, 4);
    const { factor, info, jitter } = await choleskyEx(a, { device: id });
    expect(jitter.data.every((value) => Object.is(value, 0))).toBe(true);
    for (const { data } of [factor, info, jitter, (await throughTensor(id, a)).factor]) {
      const bytes = data.byteLength;
      const moved = structuredClone(data, { transfer: [data.buffer as ArrayBuffer] });
      expect([moved.buffer.byteLength, data.length]).toEqual([bytes, 0]);
    }
  });

  it('gives each call of a loop its own result, which later calls leave alone', async () => {
    const a = bigBatch(300, 64);
    const expected = [await throughTensor(id, a), await throughTensor(id, a, { upper: true })];
    const factors: HostArray[] = [];
    for (let call = 0; call < 6; call++) {
      const factor = call < 3 ? choleskySync : cholesky;
      factors.push(await factor(a, { device: id, upper: call % 2 === 1 }));
    }
    expect(new Set(factors.map(({ data }) => data.buffer)).size).toBe(6);
    for (const [call, factor] of factors.entries())
      expectSameBits(factor, expected[call % 2].factor);
  });

  it('lets timers fire in a tight loop of small calls', async () => {
    const a = bigBatch(1, 4);
    let ticks = 0;
    const timer = setInterval(() => ticks++, 1);
    for (let calls = 0; ticks < 5 && calls < 100_000; calls++) await cholesky(a, { device: id });
    clearInterval(timer);
    expect(ticks).toBeGreaterThanOrEqual(5);
  });

  it('checks the symmetry of the last matrix before it writes the first', async () => {
    const data = spdBatch(2000, 32);
    data[data.length - 2] += 1;
    const a = { data, shape: [2000, 32, 32] };
    const before = copyOf(a);
    for (const device of [id, [id, id]]) {
      await expect(cholesky(a, { device, out: a, checkSymmetric: true })).rejects.toEqual(
        failure('ERR_NOT_SYMMETRIC', /matrix 1999 /),
      );
      expectSameBits(a, before);
    }
  });
});

describeDevices('a batch larger than the memory of its device', (id) => {
  const cases = [
    { n: 32, batch: 12_000, precision: 'full' },
    { n: 600, batch: 40, precision: 'full' },
    { n: 600, batch: 40, precision: 'float16' },
  ] as const;

  it.each(cases)('streams through: n $n, $precision', async ({ n, batch, precision }) => {
    const device = await openDevice(id);
    const a = bigBatch(batch, n);
    spoilMatrix(a, 7);
    const expected = await throughTensor(id, a, { precision });
    await resetPeak(device);
    // The CPU needs only workspace, of which there is some for each thread.
    const limit = device.memory().live + Math.max(16, device.facts.threads * 2) * MIB;
    await limitMemory(device, limit);
    try {
      expectSameResults(await choleskyEx(a, { device, precision }), expected);
      expectSameResults(await choleskyEx(a, { device, precision, out: a }), expected);
      expect(device.memory().peak).toBeLessThanOrEqual(limit);
    } finally {
      await limitMemory(device, 0);
    }
  });

  it('fails if not even one matrix can be worked on, and the device stays usable', async () => {
    const device = await openDevice(id);
    const a = bigBatch(2, 600);
    await limitMemory(device, 1024);
    try {
      for (const option of [device, [device, device]]) {
        await expect(cholesky(a, { device: option })).rejects.toEqual(failure('ERR_OUT_OF_MEMORY'));
      }
    } finally {
      await limitMemory(device, 0);
    }
    expectSameResults(await choleskyEx(a, { device }), await throughTensor(id, a));
  });
});

describeDevices('a request that can never be met', (id) => {
  const repeated = (shape: number[]) => ({ data: Float32Array.of(1), shape, stride: [0, 0, 0] });

  it('is refused with the sizes', async () => {
    const a = repeated([2 ** 32, 64, 64]);
    await expect(cholesky(a, { device: id })).rejects.toEqual(
      failure('ERR_OUT_OF_MEMORY', /70385924046848 bytes on the host, which has \d+/),
    );
    await expect((await openDevice(id)).upload(a)).rejects.toEqual(
      failure('ERR_OUT_OF_MEMORY', /70368744177664 bytes .+ has \d+/),
    );
    await expect(cholesky(repeated([2 ** 40, 2 ** 20, 2 ** 20]), { device: id })).rejects.toEqual(
      failure('ERR_SHAPE', /1099511627776, 1048576, 1048576/),
    );
  });
});

describeGpu('a matrix larger than the card', () => {
  it("is refused there, while 'auto' takes the CPU", async () => {
    const shape = [2 ** 19, 2 ** 19];
    await expect(explain('cholesky', { shape, device: 'cuda' })).rejects.toEqual(
      failure('ERR_OUT_OF_MEMORY', /1099511627776 bytes .+ cuda:0, which has \d+/),
    );
    expect((await explain('cholesky', { shape })).device).toBe('cpu');
  });
});

describeDevices('a list of devices', (id) => {
  it.each([
    [1, 40],
    [2, 700],
    [5001, 9],
    [131, 300],
  ])('gives the bits of one device: %i of n = %i', async (batch, n) => {
    const a = bigBatch(batch, n);
    spoilMatrix(a, batch - 1);
    const expected = await choleskyEx(a, { device: id });
    expectSameResults(await choleskyEx(a, { device: [id, await openDevice(id)] }), expected);
    expectSameResults(choleskyExSync(a, { device: [id, id, id], out: a }), expected);
  });
});

describeDevices('a thousand un-awaited calls', (id) => {
  /** The matrix [value²], which calls `onRead` when it is converted. */
  function spied(value: number, onRead: () => void) {
    const data = Object.defineProperty([0], 0, { get: () => (onRead(), value * value) });
    return { data, shape: [1, 1] };
  }

  it('convert their inputs a few at a time, in call order', async () => {
    const device = await openDevice(id);
    const started: number[] = [];
    let ended = 0;
    let most = 0;
    const uploads = Array.from({ length: 1000 }, async (_, at) => {
      const a = spied(at, () => (most = Math.max(most, started.push(at) - ended)));
      (await device.upload(a, { dtype: 'float32' })).dispose();
      ended++;
    });
    await Promise.all(uploads);
    expect(started).toEqual(Array.from({ length: 1000 }, (_, at) => at));
    expect(most).toBeLessThanOrEqual(128);
  });

  it('allocate their results a few at a time', async () => {
    const device = await openDevice(id);
    const a = bigBatch(64, 32);
    const expected = await cholesky(a, { device });
    const before = process.memoryUsage().arrayBuffers;
    const calls = Array.from({ length: 1000 }, async () => {
      expectSameBits(await cholesky(a, { device }), expected);
    });
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(100 * a.data.byteLength);
    await Promise.all(calls);
  });

  it('let a Sync call pass, and a waiting call be aborted', async () => {
    const device = await openDevice(id);
    const a = bigBatch(2, 8);
    const expected = choleskySync(a, { device });
    let ended = 0;
    const calls = Array.from({ length: 1000 }, () => cholesky(a, { device }).then(() => ended++));
    const controller = new AbortController();
    const waiting = cholesky(a, { device, signal: controller.signal });
    expectSameBits(choleskySync(a, { device }), expected);
    controller.abort('enough');
    await expect(waiting).rejects.toBe('enough');
    expect(ended).toBeLessThan(100);
    await Promise.all(calls);
    expectSameBits(await cholesky(a, { device }), expected);
  });
});
