// The element-wise functions over their range, comparisons with numbers, and the creators.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device } from '../../lib/index.js';
import { expectClose, expectRefusal, put, putShifted, sample } from '../support/arrays.js';
import { tabulate, valuesOf, vector } from '../support/arrays.js';
import { describeDevices, floatTypes } from '../support/devices.js';

const sigmoid = (x: number) => 1 / (1 + Math.exp(-x));
const FUNCTIONS = {
  tanh: Math.tanh,
  log1p: Math.log1p,
  expm1: Math.expm1,
  sigmoid,
  silu: (x: number) => x * sigmoid(x),
};

describeDevices('functions and creators', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  test.each(Object.keys(FUNCTIONS) as (keyof typeof FUNCTIONS)[])('%s', async (name) => {
    // Both signs, from 2^-100 to 75.
    const sizes = tabulate([2000], ([k]) => Math.fround(75 * 2 ** -((k / 194) ** 2)));
    const values = [...sizes.values, ...sizes.values.map((size) => -size)];
    for (const dtype of floatTypes) {
      const x = await put(device, vector(...values), dtype);
      expectClose(x[name](), vector(...values.map(FUNCTIONS[name])), 4);
      if (name !== 'sigmoid') expect(valuesOf(x.mul(0)[name]()).at(-1)).toBe(-0);
    }
  });

  test('comparisons fill many blocks, at any address', async () => {
    const [a, b] = [sample([700, 8], 1), sample([8], 2)];
    const expected = tabulate(a.shape, ([, j], index) => Number(a.values[index] <= b.values[j]));
    for (const dtype of ['float16', ...floatTypes] as const) {
      for (const shift of [0, 1]) {
        const x = await putShifted(device, a, dtype, shift);
        expectClose(x.le(await put(device, b, dtype)), expected);
      }
    }
  });

  test("a number is compared in the tensor's type, unless that cannot hold its size", async () => {
    for (const dtype of ['float16', ...floatTypes] as const) {
      const x = await put(device, vector(0.1, 0, Infinity), dtype);
      expect(valuesOf(x.eq(0.1))).toEqual([1, 0, 0]);
      expect(valuesOf(x.gt(1e300))).toEqual([0, 0, 1]);
      expect(valuesOf(x.lt(1e-300))).toEqual([0, 1, 0]);
    }
    const whole = await put(device, vector(2 ** 24, 2 ** 24 + 1, -(2 ** 31)), 'int32');
    expect(valuesOf(whole.eq(2 ** 24 + 1))).toEqual([0, 1, 0]);
    expect(valuesOf(whole.gt(device.full([], 2 ** 24)))).toEqual([0, 1, 0]);
    expect(valuesOf(whole.abs())[2]).toBe(2 ** 31 - 1);
    expect(await whole.gt(0).mean().item()).toBe(2 / 3);
  });

  test('rand is one stream, cut to the bits of each type', async () => {
    const exact = valuesOf(device.rand([5001], { seed: 7, dtype: 'float64' }));
    for (const [dtype, bits] of [
      ['float32', 24],
      ['float16', 11],
    ] as const) {
      const cut = exact.map((value) => Math.floor(value * 2 ** bits) / 2 ** bits);
      expectClose(device.rand([3, 1667], { seed: 7, dtype }), { shape: [3, 1667], values: cut });
    }
    const x = device.rand([100_000], { seed: 1 });
    expect(await x.mean().item()).toBeCloseTo(1 / 2, 2);
    expect(await x.pow(2).mean().item()).toBeCloseTo(1 / 3, 2);
    const size = device.randn([100_000], { seed: 1 }).abs();
    expect(await x.sub(0.5).mul(size).mean().item()).toBeCloseTo(0, 2);
    expect(valuesOf(device.rand([4]))).not.toEqual(valuesOf(device.rand([4])));
  });

  test('arange rounds each element once, and full its value', () => {
    expect(valuesOf(device.arange(3))).toEqual([0, 1, 2]);
    const even = device.arange(5, { step: 2, dtype: 'int32' });
    expect([even.dtype, valuesOf(even)]).toEqual(['int32', [0, 2, 4]]);
    const far = device.arange(-(2 ** 24) - 1, 2 ** 24, { step: 2 ** 23 + 1 });
    expect(valuesOf(far)).toEqual([-(2 ** 24), -(2 ** 23), 1, 2 ** 23 + 2]);
    const out = device.zeros([2], { dtype: 'float16' });
    expect(valuesOf(device.full([2], 1 + 2 ** -11 + 2 ** -40, { out }))[1]).toBe(1 + 2 ** -10);
  });

  test('what does not fit is refused at once', () => {
    const [dtype, whole] = ['int32', device.ones([2], { dtype: 'int32' })] as const;
    expectRefusal(() => whole.pow(2), 'ERR_DTYPE', /float/);
    expectRefusal(() => whole.tanh(), 'ERR_DTYPE', /float/);
    expectRefusal(() => whole.eq('1' as never), 'ERR_OPTION', /other/);
    expectRefusal(() => whole.eq(1, { out: device.zeros([2]) }), 'ERR_DTYPE', /out.*int32/);
    expectRefusal(() => device.full([2], '1' as never), 'ERR_OPTION', /value/);
    expectRefusal(() => device.full([2], 0.5, { dtype }), 'ERR_DTYPE', /value.*int32/);
    expectRefusal(() => device.arange(0, Infinity), 'ERR_OPTION', /end.*finite/);
    expectRefusal(() => device.arange(0, 1, { step: 0 }), 'ERR_OPTION', /step/);
    expectRefusal(() => device.arange(0, 1e300), 'ERR_SHAPE', /result/);
    expectRefusal(() => device.arange(0, 2, { step: 0.5, dtype }), 'ERR_DTYPE', /second.*int32/);
    expectRefusal(() => device.arange(0, 2 ** 32, { dtype }), 'ERR_DTYPE', /last.*int32/);
    expectRefusal(() => device.rand([2], { dtype }), 'ERR_DTYPE', /float/);
  });
});
