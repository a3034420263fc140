// The methods and creators that run on the generic map.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device, type Tensor } from '../../lib/index.js';
import { nativeCall, placeOf, type StridedArguments } from '../../lib/runtime/operations.js';
import { element, expectClose, expectRefusal, put, sample } from '../support/arrays.js';
import { tabulate, valuesOf, vector } from '../support/arrays.js';
import { describeDevices, describeGpu } from '../support/devices.js';

const FLOATS = ['float16', 'float32', 'float64'] as const;
const BINARY = [
  ['add', (a: number, b: number) => a + b],
  ['sub', (a: number, b: number) => a - b],
  ['mul', (a: number, b: number) => a * b],
  ['div', (a: number, b: number) => a / b],
  ['maximum', Math.max],
  ['minimum', Math.min],
] as const;
const BROADCASTS = [
  [[], [], []],
  [[1025], [1025], [1025]],
  [[3, 700], [700], [3, 700]],
  [[700, 1], [3], [700, 3]],
  [
    [2, 1, 5, 1],
    [3, 1, 7],
    [2, 3, 5, 7],
  ],
  [[1], [2, 1, 3], [2, 1, 3]],
  [
    [2, 0, 1],
    [1, 4],
    [2, 0, 4],
  ],
];
const SPECIAL = [NaN, -Infinity, Infinity, 0, -1, 2];

