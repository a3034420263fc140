// The interface of linear and uploadWeights: forms of operands, places of results, and refusals.
import { expect, test } from 'vitest';

import { createRing, explain, linear, linearSync, openDevice, Tensor } from '../../lib/index.js';
import type { HostArray, QuantizedArray } from '../../lib/index.js';
import { resetPeak, withLinearPlan } from '../../lib/internal.js';
import { nativeCall } from '../../lib/runtime/operations.js';
import { decodeBlocks, randomBlocks } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import { breachOfBound, expectedProduct, randomArray } from '../support/linear-oracle.js';
import type { LinearInputs } from '../support/linear-oracle.js';
import { failure, resizable, thrownBy } from '../support/samples.js';

const [N, K] = [53, 512];
const blocks = randomBlocks('Q4_K', [N, K]);
const dense = { data: decodeBlocks(blocks), shape: [N, K] };
const x = randomArray([2, 3, K], 1);
const gate = randomArray([2, 3, K], 2);
const residual = randomArray([2, 3, N], 3);

function expectProduct(actual: HostArray, inputs: LinearInputs): void {
  expect(actual.shape).toEqual([...inputs.x.shape.slice(0, -1), N]);
  expect(breachOfBound(actual, expectedProduct(inputs, dense.data))).toBeUndefined();
}

