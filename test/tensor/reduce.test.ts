// The methods that run on the generic reduction.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device } from '../../lib/index.js';
import { element, expectClose, expectRefusal, put, sample, tabulate } from '../support/arrays.js';
import { valuesOf, vector, type Plain } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';

/** Kahan's sum, so that the oracle of a float64 result is better than the result need be. */
function sum(terms: number[]): number {
  let [total, lost] = [0, 0];
  for (const term of terms) {
    const next = total + (term - lost);
    lost = next - total - (term - lost);
    total = next;
  }
  return total;
}

const max = (terms: number[]): number => terms.reduce((a, b) => Math.max(a, b));

function folded({ shape, values }: Plain, axis: number, fold: (terms: number[]) => number): Plain {
  const step = shape.slice(axis + 1).reduce((a, b) => a * b, 1);
  return tabulate(
    shape.filter((_, at) => at !== axis),
    (_, index) => {
      const start = Math.floor(index / step) * step * shape[axis] + (index % step);
      const terms: number[] = [];
      for (let k = 0; k < shape[axis]; k++) terms.push(values[start + k * step]);
      return fold(terms);
    },
  );
}

/** Between them, along each axis: every way that either back end shares out the work. */
const SHAPES = [
  [1],
  [7],
  [100_003],
  [3, 20_001],
  [20_001, 3],
  [4200, 17],
  [130, 600],
  [5, 33, 70],
  [300, 40, 2],
];