describeDevices('element-wise methods', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  test.each(BINARY)('%s broadcasts, in every float type', async (name, fn) => {
    for (const dtype of FLOATS) {
      for (const [left, right, shape] of BROADCASTS) {
        const [a, b] = [sample(left, 1), sample(right, 2)];
        const [x, y] = [await put(device, a, dtype), await put(device, b, dtype)];
        expectClose(
          x[name](y),
          tabulate(shape, (at) => fn(element(a, at), element(b, at))),
          0.5,
        );
        expectClose(
          x[name](-1.5),
          tabulate(left, (at) => fn(element(a, at), -1.5)),
          0.5,
        );
      }
    }
  });

  test.each(BINARY)('%s takes NaN, infinities and zero', async (name, fn) => {
    for (const dtype of FLOATS) {
      const x = await put(device, vector(...SPECIAL), dtype);
      const expected = tabulate([6, 6], ([i, j]) => fn(SPECIAL[i], SPECIAL[j]));
      expectClose(x.reshape([6, 1])[name](x), expected);
    }
  });

  test.each(['exp', 'log', 'sqrt', 'sin', 'cos'] as const)('%s', async (name) => {
    const values = [...sample([1500]).values, ...SPECIAL, -2000];
    for (const dtype of FLOATS) {
      const x = await put(device, vector(...values), dtype);
      expectClose(x[name](), vector(...values.map(Math[name])), 3);
    }
  });

  test('many blocks and threads cover every element once, in place and off alignment', async () => {
    const a = sample([70002, 3]);
    const all = await put(device, a, 'float32');
    const x = all.slice(1, -1);
    expect(x.add(await put(device, vector(1, 2, 3), 'float32'), { out: x })).toBe(x);
    x.mul(x, { out: x });
    const changed = ([i, j]: number[], index: number): number =>
      i === 0 || i === 70001 ? a.values[index] : (a.values[index] + j + 1) ** 2;
    expectClose(all, tabulate(a.shape, changed));
  });

  test('mixed tensors give the wider type, and numbers widen nothing', async () => {
    const tensors = await Promise.all(FLOATS.map((dtype) => put(device, vector(3), dtype)));
    tensors.forEach((x, i) => {
      expect(x.mul(1e300).dtype).toBe(x.dtype);
      tensors.forEach((y, j) => {
        expect(x.div(y.add(4)).dtype).toBe(FLOATS[Math.max(i, j)]);
        expectClose(x.div(y.add(4)), vector(3 / 7), 0.5);
      });
    });
    expect(valuesOf(tensors[2].add(0.1))).toEqual([3.1]);
    expect(valuesOf(tensors[1].div(-0))).toEqual([-Infinity]);
  });

  test('int32 is exact, saturates, and does not mix with floats', async () => {
    const x = await put(device, vector(2 ** 24 + 1, -5, 2 ** 31 - 1), 'int32');
    expectClose(x.add(2), vector(2 ** 24 + 3, -3, 2 ** 31 - 1));
    expectClose(x.mul(-3).maximum(x.sub(x)), vector(0, 15, 0));
    expect(x.minimum(0).dtype).toBe('int32');
    const floats = device.zeros([3]);
    const calls = [() => x.add(floats), () => floats.mul(x), () => x.add(0.5), () => x.div(x)];
    for (const call of [...calls, () => x.exp()]) expectRefusal(call, 'ERR_DTYPE', /astype/);
  });

  test('where takes a mask of any type, and passes on only what it picks', async () => {
    const mask = await put(device, { shape: [4, 1], values: [0, 1e-300, NaN, -0] }, 'float64');
    const a = await put(device, vector(1, NaN), 'float32');
    expect(valuesOf(mask.where(a, 7))).toEqual([7, 7, 1, NaN, 1, NaN, 7, 7]);
    expect([mask.where(a, 7).dtype, mask.where(1, 0).dtype]).toEqual(['float32', 'float64']);
    const info = await put(device, vector(0, 2 ** 24 + 1), 'int32');
    expect(valuesOf(info.where(-Infinity, a))).toEqual([1, -Infinity]);
    expect(valuesOf(info.where(info, -1))).toEqual([-1, 2 ** 24 + 1]);
    expect(info.where(0.5, 0).dtype).toBe('float32');
  });

  test('astype converts between all four types, rounding once', async () => {
    const types = [...FLOATS, 'int32'] as const;
    const whole = vector(0, 1, -2047, 300);
    for (const from of types) {
      const x = await put(device, whole, from);
      for (const to of types) {
        expect(x.astype(to).dtype).toBe(to);
        expectClose(x.astype(to), whole);
      }
    }
    const convert = async (to: Tensor['dtype'], ...values: number[]): Promise<number[]> =>
      valuesOf((await put(device, vector(...values), 'float64')).astype(to));
    expect(await convert('int32', 2.9, -2.9, NaN, 1e10, -Infinity)).toEqual([
      2,
      -2,
      0,
      2 ** 31 - 1,
      -(2 ** 31),
    ]);
    expect(await convert('float32', 0.1, 1e-40, 1e39)).toEqual([0.1, 1e-40, 1e39].map(Math.fround));
    const tie = 1 + 2 ** -11;
    expect(await convert('float16', tie, tie + 2 ** -40, -tie - 2 ** -40)).toEqual([
      1,
      1 + 2 ** -10,
      -1 - 2 ** -10,
    ]);
    expect(await convert('float16', 65519.9999, 65520, 2 ** -24, 1e-60, NaN)).toEqual([
      65504,
      Infinity,
      2 ** -24,
      0,
      NaN,
    ]);
  });

  test.each([[[3, 2]], [[2, 3, 37, 50]], [[4, 1, 6]], [[2, 0, 3]]])(
    'the matrices of %j',
    async (shape) => {
      const a = sample(shape);
      const [batch, [rows, columns]] = [shape.slice(0, -2), shape.slice(-2)];
      const side = Math.min(rows, columns);
      const entry = (at: number[], i: number, j: number): number =>
        element(a, [...at.slice(0, batch.length), i, j]);
      for (const dtype of FLOATS) {
        const x = await put(device, a, dtype);
        expectClose(
          x.transpose(),
          tabulate([...batch, columns, rows], (at) => entry(at, at.at(-1)!, at.at(-2)!)),
        );
        expectClose(
          x.diagonal(),
          tabulate([...batch, side], (at) => entry(at, at.at(-1)!, at.at(-1)!)),
        );
        for (const of of [[], [side], [...batch, 1], [5, ...batch, side]]) {
          const amount = sample(of, 3);
          const grown = of.length === shape.length ? [5, ...shape] : shape;
          const sum = (at: number[]): number =>
            element(a, at) + (at.at(-1) === at.at(-2) ? element(amount, at.slice(0, -1)) : 0);
          expectClose(x.addDiagonal(await put(device, amount, dtype)), tabulate(grown, sum));
        }
        x.addDiagonal(2, { out: x });
        expectClose(
          x,
          tabulate(shape, (at) => element(a, at) + (at.at(-1) === at.at(-2) ? 2 : 0)),
        );
      }
    },
  );

  test('eye overwrites all of its out, and nothing else', async () => {
    for (const n of [0, 1, 45]) {
      expectClose(
        device.eye(n),
        tabulate([n, n], ([i, j]) => Number(i === j)),
      );
    }
    expect(device.eye(2).dtype).toBe('float32');
    expect(valuesOf(device.eye(2, { dtype: 'int32' }))).toEqual([1, 0, 0, 1]);
    const rows = await put(
      device,
      tabulate([4, 2], () => NaN),
      'float64',
    );
    device.eye(2, { out: rows.slice(1, 3) });
    expect(valuesOf(rows)).toEqual([NaN, NaN, 1, 0, 0, 1, NaN, NaN]);
  });

  test("randn is Box and Muller's transform of Philox4x32-10", () => {
    // The generator's published answer for a zero counter and key.
    const [u, v] = [0xe169c58d6627e8d5n, 0x9b00dbd8bc57ac4cn].map((bits) => Number(bits >> 11n));
    const first =
      Math.sqrt(-2 * Math.log((u + 1) / 2 ** 53)) * Math.cos((2 * Math.PI * v) / 2 ** 53);
    for (const dtype of FLOATS)
      expectClose(device.randn([1], { seed: 0, dtype }), vector(first), 8);
  });

  test('randn is normal, and independent along the stream and between seeds', () => {
    const count = 200_000;
    const draw = (seed?: number): number[] => valuesOf(device.randn([count], { seed }));
    const [x, y, z] = [1, 2, 2 ** 32 + 1].map(draw);
    const deviation = (term: (i: number) => number, mean: number, variance: number): number =>
      Math.abs(x.reduce((sum, _, i) => sum + term(i) - mean, 0)) / Math.sqrt(count * variance);
    expect(deviation((i) => x[i], 0, 1)).toBeLessThan(4);
    expect(deviation((i) => x[i] ** 2, 1, 2)).toBeLessThan(4);
    expect(deviation((i) => x[i] ** 4, 3, 96)).toBeLessThan(4);
    for (const other of [y, z, [...x.slice(1), 0]]) {
      expect(deviation((i) => x[i] * other[i], 0, 1)).toBeLessThan(4);
    }
    expect(valuesOf(device.randn([7, 3], { seed: 1 }))).toEqual(x.slice(0, 21));
    expect(valuesOf(device.randn([4]))).not.toEqual(valuesOf(device.randn([4])));
  });

  test('an error in queued work reaches what is computed from it, until overwritten', async () => {
    const a = await put(device, sample([3, 3]), 'float32');
    const { factor } = a.choleskyEx({ checkSymmetric: true });
    for (const result of [a.add(factor), factor.sum(0), a.addDiagonal(factor.diagonal())]) {
      await expect(result.read()).rejects.toMatchObject({ code: 'ERR_NOT_SYMMETRIC' });
    }
    expect(valuesOf(device.eye(3, { out: factor }).sum())).toEqual([3]);
  });

  test('the binding refuses strides that leave an operand', () => {
    const [from, to] = [device.zeros([4]), device.zeros([4])];
    const copy = (stride: number, length: number) => (): unknown => {
      const operands: StridedArguments[] = [
        [[1], true, 0, 4],
        [[stride], true, 0, length],
      ];
      const call = nativeCall(['map', [0, 1, [4], operands]], [placeOf(to)], [placeOf(from)]);
      return device.queue.post(call);
    };
    expect(copy(1, 4)).not.toThrow();
    expectRefusal(copy(2, 4), 'ERR_OPTION', /length to be an integer from 7/);
    expectRefusal(copy(2, 7), 'ERR_SHAPE', /large enough for 28 bytes/);
    expectRefusal(copy(2 ** 52, 4), 'ERR_SHAPE', /2\^53/);
  });

  test('bad arguments are refused by name, and nothing is written', async () => {
    const a = sample([4, 4]);
    const x = await put(device, a, 'float32');
    const gone = device.zeros([4]);
    gone.dispose();
    const alternating = (odd: number): Tensor =>
      device.zeros(Array.from({ length: 9 }, (_, i) => 1 + ((i + odd) % 2)));
    const top = x.slice(0, 2);
    const refusals: [() => unknown, string, RegExp][] = [
      [() => x.add(device.zeros([3]), { out: x }), 'ERR_SHAPE', /other.*\[4, 4\].*\[3\]/],
      [() => x.add([1] as never), 'ERR_OPTION', /other to be a number or a tensor/],
      [() => x.add(gone), 'ERR_DISPOSED', /other/],
      [() => gone.exp(), 'ERR_DISPOSED', /the tensor/],
      [() => x.exp({ into: x } as never), 'ERR_OPTION', /'into' for tensor.exp/],
      [() => x.exp({ out: top }), 'ERR_SHAPE', /out/],
      [() => x.astype('float64', { out: x }), 'ERR_DTYPE', /out to be float64/],
      [() => x.astype('int8' as never), 'ERR_DTYPE', /dtype.*'int8'/],
      [() => top.exp({ out: x.slice(1, 3) }), 'ERR_OPTION', /in part/],
      [() => x.sub(x.slice(0, 1), { out: x }), 'ERR_OPTION', /other.*in part/],
      [() => x.where(1, undefined as never), 'ERR_OPTION', /Expected b /],
      [() => x.transpose({ out: x }), 'ERR_OPTION', /disjoint/],
      [() => x.reshape([16]).diagonal(), 'ERR_SHAPE', /rank 2/],
      [() => x.addDiagonal(x.slice(0, 1).reshape([4]), { out: x }), 'ERR_OPTION', /amount/],
      [() => device.eye(1).addDiagonal(device.zeros([3])), 'ERR_SHAPE', /amount/],
      [() => alternating(0).add(alternating(1)), 'ERR_SHAPE', /at most 8 runs/],
      [() => device.eye(-1), 'ERR_SHAPE', /Expected n /],
      [() => device.randn([2], { seed: 0.5 }), 'ERR_OPTION', /seed/],
      [() => device.randn([2], { dtype: 'int32' }), 'ERR_DTYPE', /dtype/],
    ];
    for (const refusal of refusals) expectRefusal(...refusal);
    expectClose(x, a);
  });
});

describeGpu('element-wise methods', () => {
  test("randn gives the CPU's numbers, to rounding", async () => {
    const [cpu, gpu] = [await openDevice('cpu'), await openDevice('cuda')];
    const options = { seed: 2 ** 53 - 1, dtype: 'float64' } as const;
    const values = valuesOf(cpu.randn([5000], options));
    expectClose(gpu.randn([5000], options), vector(...values), 8);
  });

  test('a map and a reduction reach past 2^32 elements', async (context) => {
    const gpu = await openDevice('cuda');
    context.skip(gpu.facts.totalMemory < 12 * 2 ** 30);
    const [rows, columns] = [2 ** 16 + 1, 2 ** 16];
    const column = await put(
      gpu,
      tabulate([rows, 1], ([i]) => (i === rows - 1 ? 2 : 0)),
      'float16',
    );
    gpu.scope(() => {
      const x = column.add(gpu.zeros([columns], { dtype: 'float16' }));
      x.mul(0.25, { out: x });
      expect(valuesOf(x.sum())).toEqual([columns / 2]);
      expect(valuesOf(x.max(1).slice(-2))).toEqual([0, 0.5]);
      expect(valuesOf(x.argmax(0).slice(-1))).toEqual([rows - 1]);
    });
  });
});
