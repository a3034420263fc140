// squaredDistances on sets large enough for each way of tiling them.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device, type Tensor } from '../../lib/index.js';
import { EPSILON, put, tabulate, valuesOf } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';

type Float = 'float16' | 'float32' | 'float64';

/** Holds some rows of each member, the first and last among them, to the documented bound. */
function expectDistances(result: Tensor, x: Tensor, y: Tensor): void {
  const [[batch, n, d], m] = [x.shape, y.shape[1]];
  expect(result.shape).toEqual([batch, n, m]);
  const [a, b] = [valuesOf(x), valuesOf(y)];
  const bound =
    result.dtype === 'float16' ? EPSILON.float16 : (66 + d / 256) * EPSILON[result.dtype];
  const rows = result.reshape([batch * n, m]);
  const samples = Math.min(batch * n, 13);
  let worst = 0;
  for (let at = 0; at < samples; at++) {
    const row = Math.round((at * (batch * n - 1)) / Math.max(samples - 1, 1));
    const first = (Math.floor(row / n) % y.shape[0]) * m;
    valuesOf(rows.slice(row, row + 1)).forEach((value, j) => {
      let sum = 0;
      for (let k = 0; k < d; k++) sum += (a[row * d + k] - b[(first + j) * d + k]) ** 2;
      // float16 has only absolute precision near zero.
      const floor = result.dtype === 'float16' ? 2 ** -14 : 0;
      if (value !== sum) worst = Math.max(worst, Math.abs(value - sum) / (sum + floor));
    });
  }
  expect(worst).toBeLessThanOrEqual(bound);
}

describeDevices('squaredDistances', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  /** A GPU takes its largest tiles only for work that fills it. */
  const forGpu = (...cases: number[][]): number[][] => (id === 'cuda' ? cases : []);

  /** One element past an aligned address. */
  function points(shape: number[], dtype: Float, seed: number): Tensor {
    const count = shape.reduce((a, b) => a * b);
    return device
      .randn([count + 1], { dtype, seed })
      .slice(1)
      .reshape(shape);
  }

  test.each([
    ...forGpu([1, 1403, 1401, 131], [264, 63, 61, 40]),
    [1, 701, 650, 17],
    [1, 700, 704, 1],
    [1, 301, 300, 128],
    [1, 300, 301, 257],
    [130, 61, 29, 16],
    [1, 9001, 7, 9],
    [1, 7, 16_001, 33],
    [1, 61, 50, 9001],
    [300, 3, 2, 5],
    [1, 301, 1, 70],
    [1, 3, 2, 20_011],
  ])('of %i × %i and %i points in %i dimensions', (batch, n, m, d) => {
    const types: Float[][] = [
      ['float32', 'float32'],
      ['float64', 'float64'],
      ['float16', 'float16'],
      ['float16', 'float64'],
      ['float64', 'float32'],
    ];
    types.forEach(([left, right], at) =>
      device.scope(() => {
        const x = points([batch, n, d], left, 1);
        const y = points([at % 2 ? 1 : batch, m, d], right, 2);
        expectDistances(x.squaredDistances(y), x, y);
      }),
    );
  });

  test.each([...forGpu([22, 383, 130], [1, 1921, 130]), [1, 950, 20], [130, 61, 3], [1, 97, 4001]])(
    'within %i × %i points in %i dimensions has the bits of two copies',
    (batch, n, d) => {
      for (const dtype of ['float32', 'float64'] as const) {
        device.scope(() => {
          const x = points([batch, n, d], dtype, 3);
          const own = x.squaredDistances();
          expectDistances(own, x, x);
          expect(valuesOf(own.diagonal().max())).toEqual([0]);
          const bytes = bytesOf(own.readSync());
          expect(bytes.equals(bytesOf(own.transpose().readSync()))).toBe(true);
          expect(bytes.equals(bytesOf(x.squaredDistances(x.astype(dtype)).readSync()))).toBe(true);
        });
      }
    },
  );

  test('keeps a NaN or an infinity to its own point, and is exact far from the origin', async () => {
    const [n, d] = [500, 19];
    const special: Record<number, number> = { 70: NaN, 499: Infinity };
    const a = tabulate([n, d], ([i, k]) => (k === d - 1 ? (special[i] ?? 1e7 + i) : -1e7));
    const last = (i: number): number => a.values[i * d + d - 1];
    const expected = tabulate([n, n], ([i, j]) => (last(i) - last(j)) ** 2).values;
    for (const dtype of ['float32', 'float64'] as const) {
      const values = valuesOf((await put(device, a, dtype)).squaredDistances());
      expect(values.findIndex((value, at) => !Object.is(value, expected[at]))).toBe(-1);
    }
  });
});
