// The interface of the dense product: host data, tensors, `out`, rings, shards and errors.
import { beforeAll, expect, test } from 'vitest';

import { explain, matmul, matmulSync, openDevice } from '../../lib/index.js';
import type { Device, HostArray } from '../../lib/index.js';
import { nativeCall, placeOf } from '../../lib/runtime/operations.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { faultOf, resultOf, type Product } from '../support/product-oracle.js';
import { numbersOf, toHost, values } from '../support/products.js';

const floats = (shape: number[], seed = 1): HostArray => toHost(values(shape, 'float32', seed));
const list = ({ data }: HostArray): number[] => Array.from(data);

const SQUARE = [
  [1, 2],
  [3, 4],
];

test('the type of a result follows its operands', async () => {
  const single = { data: Float32Array.of(1, 2), shape: [2] };
  const narrow = await matmul(single, single.data);
  expect(narrow).toEqual({ data: Float32Array.of(5), shape: [] });
  const wide = await matmul(single, single, { residual: { data: Float64Array.of(1), shape: [] } });
  expect(wide).toEqual({ data: Float64Array.of(6), shape: [] });
  const half = toHost(values([2], 'float16', 1, () => 2));
  const out = new Uint16Array(1);
  expect(matmulSync(half, half, { out })).toEqual({ data: out, shape: [], dtype: 'float16' });
  expect(out[0]).toBe(0x4800);
});

