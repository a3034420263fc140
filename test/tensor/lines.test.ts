// softmax, cumsum and the reductions beside them, on the shapes that reach each path.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device, type Shape } from '../../lib/index.js';
import { expectClose, expectRefusal, type Plain, put, putShifted } from '../support/arrays.js';
import { sample, tabulate, valuesOf, vector } from '../support/arrays.js';
import { describeDevices, describeGpu, floatTypes } from '../support/devices.js';

const FLOATS = ['float16', 'float32', 'float64'] as const;

/** Whole slabs, columns, and lines longer than a tile, as [slabs, length, width]. */
const SHAPES = [
  [1, 1, 1],
  [3000, 3, 1],
  [21, 17, 1],
  [300, 64, 1],
  [9, 257, 1],
  [11, 1001, 1],
  [50, 9, 5],
  [3, 40, 130],
  [1, 3, 7001],
  [2, 300, 48],
  [1, 700, 41],
  [2, 9001, 1],
  [1, 9000, 3],
  [1, 70001, 1],
];

/** The array with each line along its middle axis replaced by change(line), all of one length. */
function changeLines({ shape, values }: Plain, change: (line: number[]) => number[]): Plain {
  const [slabs, length, width] = shape;
  const lines = Array.from({ length: slabs * width }, (_, at) => {
    const first = Math.floor(at / width) * length * width + (at % width);
    return change(Array.from({ length }, (_, k) => values[first + k * width]));
  });
  return tabulate([slabs, lines[0].length, width], ([i, k, j]) => lines[i * width + j][k]);
}

function running(line: number[]): number[] {
  let sum = 0;
  return line.map((term) => (sum += term));
}

/** Compensated, as the float64 results are judged by it. */
function sumOf(line: number[]): number {
  let [sum, lost] = [0, 0];
  for (const term of line) {
    const next = sum + term;
    lost += Math.abs(sum) >= Math.abs(term) ? sum - next + term : term - next + sum;
    sum = next;
  }
  return sum + lost;
}

const leastOf = (line: number[]) => line.reduce((a, b) => Math.min(a, b));

function softmaxOf(line: number[]): number[] {
  const most = line.reduce((a, b) => Math.max(a, b));
  const weights = line.map((term) => Math.exp(term - most));
  const sum = sumOf(weights);
  return weights.map((weight) => weight / sum);
}

