// What the driver does for every call at its edges: no elements, little memory, and advice.
import { expect, it } from 'vitest';

import * as batchlin from '../../lib/index.js';
import { createRing, explain, openDevice, type Device } from '../../lib/index.js';
import { limitMemory } from '../../lib/internal.js';
import { randomBlocks } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import { randomArray } from '../support/linear-oracle.js';
import { failure, spdBatch } from '../support/samples.js';

const MANY = 2 ** 40;
const empty = (...shape: number[]) => ({ data: [], shape });

async function within<T>(bytes: number, device: Device, call: () => Promise<T>): Promise<T> {
  await device.synchronize();
  await limitMemory(device, device.memory().live + bytes);
  return call().finally(() => limitMemory(device, 0));
}

it("'auto' gives way to a forced route", async () => {
  const onCpu = await explain('cholesky', { shape: [16384, 16384], route: 'panel' });
  expect(onCpu).toMatchObject({ device: 'cpu', reason: expect.stringMatching(/CPU only/) });
  const onGpu = explain('matmul', { shape: [4, 4], otherShape: [4, 4], route: 'tiny' });
  const outcome = await onGpu.then(
    ({ device }) => device,
    ({ code }) => code,
  );
  expect(['cuda:0', 'ERR_NO_DEVICE']).toContain(outcome);
});

describeDevices('the driver', (device) => {
  it('returns at once for 2^40 members without elements', async () => {
    const [rows, matrices, options] = [empty(MANY, 0), empty(MANY, 0, 0), { device }];
    const vectors = { device, vector: true };
    const results = [
      await batchlin.matmul(rows, empty(0, 0), options),
      await batchlin.linear(rows, empty(0, 0), options),
      (await batchlin.topK(rows, 0, options)).indices,
      await batchlin.cholesky(matrices, options),
      await batchlin.choleskyInverse(matrices, options),
      await batchlin.choleskySolve(matrices, rows, vectors),
      await batchlin.solveTriangular(matrices, rows, vectors),
      await batchlin.solveSpd(matrices, rows, vectors),
      await batchlin.choleskyUpdate(matrices, rows, vectors),
      await batchlin.linear(empty(MANY, 0, 32), randomBlocks('Q8_0', [1, 32]), options),
      (await batchlin.moeRoute(empty(MANY, 0, 1), [[1]], { device, topK: 1 })).ids,
      await batchlin.feedForward(empty(MANY, 0, 1), { device, gateUp: [[1], [1]], down: [[1]] }),
    ];
    for (const { data, shape } of results) expect([data.length, shape[0]]).toEqual([0, MANY]);
  });

  it('refuses a route that the device lacks without waiting for a slot', async () => {
    const route = device === 'cpu' ? 'mcta' : 'panel';
    for (const place of [undefined, device]) {
      using out = await createRing({ shape: [1], dtype: 'float64', slots: 1, device: place });
      using held = await batchlin.cholesky([[4]], { device, out });
      const call = batchlin.cholesky([[4]], { device, out, route });
      await expect(call).rejects.toEqual(failure('ERR_OPTION', /route/));
      expect(held.shape).toEqual([1, 1]);
    }
  });

  it('takes 4 MiB of host data with 1 MiB to spare, and gives the same bits', async () => {
    const opened = await openDevice(device);
    // A GPU needs room for a few chunks of 1024 tokens.
    const [room, rows] = device === 'cpu' ? [2 ** 20, 1027] : [2 ** 25, 16387];
    const x = randomArray([rows, 1024], 1);
    const [router, blocks] = [randomArray([8, 1024], 2), randomBlocks('Q8_0', [16, 1024])];
    const calls: (() => Promise<unknown>)[] = [
      () => batchlin.topK(x, 3, { device }),
      () => batchlin.moeRoute(x, router, { device, topK: 2 }),
      () => batchlin.linear(x, blocks, { device }),
    ];
    if (device === 'cpu') {
      const large = randomBlocks('Q8_0', [4096, 1024]);
      calls.push(() => batchlin.linear(randomArray([1024], 3), large, { device }));
    }
    for (const call of calls) expect(await within(room, opened, call)).toEqual(await call());
  });

  it('takes nested arrays beside quantised weights, as float32', async () => {
    const blocks = randomBlocks('Q8_0', [2, 32]);
    const x = randomArray([32], 1);
    const expected = await batchlin.linear(x, blocks, { device, residual: Float32Array.of(1, 2) });
    using weights = await (await openDevice(device)).uploadWeights(blocks);
    for (const each of [blocks, weights]) {
      const found = await batchlin.linear([...x.data], each, { device, residual: [1, 2] });
      expect(found).toEqual(expected);
    }
  });

  it('names the remedies of the call that failed', async () => {
    const advice = async (call: Promise<unknown>, pattern: RegExp): Promise<void> =>
      expect(call).rejects.toEqual(failure('ERR_NOT_POSITIVE_DEFINITE', pattern));
    await advice(batchlin.cholesky([[-1]], { device }), /order 1.*jitter.*choleskyEx/);
    await advice(batchlin.solveSpd([[-1]], [1], { device }), /order 1.*jitter.*solveSpdEx/);
    const jittered = batchlin.solveSpd([[-1]], [1], { device, jitter: true });
    await advice(jittered, /is not\. solveSpdEx/);
    const downdate = batchlin.choleskyUpdate([[1]], [2], { device, downdate: true });
    await advice(downdate, /A − X Xᵀ .*is not\. choleskyUpdateEx/);
  });

  it.each([false, true])('names a NaN or infinity and its place (upper: %s)', async (upper) => {
    const opened = await openDevice(device);
    const a = { data: spdBatch(6, 70), shape: [2, 3, 70, 70] };
    const [row, column] = upper ? [5, 66] : [66, 5];
    a.data[(4 * 70 + row) * 70 + column] = NaN;
    const place = `element \\[1, 1, ${row}, ${column}\\]`;
    const named = (what: string) => failure('ERR_NOT_POSITIVE_DEFINITE', new RegExp(what));
    const [b, options] = [new Float32Array(70), { device, upper }];
    using tensor = await opened.upload(a);
    for (const input of [a, { ...a, data: [...a.data] }, tensor]) {
      const ofA = named(`${place} of a is NaN; 1 of 6`);
      await expect(batchlin.cholesky(input, options)).rejects.toEqual(ofA);
      await expect(batchlin.solveSpd(input, b, options)).rejects.toEqual(ofA);
      const update = batchlin.choleskyUpdate(input, b, options);
      await expect(update).rejects.toEqual(named(`${place} of factor is NaN`));
    }
    // What becomes of a tensor after the call does not change the kind of its error.
    using brief = await opened.upload(a);
    const pending = batchlin.cholesky(brief, options);
    brief.dispose();
    await expect(pending).rejects.toEqual(named('order 67'));
    const x = [[0, -Infinity]];
    const update = batchlin.choleskyUpdate([[[1]], [[2]]], x, options);
    await expect(update).rejects.toEqual(named('element \\[0, 1\\] of x is -Infinity'));
    const inPlace = batchlin.cholesky(a, { ...options, out: a });
    await expect(inPlace).rejects.toEqual(named('NaN .* now overwritten'));
  });
});