describeDevices('linear', (id) => {
  test('every form of weights and inputs gives the product, where the inputs are', async () => {
    const device = await openDevice(id);
    const tensor = await device.upload(x);
    const fused = { gate, residual, activation: 'gelu' } as const;
    for (const host of [blocks, dense]) {
      const uploads = await Promise.all(
        [true, false].map((resident) => device.uploadWeights(host, { resident })),
      );
      const first = await linear(x, host, { ...fused, device });
      expectProduct(first, { x, ...fused });
      for (const weights of [host, ...uploads]) {
        const fromTensor = await linear(tensor, weights, fused);
        expect(fromTensor).toBeInstanceOf(Tensor);
        const results = [
          await linear(x, weights, { ...fused, device }),
          linearSync(x, weights, { ...fused, device }),
          await fromTensor.read(),
        ];
        for (const result of results) expect(result).toEqual(first);
      }
      for (const weights of uploads) expectProduct(await tensor.linear(weights).read(), { x });
    }
    const tensorWeights = await device.upload(dense);
    expectProduct(await tensor.linear(tensorWeights).read(), { x });
    expectProduct(await (await linear(x, tensorWeights)).read(), { x });
  });

  test('a vector gives a vector, no rows give none, and float16 stays float16', async () => {
    const weights = await (await openDevice(id)).uploadWeights(blocks);
    const vector = randomArray([K], 4);
    const result = await linear(vector.data as Float32Array, weights);
    expectProduct(result, { x: vector });
    const none = await linear({ data: new Float32Array(0), shape: [4, 0, K] }, weights);
    expect(none).toEqual({ data: new Float32Array(0), shape: [4, 0, N] });
    const half = randomArray([2, K], 5, 'float16');
    expect(await linear(half, weights)).toMatchObject({ dtype: 'float16' });
    const widened = await linear(half, weights, { residual: randomArray([N], 6) });
    expect(widened.data).toBeInstanceOf(Float32Array);
  });

  test('a residual broadcasts along any axes', async () => {
    const device = await openDevice(id);
    const weights = await device.uploadWeights(blocks);
    const deep = randomArray([3, 2, 5, K], 7);
    const tensor = await device.upload(deep);
    const shapes = [[], [1], [N], [5, N], [2, 1, N], [3, 1, 5, 1], [3, 1, 1, N], [3, 2, 5, 1]];
    for (const shape of shapes) {
      const added = randomArray(shape, 8);
      const result = await linear(deep, weights, { residual: added });
      expectProduct(result, { x: deep, residual: added });
      const queued = tensor.linear(weights, { residual: await device.upload(added) });
      expect(await queued.read()).toEqual(result);
    }
  });

  test('calls that are queued or waiting outlive their weights, and leave no memory', async () => {
    const device = await openDevice(id);
    const ring = await createRing({ shape: [6, N], slots: 1 });
    for (const host of [blocks, dense]) {
      for (const resident of [true, false]) {
        await device.synchronize();
        const before = device.memory().live;
        const weights = await device.uploadWeights(host, { resident });
        const tensor = await device.upload(x);
        const first = await linear(x, weights, { out: ring });
        const waiting = linear(tensor, weights, { out: ring });
        const queued = tensor.linear(weights);
        weights.dispose();
        expect(thrownBy(() => tensor.linear(weights))).toEqual(failure('ERR_DISPOSED', /weights/));
        await expect(linear(x, weights)).rejects.toEqual(failure('ERR_DISPOSED', /weights/));
        tensor.dispose();
        first.release();
        const second = await waiting;
        expectProduct(second, { x });
        expectProduct(await queued.read(), { x });
        second.release();
        queued.dispose();
        await device.synchronize();
        // Tensors that earlier tests dropped may be collected meanwhile.
        expect(device.memory().live).toBeLessThanOrEqual(before);
      }
    }
    ring.dispose();
  });

  test('weights that are not resident are a copy', async () => {
    const device = await openDevice(id);
    const bytes = blocks.bytes.slice();
    const weights = await device.uploadWeights({ ...blocks, bytes }, { resident: false });
    bytes.fill(0);
    expectProduct(await linear(x, weights), { x });
  });

  test('blocks may lie at an odd address, or in a resizable buffer', async () => {
    const device = await openDevice(id);
    const { length } = blocks.bytes;
    const odd = new Uint8Array(length + 1).subarray(1);
    for (const bytes of [odd, new Uint8Array(resizable(length))]) {
      bytes.set(blocks.bytes);
      const moved = { ...blocks, bytes };
      expectProduct(await linear(x, moved, { device }), { x });
      expectProduct(await linear(x, await device.uploadWeights(moved)), { x });
    }
  });

  test('weights of several runs are packed with at most one run beside them', async () => {
    const device = await openDevice(id);
    const copies = 5000;
    const bytes = new Uint8Array(copies * blocks.bytes.length);
    for (let copy = 0; copy < copies; copy++) bytes.set(blocks.bytes, copy * blocks.bytes.length);
    await resetPeak(device);
    const weights = await device.uploadWeights({ ...blocks, shape: [copies * N, K], bytes });
    const { peak, live } = device.memory();
    expect(bytes.length).toBeGreaterThan(72 * 2 ** 20);
    expect(peak - live).toBeLessThanOrEqual(68 * 2 ** 20);
    const vector = randomArray([K], 9);
    const { data } = await linear(vector, weights);
    weights.dispose();
    expectProduct({ data: data.subarray(0, N), shape: [N] }, { x: vector });
    expect(data.findIndex((value, at) => value !== data[at % N])).toBe(-1);
  });

  test('progress ends at 1, and an early abort leaves out untouched', async () => {
    const device = await openDevice(id);
    const fractions: number[] = [];
    await withLinearPlan(
      (plan) => ({ ...plan, runRows: 16 }),
      () => linear(x, blocks, { device, onProgress: (fraction) => fractions.push(fraction) }),
    );
    expect(fractions.at(-1)).toBe(1);
    const controller = new AbortController();
    const out = new Float32Array(6 * N).fill(7);
    const call = device.queue.holding(() => {
      const queued = linear(x, blocks, { device, out, signal: controller.signal });
      controller.abort(new Error('enough'));
      return queued;
    });
    await expect(call).rejects.toThrow('enough');
    expect(new Set(out)).toEqual(new Set([7]));
  });

  test('a stack of experts is kept, and refused by linear', async () => {
    const device = await openDevice(id);
    const experts = await device.uploadWeights(randomBlocks('Q6_K', [3, 21, K]));
    expect(experts).toMatchObject({ shape: [3, 21, K], type: 'Q6_K', resident: true, device });
    await expect(linear(x, experts)).rejects.toEqual(failure('ERR_SHAPE', /stack of experts/));
  });

  test('faulty weights are refused by name', async () => {
    const device = await openDevice(id);
    const faults: [object, unknown][] = [
      [{ type: 'IQ3_S' }, failure('ERR_DTYPE', /IQ3_S/)],
      [{ shape: [2 * N, K / 2 + 32] }, failure('ERR_SHAPE', /multiple of 256/)],
      [{ bytes: blocks.bytes.subarray(1) }, failure('ERR_SHAPE', /weights\.bytes/)],
      [{ shape: [N * K] }, failure('ERR_SHAPE', /\[N, K\]/)],
      [{ shape: [0, K], bytes: new Uint8Array(0) }, failure('ERR_SHAPE', /positive/)],
    ];
    for (const [changes, error] of faults) {
      const faulty: QuantizedArray = { ...blocks, ...changes };
      await expect(device.uploadWeights(faulty)).rejects.toEqual(error);
      await expect(linear(x, faulty, { device })).rejects.toEqual(error);
    }
    const integers = { data: new Int32Array(4), shape: [2, 2] };
    await expect(device.uploadWeights(integers)).rejects.toEqual(failure('ERR_DTYPE', /int32/));
    for (const options of [{ promote: 'float32' }, { resident: 1 }, { dtype: 'float16' }]) {
      const refusal = device.uploadWeights(blocks, options as object);
      await expect(refusal).rejects.toEqual(failure('ERR_OPTION'));
    }
  });

  test('faulty inputs and options are refused by name', async () => {
    const device = await openDevice(id);
    const weights = await device.uploadWeights(blocks);
    const faults: [HostArray, object, unknown][] = [
      [{ data: new Int32Array(K), shape: [K] }, {}, failure('ERR_DTYPE', /x .*int32/)],
      [randomArray([2, K / 2], 1), {}, failure('ERR_SHAPE', /x .*\[\.\.\., 512\]/)],
      [x, { gate: randomArray([K], 1) }, failure('ERR_SHAPE', /gate/)],
      [x, { residual: randomArray([2, N], 1) }, failure('ERR_SHAPE', /residual/)],
      [x, { gate, activation: 'relu' }, failure('ERR_OPTION', /activation/)],
      [x, { route: id === 'cpu' ? 'gemv' : 'rows' }, failure('ERR_OPTION', /route/)],
      [x, { alpha: 2 }, failure('ERR_OPTION', /alpha/)],
      [x, { device: id === 'cpu' ? 'cuda' : 'cpu' }, failure('ERR_OPTION', /where weights/)],
      [x, { out: new Float32Array(N) }, failure('ERR_SHAPE', /out/)],
      [x, { out: x.data.subarray(0, 6 * N) }, failure('ERR_OPTION', /disjoint from x/)],
    ];
    for (const [input, options, error] of faults) {
      await expect(linear(input, weights, options)).rejects.toEqual(error);
    }
    await expect(linear(x, weights, { device: [id, id] })).rejects.toEqual(failure('ERR_OPTION'));
    const tensor = await device.upload(x);
    const wide = linear(tensor.astype('float64'), weights);
    await expect(wide).rejects.toEqual(failure('ERR_DTYPE', /x .*float64/));
    const out = tensor
      .reshape([-1])
      .slice(0, 6 * N)
      .reshape([2, 3, N]);
    expect(thrownBy(() => tensor.linear(weights, { out }))).toEqual(failure('ERR_OPTION', /out/));
    const notUploaded = thrownBy(() => tensor.linear(blocks as never));
    expect(notUploaded).toEqual(failure('ERR_OPTION', /weights/));
  });

  test('the binding refuses sizes that its memory does not bear out', async () => {
    const device = await openDevice(id);
    const { native } = device.queue;
    const { handle } = device.zeros([16]).storage();
    const refusals = [
      () => native.packedBytes(0, 2 ** 40, 2 ** 40, false),
      () => native.packedBytes(0, 16, 32, false),
      () =>
        nativeCall(
          ['packWeights', [[0, N, K, false], 1, 2 ** 20, 16]],
          [[handle, 0]],
          [blocks.bytes],
        )(native, true),
    ];
    for (const call of refusals) expect(thrownBy(call)).toEqual(failure('ERR_SHAPE'));
  });

  test('explain describes every form of weights', async () => {
    const device = await openDevice(id);
    const weights = await device.uploadWeights(blocks);
    const shape = [1, K];
    const uploaded = await explain('linear', { shape, weights });
    expect(uploaded).toMatchObject({ device: device.id, route: id === 'cpu' ? 'rows' : 'gemv' });
    const onHost = { shape, weights: blocks, device };
    expect(await explain('linear', { ...onHost, resident: true })).toEqual(uploaded);
    expect((await explain('linear', onHost)).reason).toMatch(/streamed/);
    const promoted = await explain('linear', { ...onHost, shape: [512, K], promote: 'float16' });
    expect(promoted.reason).toMatch(device.facts.cublasLt ? /float16 copy/ : /changes nothing/);
    const product = { shape, otherShape: [N, K], transposeB: true, device };
    const asMatmul = await explain('matmul', product);
    const described = { type: 'float32', shape: [N, K] } as const;
    expect(await explain('linear', { shape, weights: described, device })).toEqual(asMatmul);
  });
});

test("'auto' keeps a small product, and route 'rows', on the CPU", async () => {
  expect(await explain('linear', { shape: [K], weights: blocks })).toMatchObject({ device: 'cpu' });
  const large = { shape: [2 ** 16, K], weights: blocks, route: 'rows' } as const;
  expect(await explain('linear', large)).toMatchObject({ device: 'cpu' });
  expectProduct(await linear(x, blocks), { x });
});