describeDevices('along an axis', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  test.each(SHAPES)('of %i x %i x %i, softmax and cumsum', async (...shape: Shape) => {
    const a = sample(shape);
    const [weights, sums] = [changeLines(a, softmaxOf), changeLines(a, running)];
    for (const dtype of FLOATS) {
      const half = dtype === 'float16';
      const [x, shifted] = [await put(device, a, dtype), await putShifted(device, a, dtype, 1)];
      expectClose(x.softmax(1), weights, half ? 1 : 8, half ? 2 ** -14 : 0);
      // Neither an address nor work in place changes a bit.
      expectClose(shifted.softmax(1), { shape, values: valuesOf(x.softmax(1)) });
      expectClose(x.cumsum(1), sums, half ? 0.5 : 0);
      expectClose(shifted.cumsum(1, { out: shifted }), sums, half ? 0.5 : 0);
    }
    const whole = tabulate(shape, (_, index) => a.values[index] * 64);
    expectClose((await put(device, whole, 'int32')).cumsum(1), changeLines(whole, running));
  });

  test.each(SHAPES.slice(2))('of %i x %i x %i, the reductions', async (...shape: Shape) => {
    const a = sample(shape);
    const folds = {
      min: changeLines(a, (line) => [leastOf(line)]),
      argmin: changeLines(a, (line) => [line.indexOf(leastOf(line))]),
      mean: changeLines(a, (line) => [sumOf(line) / line.length]),
      norm: changeLines(a, (line) => [Math.sqrt(sumOf(line.map((term) => term * term)))]),
    };
    for (const dtype of FLOATS) {
      const x = await put(device, a, dtype);
      for (const op of ['min', 'argmin', 'mean', 'norm'] as const) {
        const epsilons = op === 'mean' || op === 'norm' ? 2 : 0;
        expectClose(x[op](1, { keepDims: true }), folds[op], epsilons, 2 ** -14);
      }
    }
  });

  test.each([5, 100, 70000])(
    'softmax of %i loses nothing far from 0, and masks',
    async (length) => {
      for (const dtype of floatTypes) {
        const rows = tabulate([4, length, 1], ([row, k]) =>
          k > 2 ? -Infinity : [2 ** 22 + k, -Infinity, k === 1 ? Infinity : 0, k - 2 ** 22][row],
        );
        const x = await put(device, rows, dtype);
        expectClose(x.softmax(1, { out: x }), changeLines(rows, softmaxOf), 4);
      }
    },
  );

  test('cumsum does not drift, passes on what is not finite, and saturates in int32', async () => {
    const tenths = device.full([100_000], 0.1).cumsum();
    expectClose(
      tenths,
      tabulate([100_000], ([k]) => (k + 1) * Math.fround(0.1)),
      0.51,
    );
    for (const dtype of floatTypes) {
      const line = tabulate([40_000], ([k]) => ({ 9000: Infinity, 30_000: -Infinity })[k] ?? 1);
      expectClose((await put(device, line, dtype)).cumsum(), {
        ...line,
        values: running(line.values),
      });
    }
    const most = 2 ** 31 - 1;
    const whole = await put(device, vector(most, most, -most, -1), 'int32');
    expect(valuesOf(whole.cumsum())).toEqual([most, most, most, most - 1]);
  });

  test('norm and mean take terms whose squares or sum leave the range', async () => {
    for (const [dtype, scale] of [
      ['float16', 2 ** 13],
      ['float32', 2 ** 125],
      ['float32', 2 ** -140],
      ['float64', 2 ** 1000],
      ['float64', 2 ** -1060],
    ] as const) {
      const x = await put(device, vector(3 * scale, -4 * scale), dtype);
      expect(await x.norm().item()).toBe(5 * scale);
    }
    expect(
      await device
        .full([64], 2 ** 127)
        .mean()
        .item(),
    ).toBe(2 ** 127);
    expect(
      await device
        .full([4096], 2 ** 15, { dtype: 'float16' })
        .mean()
        .item(),
    ).toBe(2 ** 15);
  });

  test('what does not fit is refused at once', () => {
    const x = device.zeros([2, 0]);
    expectRefusal(() => x.min(1), 'ERR_SHAPE', /axis of min.*empty/);
    expectRefusal(() => x.argmin(), 'ERR_SHAPE', /axis of argmin.*empty/);
    expectRefusal(() => x.max([0, 1]), 'ERR_SHAPE', /empty/);
    expectRefusal(() => x.sum([0, -2]), 'ERR_SHAPE', /different axes of \[2, 0\]/);
    expectRefusal(() => x.mean([2]), 'ERR_SHAPE', /different axes/);
    expectRefusal(() => x.argmin([0] as never), 'ERR_SHAPE', /axis/);
    expectRefusal(() => x.cumsum(2), 'ERR_SHAPE', /axis/);
    expectRefusal(() => x.astype('int32').softmax(0), 'ERR_DTYPE', /float/);
    expectRefusal(() => x.sum(0).trace(), 'ERR_SHAPE', /rank 2/);
  });
});

describeGpu('lines of many tiles', () => {
  test.each([
    [1, 9_000_001, 1],
    [2, 150_000, 37],
    [300, 30_000, 1],
    [20, 1500, 300],
  ])('of %i x %i x %i agree with the CPU, and repeat', async (...shape: Shape) => {
    const [gpu, cpu] = [await openDevice('cuda'), await openDevice('cpu')];
    using x = gpu.rand(shape, { seed: 1 });
    using onCpu = await cpu.upload(await x.read());
    for (const op of ['cumsum', 'softmax'] as const) {
      using expected = await gpu.upload(await onCpu[op](1).read());
      const [error, changed] = gpu.scope(() => [
        x[op](1).sub(expected).abs().div(expected.maximum(1e-30)).max(),
        x[op](1).ne(x[op](1)).sum(),
      ]);
      expect(await error.item()).toBeLessThanOrEqual((op === 'cumsum' ? 1 : 8) * 2 ** -23);
      expect(await changed.item()).toBe(0);
    }
  });
});
