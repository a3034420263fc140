// The tensor methods near the ends of a type's range and precision.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device } from '../../lib/index.js';
import { expectClose, put, tabulate, valuesOf, vector } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';

describeDevices('range and precision', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  test("a number outside float32's range is applied before the result is rounded", async () => {
    const [tiny, huge] = [1e-20, 1e20].map(Math.fround);
    const x = await put(device, vector(tiny, 0, -huge), 'float32');
    expectClose(x.mul(1e40), vector(tiny * 1e40, 0, -Infinity), 0.5);
    expectClose(x.div(1e-50), vector(tiny / 1e-50, 0, -Infinity), 0.5);
    expectClose(x.slice(1).div(1e40), vector(0, -huge / 1e40), 0.5);
    expectClose(x.slice(1).mul(1e-44), vector(0, -huge * 1e-44), 0.5);
    const largest = await put(device, vector(2 ** 127, Infinity), 'float32');
    expectClose(largest.sub(2 ** 128), vector(-(2 ** 127), Infinity));
    const half = await put(device, vector(0, 1), 'float16');
    expectClose(half.mul(1e40), vector(0, Infinity));
  });

  test.each([2, 600, 30_000])('rmsNorm of %i terms whose squares are out of range', async (n) => {
    const cases = [
      ['float64', [1e200, 2 ** 1021, 1, 1e-160, 1e-200]],
      ['float32', [2 ** 100, 2 ** 125, 1, 2 ** -70, 2 ** -120]],
    ] as const;
    for (const [dtype, sizes] of cases) {
      const shape = [sizes.length, n];
      const a = tabulate(shape, ([row, k]) => (3 + (k % 2)) * sizes[row]);
      const x = await put(device, a, dtype);
      const expected = tabulate(shape, ([, k]) => (3 + (k % 2)) / Math.sqrt(12.5));
      expectClose(x.rmsNorm({ eps: 0 }), expected, 3);
      const top = { shape: [2, n], values: expected.values.slice(0, 2 * n) };
      expectClose(x.slice(0, 2).rmsNorm(), top, 3);
      const damped = tabulate([1, n], ([, k]) => ((3 + (k % 2)) * sizes[4]) / 2);
      expectClose(x.slice(4).rmsNorm({ eps: 4 }), damped, 3);
    }
  });

  test('rmsNorm of zeros, infinities and NaN', async () => {
    const a = { shape: [3, 2], values: [0, 0, Infinity, 1, NaN, 1] };
    for (const dtype of ['float16', 'float32', 'float64'] as const) {
      const x = await put(device, a, dtype);
      expect(valuesOf(x.rmsNorm())).toEqual([0, 0, NaN, 0, NaN, NaN]);
      expect(valuesOf(x.rmsNorm({ eps: 0 }))).toEqual([NaN, NaN, NaN, 0, NaN, NaN]);
    }
  });

  test.each([4, 1000, 40_000])('a sum of %i terms survives cancellation', async (length) => {
    // Large terms that cancel only at the end, then a last one that is the answer.
    const cases = [
      ['float32', 2 ** 127, 2 ** 120],
      ['float32', 2 ** 20, 2 ** -10],
      ['float16', 60_000, 2 ** -10],
    ] as const;
    for (const [dtype, large, last] of cases) {
      const term = (k: number): number => (k === length ? last : k < length / 2 ? large : -large);
      const a = tabulate([2, length + 1], ([, k]) => term(k));
      const x = await put(device, a, dtype);
      expectClose(x.sum(1), vector(last, last));
      expectClose(x.transpose().sum(0), vector(last, last));
    }
  });

  test('a float32 logSumExp does not drift while its terms keep rising', async () => {
    const [length, step] = [2 ** 17, 2 ** -15];
    const ramp = tabulate([length], ([k]) => (k - length) * step - 10);
    const expected = Math.log(-Math.expm1(-length * step) / Math.expm1(step)) - 10;
    const x = await put(device, ramp, 'float32');
    expectClose(x.logSumExp(), { shape: [], values: [expected] }, 2, 1);
  });

  test('randn is one stream in every type', () => {
    const [count, seed] = [300_000, 2 ** 40 + 3];
    const values = valuesOf(device.randn([count], { seed, dtype: 'float64' }));
    for (const dtype of ['float16', 'float32'] as const) {
      expectClose(device.randn([count], { seed, dtype }), { shape: [count], values }, 4, 1);
    }
  });
});