describeDevices('matmul', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  test.each([
    [[37, 20], [20, 9], [9]],
    [[20], [5, 20, 9], []],
    [
      [7, 5, 6],
      [7, 6, 4],
      [7, 5, 4],
    ],
    [
      [7, 5, 6],
      [6, 4],
      [5, 1],
    ],
    [
      [5, 6],
      [7, 6, 4],
      [7, 1, 1],
    ],
    [
      [3, 1, 5, 6],
      [4, 6, 2],
      [4, 5, 2],
    ],
    [
      [4, 5, 0],
      [4, 0, 3],
      [4, 1, 3],
    ],
    [
      [600, 16, 24],
      [24, 20],
      [600, 16, 20],
    ],
    [[40_000, 6, 6], [40_000, 6, 6], [6]],
  ])('%j by %j plus %j has the same bits however it is called', async (...shapes) => {
    const product = {
      a: values(shapes[0], 'float32', 1),
      b: values(shapes[1], 'float16', 2),
      gate: values(shapes[0], 'float32', 3),
      residual: values(shapes[2], 'float32', 4),
      alpha: 0.5,
      beta: -2,
    } satisfies Product;
    const [a, b, gate, residual] = [product.a, product.b, product.gate, product.residual].map(
      toHost,
    );
    const options = { gate, residual, alpha: product.alpha, beta: product.beta };
    const host = await matmul(a, b, { ...options, device });
    expect(host.shape).toEqual(resultOf(product).shape);
    expect(faultOf(product, numbersOf(host))).toBeUndefined();

    using onDevice = await device.upload(b);
    using mixed = await matmul(a, onDevice, options);
    const others = [
      await mixed.read(),
      matmulSync(a, b, { ...options, device }),
      await matmul(a, b, { ...options, device: [id, id, id] }),
      await matmul(a, b, { ...options, device, onProgress: () => {} }),
    ];
    expect(others.map((other) => bytesOf(other).equals(bytesOf(host)))).not.toContain(false);
  });

  test('takes nested arrays, strided views and resizable buffers', async () => {
    const turned = { data: Float64Array.of(1, 3, 2, 4), shape: [2, 2], stride: [1, 2] };
    const Resizable = ArrayBuffer as new (bytes: number, options: object) => ArrayBuffer;
    const out = { data: new Float64Array(new Resizable(32, { maxByteLength: 64 })), shape: [2, 2] };
    out.data.fill(100);
    await matmul(SQUARE, turned, { device, residual: out, out });
    expect(list(out)).toEqual([107, 110, 115, 122]);
  });

  test('accumulates into host memory over several chunks and shards', async () => {
    const shape = [50_000, 5, 5];
    const [a, b, sum] = [floats(shape, 1), floats(shape, 2), floats(shape, 3)];
    const expected = await matmul(a, b, { device, residual: sum });
    const result = await matmul(a, b, { device: [id, id], residual: sum, out: sum });
    expect(result.data).toBe(sum.data);
    expect(bytesOf(sum).equals(bytesOf(expected))).toBe(true);
  });

  test.each([
    [
      [0, 3],
      [3, 2],
      [0, 2],
    ],
    [
      [0, 2, 3],
      [3, 2],
      [0, 2, 2],
    ],
    [
      [2, 0],
      [0, 3],
      [2, 3],
    ],
    [[0], [0], []],
  ])('%j by %j is zeros of shape %j', async (left, right, shape) => {
    const zeros = { data: new Float32Array(shape.reduce((all, size) => all * size, 1)), shape };
    const out = zeros.data.map(() => NaN);
    expect(await matmul(floats(left), floats(right), { device, out })).toEqual(zeros);
    using result = device.scope(() => device.zeros(left).matmul(device.zeros(right)));
    expect(await result.read()).toEqual(zeros);
  });

  test('refuses an out that overlaps an input, and leaves it alone', async () => {
    const whole = floats([3, 2, 2]);
    const before = list(whole);
    using tensor = await device.upload({ data: whole.data, shape: [12] });
    const cuts = [
      (at: number) => ({ data: whole.data.subarray(at, at + 4), shape: [2, 2] }),
      (at: number) => tensor.slice(at, at + 4).reshape([2, 2]),
    ];
    for (const cut of cuts) {
      const [a, b, out] = [cut(0), cut(0), cut(6)];
      const calls = [
        matmul(a, b, { device, out: a }),
        matmul(a, cut(3), { device, out }),
        matmul(a, b, { device, gate: out, out }),
        matmul(a, b, { device, residual: cut(7), out }),
      ];
      for (const outcome of await Promise.allSettled(calls)) {
        expect(outcome).toMatchObject({ reason: { code: 'ERR_OPTION' } });
      }
    }
    expect([list(whole), list(await tensor.read())]).toEqual([before, before]);
  });

  test.each([
    ['ERR_SHAPE', /batch axes that broadcast/, floats([5, 2, 2]), floats([7, 2, 2]), {}],
    ['ERR_SHAPE', /inner size 3/, floats([2, 3]), floats([3, 2]), { transposeB: true }],
    ['ERR_SHAPE', /rank 1 or more/, floats([]), SQUARE, {}],
    ['ERR_SHAPE', /gate/, SQUARE, SQUARE, { gate: [1, 2] }],
    ['ERR_SHAPE', /residual/, SQUARE, SQUARE, { residual: [SQUARE, SQUARE] }],
    ['ERR_SHAPE', /out/, SQUARE, SQUARE, { out: new Float64Array(3) }],
    ['ERR_DTYPE', /out/, SQUARE, SQUARE, { out: new Float32Array(4) }],
    ['ERR_DTYPE', /int32/, SQUARE, Int32Array.of(1, 2), {}],
    ['ERR_OPTION', /alpha/, SQUARE, SQUARE, { alpha: '2' }],
    ['ERR_OPTION', /activation/, SQUARE, SQUARE, { activation: 'relu' }],
    ['ERR_OPTION', /precision/, SQUARE, SQUARE, { precision: 'float8' }],
    ['ERR_OPTION', /route/, SQUARE, SQUARE, { route: id === 'cpu' ? 'thin' : 'panel' }],
    ['ERR_OPTION', /Unknown option 'bias'/, SQUARE, SQUARE, { bias: 1 }],
  ])('gives %s %s', async (code, message, a, b, options: object) => {
    const call = matmul(a, b, { device, ...options });
    await expect(call).rejects.toMatchObject({ code });
    await expect(call).rejects.toThrow(message);
  });

  test('the binding refuses strides that reach outside an operand', () => {
    using a = device.zeros([2, 2]);
    using out = device.zeros([2, 2]);
    const call = (rowStride: number) => (): unknown => {
      const input = [0, rowStride, 1, []];
      const plan = [id === 'cpu' ? 1 : 4, 0, false, false, true, 1, 0, 0, 1];
      const operands = [input, [false], input, [false], false, false];
      const list = [2, 2, 2, 0, [], 0, ...operands, 1, 1, 0, false, ...plan];
      const inputs = [placeOf(a), undefined, placeOf(a)];
      return device.queue.post(nativeCall(['matmul', list as never], [placeOf(out)], inputs));
    };
    expect(call(2)).not.toThrow();
    expect(call(3)).toThrow(/large enough for 20 bytes/);
    expect(call(2 ** 53 - 1)).toThrow(/smaller than 2\^53/);
    expect(call(-2)).toThrow(/a stride/);
  });

  test('a call with a host operand keeps its place in the order, and frees its copy', async () => {
    using a = await device.upload(Float64Array.from({ length: 300_000 }, () => 1));
    await device.synchronize();
    const { live } = device.memory();
    const pending = matmul(a, new Array<number>(300_000).fill(2));
    await a.write(new Float64Array(300_000));
    const result = await pending;
    expect(list(await result.read())).toEqual([600_000]);
    result.dispose();
    await device.synchronize();
    // The garbage collector may meanwhile have freed what other tests dropped.
    expect(device.memory().live).toBeLessThanOrEqual(live);
  });

  test('a ragged host operand leaves a tensor out alone', async () => {
    using a = await device.upload(SQUARE);
    using out = await device.upload(SQUARE);
    await expect(matmul(a, [[1, 2], [3]], { out })).rejects.toMatchObject({ code: 'ERR_SHAPE' });
    expect(list(await out.read())).toEqual([1, 2, 3, 4]);
  });

  test('explain gives the route, and rejects where the call would', async () => {
    const large = { shape: [1024, 512], otherShape: [1024, 512], device };
    expect(await explain('matmul', { ...large, transposeB: true, gate: true })).toMatchObject({
      device: device.id,
      route: id === 'cpu' ? 'panel' : 'tensor',
    });
    await expect(explain('matmul', large)).rejects.toMatchObject({ code: 'ERR_SHAPE' });
    const small = await explain('matmul', { shape: [2, 2], otherShape: [2] });
    expect(small.device).toBe('cpu');
    expect(small.reason).toMatch(/µs on the CPU/);
  });
});
