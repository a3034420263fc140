// Maps and reductions on the sizes and alignments at which a back end changes how it moves data.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device } from '../../lib/index.js';
import { element, expectClose, putShifted, sample, tabulate } from '../support/arrays.js';
import { valuesOf, type Plain } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';

const FLOATS = ['float16', 'float32', 'float64'] as const;

/** The sum, largest term, its index and logSumExp along the middle of three axes. */
function foldsOf({ shape: [slabs, length, width], values }: Plain): Plain[] {
  const results = [0, 1, 2, 3].map(() => ({ shape: [slabs, width], values: [] as number[] }));
  for (let output = 0; output < slabs * width; output++) {
    const start = Math.floor(output / width) * length * width + (output % width);
    let [sum, largest, index, exponentials, lost] = [0, -Infinity, 0, 0, 0];
    for (let k = 0; k < length; k++) {
      const term = values[start + k * width];
      sum += term;
      if (term > largest) [largest, index] = [term, k];
      const addend = Math.exp(term) - lost;
      lost = exponentials + addend - exponentials - addend;
      exponentials += addend;
    }
    [sum, largest, index, Math.log(exponentials)].forEach((x, at) => results[at].values.push(x));
  }
  return results;
}

describeDevices('layouts', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  test.each([1, 3, 8, 48, 1001])('broadcasts against rows of %i', async (width) => {
    const shape = [3, Math.ceil(1100 / width), width];
    const a = sample(shape);
    for (const of of [shape, [width], [shape[1], 1], [3, 1, width], [3, 1, 1]]) {
      const b = sample(of, 2);
      const differences = tabulate(shape, (at, index) => a.values[index] - element(b, at));
      for (const dtype of FLOATS) {
        for (const shifts of [
          [0, 0],
          [1, 0],
          [3, 3],
        ]) {
          const x = await putShifted(device, a, dtype, shifts[0]);
          const y = await putShifted(device, b, dtype, shifts[1]);
          expectClose(x.sub(y), differences);
          expectClose(x.where(y, 0).sub(x).mul(-1), differences);
          expectClose(x.sub(y, { out: x }), differences);
        }
      }
    }
  });

  test.each(FLOATS)('a %s result off alignment leaves its neighbours alone', (dtype) => {
    const stream = device.randn([4200], { seed: 5, dtype });
    const values = valuesOf(stream);
    for (const [start, count] of [
      [0, 1],
      [1, 2],
      [7, 2048],
      [3, 4099],
    ]) {
      const all = device.zeros([start + count + 9], { dtype });
      const out = all.slice(start, start + count);
      const expected = (factor: number): Plain =>
        tabulate(all.shape, ([i]) =>
          i >= start && i < start + count ? factor * values[i - start] : 0,
        );
      device.randn([count], { seed: 5, out });
      expectClose(all, expected(1));
      stream.slice(0, count).mul(2, { out });
      expectClose(all, expected(2));
    }
  });

  test.each([
    [500, 24, 8],
    [700, 3, 5],
    [9, 32, 32],
    [2, 100, 101],
    [1, 3, 7001],
    [1, 7001, 3],
    [1, 128, 129],
    [1, 129, 128],
    [2, 131, 200],
    [1, 333, 257],
  ])('transpose of %i matrices of %i × %i', async (batch, rows, columns) => {
    const a = tabulate([batch, rows, columns], (_, index) => index % 2039);
    const expected = tabulate(
      [batch, columns, rows],
      ([member, j, i]) => a.values[(member * rows + i) * columns + j],
    );
    for (const dtype of [...FLOATS, 'int32'] as const) {
      for (const shift of [0, 1]) {
        const out = await putShifted(device, expected, dtype, 3 * shift);
        out.mul(0, { out });
        expectClose((await putShifted(device, a, dtype, shift)).transpose({ out }), expected);
      }
    }
  });

  test.each([
    // Rows: many to a thread, padded, several lanes or warps to each, and around a tile of each type.
    [4000, 3, 1],
    [300, 48, 1],
    [41, 500, 1],
    [5, 2560, 1],
    [3, 2561, 1],
    [3, 5120, 1],
    [2, 5121, 1],
    [2, 10_240, 1],
    [2, 10_241, 1],
    [1, 70_001, 1],
    // Narrow columns, in whole slabs and in parts of one.
    [900, 1, 7],
    [400, 4, 4],
    [30, 20, 31],
    [3, 50, 70],
    [1, 20_001, 3],
    [2, 900, 48],
    [1, 300, 128],
    // Wide ones, short and long.
    [1, 3, 9001],
    [2, 19, 700],
    [2, 170, 129],
    [1, 260, 300],
  ])('reductions of %i × %i × %i along the middle', async (...shape) => {
    const a = sample(shape);
    const [sums, maxima, places, logs] = foldsOf(a);
    for (const dtype of FLOATS) {
      const results = [];
      for (const shift of [0, 1]) {
        const x = await putShifted(device, a, dtype, shift);
        expectClose(x.sum(1), sums, dtype === 'float64' ? 0 : 0.5);
        expectClose(x.max(1), maxima);
        expectClose(x.argmax(1), places);
        expectClose(x.logSumExp(1), logs, 2, 1);
        results.push(valuesOf(x.logSumExp(1)));
      }
      expect(results[1]).toEqual(results[0]);
    }
    const scaled = ({ shape, values }: Plain): Plain => ({
      shape,
      values: values.map((value) => value * 64),
    });
    const whole = await putShifted(device, scaled(a), 'int32', 1);
    expectClose(whole.sum(1), scaled(sums));
    expectClose(whole.max(1), scaled(maxima));
    expectClose(whole.argmax(1), places);
  });
});

describeDevices('addDiagonal of a large batch of small matrices', (id) => {
  test.each(['float32', 'float64'] as const)(
    'has the bits of the sum in place, in %s',
    async (dtype) => {
      const device = await openDevice(id);
      // Half of the elements are -0, which adding +0 would change.
      using x = device.scope(() =>
        device.randn([20_000, 7, 9], { dtype, seed: 1 }).maximum(0).mul(-1),
      );
      using apart = x.addDiagonal(0.1);
      const [got, expected] = [await apart.read(), await x.addDiagonal(0.1, { out: x }).read()];
      expect(got.data.findIndex((value, at) => !Object.is(value, expected.data[at]))).toBe(-1);
    },
  );
});
