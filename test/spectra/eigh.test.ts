// eigh and eigvalsh on every route: LAPACK's families and ratios, and faults of other libraries.
import { expect, it } from 'vitest';

import { eigh, eigvalsh, type HostArray } from '../../lib/index.js';
import { EIGH_PLANNER } from '../../lib/plan/spectra.js';
import { expectSameBits } from '../support/batches.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { symmetricMatrices } from '../support/general-families.js';
import { EPSILON } from '../support/general-judges.js';
import { casesOf, eachCase, square } from './cases.js';
import { eighRatios, expectRatios, valueRatios } from './judges.js';
import { expectIsolated, expectScaleFree } from './promises.js';

const ORDERS = [1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 17, 24, 31, 32, 33, 50, 64, 65, 97, 129, 190, 301];
const FEW_ORDERS = [1, 3, 8, 19, 40, 70].map(square);

/** NaN in the triangle that is not to be read. */
function oneTriangle({ data, shape }: HostArray<Float32Array | Float64Array>, upper: boolean) {
  const n = shape[shape.length - 1];
  const spoilt = data.slice();
  for (let at = 0; at < data.length; at++) {
    const [i, j] = [Math.floor(at / n) % n, at % n];
    if (upper ? j < i : j > i) spoilt[at] = NaN;
  }
  return { data: spoilt, shape };
}

describeDevices('eigh', (device) => {
  const cases = (vectors: boolean, shapes = ORDERS.map(square), aspects = [square]) =>
    casesOf(device, EIGH_PLANNER, { vectors }, shapes, aspects);

  eachCase(cases(true), 'families', async ({ families, shape, dtype, route, n }) => {
    const [a, upper] = [symmetricMatrices(families, shape, dtype, n), n % 2 === 0];
    const found = await eigh(oneTriangle(a, upper), { device, route, upper });
    expectRatios(a, (member) => eighRatios(a, found, member), families);
  });

  eachCase(cases(false), 'values alone', async ({ families, shape, dtype, route, n }) => {
    const [a, upper] = [symmetricMatrices(families, shape, dtype, n), n % 2 === 1];
    const values = await eigvalsh(oneTriangle(a, upper), { device, route, upper });
    const proven = await eigh(a, { device });
    expectRatios(a, (member) => valueRatios(a, values, proven.values, member), families);
  });

  eachCase(cases(true, FEW_ORDERS, []), 'NaN and Inf', ({ n, dtype, route }) =>
    expectIsolated(symmetricMatrices('normal', [5, n, n], dtype), (a) =>
      eigh(a, { device, route }),
    ),
  );

  eachCase(cases(false, FEW_ORDERS, []), 'NaN and Inf, values alone', ({ n, dtype, route }) =>
    expectIsolated(symmetricMatrices('normal', [5, n, n], dtype), async (a) => ({
      values: await eigvalsh(a, { device, route }),
    })),
  );

  eachCase(cases(true, FEW_ORDERS, []), 'the ends of the range', ({ n, dtype, route }) =>
    expectScaleFree(symmetricMatrices('normal', [2, n, n], dtype), async (a) => {
      return (await eigh(a, { device, route })).values;
    }),
  );

  eachCase(cases(true, FEW_ORDERS, []), 'v vᵀ + εI', async ({ n, dtype, route }) => {
    const a = symmetricMatrices('zero', [1, n, n], dtype);
    a.data.forEach((_, at) => {
      const [i, j] = [Math.floor(at / n), at % n];
      a.data[at] = Math.cos(i) * Math.cos(j) + (i === j ? 1e-3 : 0);
    });
    const found = await eigh(a, { device, route });
    expectRatios(a, (member) => eighRatios(a, found, member));
    for (const value of found.values.data.slice(0, -1)) {
      expect(Math.abs(value - 1e-3)).toBeLessThan(4 * n * EPSILON[dtype]);
    }
  });

  it.each(floatTypes)('gives each of two tiny 3 × 3 the values it has alone: %s', async (dtype) => {
    const a = symmetricMatrices('normal', [2, 3, 3], dtype);
    const both = await eigh(a, { device });
    expectRatios(a, (member) => eighRatios(a, both, member));
    const second = await eigh({ data: a.data.slice(9), shape: [3, 3] }, { device });
    expect(second.values.data).toEqual(both.values.data.slice(3));
  });

  it('has the same bits after other calls, on a long batch of 40 × 40', async () => {
    const a = symmetricMatrices('normal', [device === 'cpu' ? 64 : 512, 40, 40], 'float32');
    const first = await eigh(a, { device });
    await eigh(symmetricMatrices(['large', 'glued'], [90, 47, 47], 'float32'), { device });
    const again = await eigh(a, { device });
    expectSameBits(again.values, first.values);
    expectSameBits(again.vectors, first.vectors);
  });

  it('solves every member of a long batch of 4 × 4', async () => {
    const [kinds, batch] = [1009, device === 'cpu' ? 200_000 : 3_000_000];
    const few = symmetricMatrices('normal', [kinds, 4, 4], 'float32');
    const data = new Float32Array(batch * 16);
    for (let at = 0; at < data.length; at += few.data.length) {
      data.set(few.data.subarray(0, data.length - at), at);
    }
    const found = await eigh({ data, shape: [batch, 4, 4] }, { device });
    expectRatios(few, (member) => eighRatios(few, found, member));
    for (const [all, each] of [
      [found.values.data, 4],
      [found.vectors.data, 16],
    ] as const) {
      const bytes = Buffer.from(all.buffer, all.byteOffset, all.byteLength);
      const period = kinds * each * 4;
      expect(bytes.subarray(period).equals(bytes.subarray(0, -period))).toBe(true);
    }
  });
});