describeDevices('reductions', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  test.each(SHAPES.map((shape) => [shape]))('each axis of %j', async (shape) => {
    const a = sample(shape);
    const tensors = await Promise.all(
      (['float32', 'float64'] as const).map((dtype) => put(device, a, dtype)),
    );
    shape.forEach((_, axis) => {
      const [sums, maxima] = [folded(a, axis, sum), folded(a, axis, max)];
      const places = folded(a, axis, (terms) => terms.indexOf(max(terms)));
      const logs = folded(a, axis, (terms) => Math.log(sum(terms.map(Math.exp))));
      for (const x of tensors) {
        expectClose(x.sum(axis), sums);
        expectClose(x.max(axis - shape.length), maxima);
        expectClose(x.argmax(axis), places);
        expectClose(x.logSumExp(axis), logs, x.dtype === 'float64' ? 32 : 0.5, 1);
      }
    });
  });

  test('keepDims, no axis, out and the types of results', async () => {
    const x = await put(device, { shape: [2, 3], values: [1, 9, 3, 4, 5, 6] }, 'int32');
    expectClose(x.sum(), { shape: [], values: [28] });
    expectClose(x.argmax(undefined, { keepDims: true }), { shape: [1, 1], values: [1] });
    expectClose(x.max(0, { keepDims: true }), { shape: [1, 3], values: [4, 9, 6] });
    expectClose(x.sum().sum(), { shape: [], values: [28] });
    const half = x.astype('float16');
    expect([x.sum(), half.max(), half.argmax()].map(({ dtype }) => dtype)).toEqual([
      'int32',
      'float16',
      'int32',
    ]);
    const all = device.zeros([4], { dtype: 'float16' });
    half.sum(1, { out: all.slice(1, 3) });
    expect(valuesOf(all)).toEqual([0, 13, 15, 0]);
  });

  test.each([3, 100, 30_000])('NaN, infinities and ties among %i terms', async (length) => {
    // The filling, then the terms at index 1 and at the end; and sum, max, argmax and logSumExp.
    const cases = [
      [
        [-Infinity, -Infinity, -Infinity],
        [-Infinity, -Infinity, 0, -Infinity],
      ],
      [
        [-Infinity, -Infinity, -3],
        [-Infinity, -3, length - 1, -3],
      ],
      [
        [0, Infinity, Infinity],
        [Infinity, Infinity, 1, Infinity],
      ],
      [
        [0, -Infinity, Infinity],
        [NaN, Infinity, length - 1, Infinity],
      ],
      [
        [0, Infinity, NaN],
        [NaN, NaN, length - 1, NaN],
      ],
      [
        [-Infinity, NaN, NaN],
        [NaN, NaN, 1, NaN],
      ],
      [
        [0, 5000, 5000],
        [10_000, 5000, 1, 5000 + Math.LN2],
      ],
      [
        [-Infinity, 0, -50],
        [-Infinity, 0, 1, Math.exp(-50)],
      ],
    ];
    const a = tabulate(
      [cases.length, length],
      ([row, k]) => cases[row][0][k === 1 ? 1 : k === length - 1 ? 2 : 0],
    );
    for (const dtype of ['float32', 'float64'] as const) {
      const x = await put(device, a, dtype);
      (['sum', 'max', 'argmax', 'logSumExp'] as const).forEach((name, column) => {
        const expected = vector(...cases.map(([, results]) => results[column]));
        expectClose(x[name](1), expected, 2);
        expectClose(x.transpose()[name](0), expected, 2);
      });
    }
  });

  test('an empty axis sums to 0, and has no largest element', () => {
    const x = device.zeros([2, 0]);
    expectClose(x.sum(1), vector(0, 0));
    expectClose(x.logSumExp(1), vector(-Infinity, -Infinity));
    expectClose(x.max(0), vector());
    expectRefusal(() => x.max(1), 'ERR_SHAPE', /axis of max/);
    expectRefusal(() => x.argmax(), 'ERR_SHAPE', /axis of argmax/);
  });

  test('a long sum is right to the last place, and repeats its bits at any address', () => {
    const length = 3_000_000;
    device.scope(() => {
      for (const dtype of ['float32', 'float64'] as const) {
        const tenths = device.zeros([length], { dtype }).add(0.1);
        const [tenth] = valuesOf(tenths.slice(0, 1));
        expectClose(tenths.reshape([1, -1]).sum(1), vector(tenth * length), 0.5);
        expectClose(
          tenths.reshape([-1, 2]).sum(0),
          tabulate([2], () => (tenth * length) / 2),
          0.5,
        );
        const shifted = device.randn([200_001], { seed: 1, dtype }).slice(1);
        const aligned = shifted.astype(dtype);
        expect(valuesOf(shifted.sum())).toEqual(valuesOf(aligned.sum()));
        expect(valuesOf(shifted.logSumExp())).toEqual(valuesOf(aligned.logSumExp()));
      }
    });
  });

  test.each([
    [
      [70, 1],
      [90, 1],
      [70, 90],
    ],
    [
      [2, 1, 9, 3],
      [4, 1, 3],
      [2, 4, 9, 1],
    ],
    [
      [1, 100],
      [3, 11, 100],
      [3, 1, 11],
    ],
    [
      [2, 9000],
      [3, 9000],
      [2, 3],
    ],
    [
      [2, 0],
      [3, 0],
      [2, 3],
    ],
  ])('squaredDistances of %j and %j', async (left, right, shape) => {
    const [a, b] = [sample(left, 1), sample(right, 2)];
    const expected = tabulate(shape, (at) => {
      const [batch, [i, j]] = [at.slice(0, -2), at.slice(-2)];
      const square = ([k]: number[]): number =>
        (element(a, [...batch, i, k]) - element(b, [...batch, j, k])) ** 2;
      return sum(tabulate(left.slice(-1), square).values);
    });
    const x = await put(device, a, 'float16');
    for (const dtype of ['float32', 'float64'] as const) {
      const distances = x.squaredDistances(await put(device, b, dtype));
      expect(distances.dtype).toBe(dtype);
      expectClose(distances, expected, 0.5);
    }
  });

  test('squaredDistances loses nothing far from the origin', async () => {
    const x = await put(
      device,
      { shape: [2, 2], values: [1e7, -1e7, 1e7 + 1, 2 - 1e7] },
      'float32',
    );
    expect(valuesOf(x.squaredDistances())).toEqual([0, 5, 5, 0]);
  });

  test.each([[[5]], [[3, 2, 2816]], [[700, 4]], [[2, 0]]])('rmsNorm of %j', async (shape) => {
    const [a, scale] = [sample(shape, 1), sample(shape.slice(-1), 2)];
    const squares = folded(
      a,
      shape.length - 1,
      (terms) => sum(terms.map((term) => term ** 2)) / terms.length,
    );
    const normed = (at: number[], eps: number): number =>
      element(a, at) / Math.sqrt(element(squares, at.slice(0, -1)) + eps);
    for (const dtype of ['float16', 'float32', 'float64'] as const) {
      const x = await put(device, a, dtype);
      expectClose(
        x.rmsNorm(),
        tabulate(shape, (at) => normed(at, 1e-6)),
        3,
      );
      x.rmsNorm({ eps: 0.5, scale: await put(device, scale, dtype), out: x });
      expectClose(
        x,
        tabulate(shape, (at) => normed(at, 0.5) * element(scale, at)),
        3,
      );
    }
  });

  test('rmsNorm takes float32 whose squares overflow', async () => {
    const x = await put(device, vector(1e30, -1e30), 'float32');
    expectClose(x.rmsNorm({ scale: 2 }), vector(2, -2), 1);
  });

  test('bad arguments are refused by name', () => {
    const x = device.zeros([3, 3]);
    const whole = x.astype('int32');
    const refusals: [() => unknown, string, RegExp][] = [
      [() => x.sum(2), 'ERR_SHAPE', /axis to be an integer from -2 to 1.*received 2/],
      [() => x.sum({ keepDims: true } as never), 'ERR_SHAPE', /axis/],
      [() => x.sum(0, { keepDims: 1 as never }), 'ERR_OPTION', /keepDims/],
      [() => x.sum(0, { keepDims: true, out: x.slice(2) }), 'ERR_OPTION', /disjoint/],
      [() => x.argmax(0, { out: device.zeros([3]) }), 'ERR_DTYPE', /out to be int32/],
      [() => whole.logSumExp(0), 'ERR_DTYPE', /astype/],
      [() => x.squaredDistances(whole), 'ERR_DTYPE', /Expected y /],
      [
        () => x.squaredDistances(device.zeros([3, 2])),
        'ERR_SHAPE',
        /y to be of shape \[..., m, 3\]/,
      ],
      [() => x.squaredDistances(x, { out: x }), 'ERR_OPTION', /disjoint/],
      [() => x.rmsNorm({ eps: -1 }), 'ERR_OPTION', /eps/],
      [() => x.rmsNorm({ scale: device.zeros([2, 3, 3]) }), 'ERR_SHAPE', /scale/],
    ];
    for (const refusal of refusals) expectRefusal(...refusal);
  });
});
