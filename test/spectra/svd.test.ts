// svd and svdvals on every route: LAPACK's families and ratios, and faults of other libraries.
import { expect, it } from 'vitest';

import { svd, svdvals } from '../../lib/index.js';
import { SVD_PLANNER } from '../../lib/plan/spectra.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { generalMatrices } from '../support/general-families.js';
import { EPSILON } from '../support/general-judges.js';
import { casesOf, eachCase, type Sides, square, tall, wide } from './cases.js';
import { expectRatios, svdRatios, valueRatios } from './judges.js';
import { expectIsolated, expectScaleFree } from './promises.js';

const SHAPES: Sides[] = [
  ...[1, 2, 3, 4, 6, 8, 9, 16, 17, 31, 32, 33, 64, 65, 100, 131, 270].map(square),
  ...[1, 2, 3, 8, 15, 33, 70].map(tall),
  ...[1, 2, 3, 7, 20, 50, 141].map(wide),
  [300, 24],
  [5, 200],
  [40, 170],
  [9001, 7],
];

const FULL_SHAPES: Sides[] = [
  [1, 3],
  [3, 1],
  [3, 2],
  [4, 7],
  [9, 9],
  [20, 9],
  [13, 33],
  [50, 41],
  [35, 90],
  [130, 6],
];

const FEW_SHAPES: Sides[] = [square(1), square(3), tall(5), wide(14), tall(33), square(70)];

describeDevices('svd', (device) => {
  const cases = (vectors: boolean, shapes = SHAPES, aspects = [square, tall, wide], full = false) =>
    casesOf(device, SVD_PLANNER, { vectors, full }, shapes, aspects);

  eachCase(cases(true), 'families', async ({ families, shape, dtype, route, m, n }) => {
    const a = generalMatrices(families, shape, dtype, m + n);
    const found = await svd(a, { device, route });
    expectRatios(a, (member) => svdRatios(a, found, member), families);
  });

  eachCase(cases(true, FULL_SHAPES, [], true), 'full', async (own) => {
    const { families, shape, dtype, route, m, n } = own;
    const a = generalMatrices(families, shape, dtype, m);
    const found = await svd(a, { device, route, full: true });
    expect([found.u.shape.slice(1), found.vt.shape.slice(1)]).toEqual([square(m), square(n)]);
    expectRatios(a, (member) => svdRatios(a, found, member), families);
  });

  eachCase(cases(false), 'values alone', async ({ families, shape, dtype, route, m, n }) => {
    const a = generalMatrices(families, shape, dtype, m + n);
    const [s, proven] = [await svdvals(a, { device, route }), await svd(a, { device })];
    expectRatios(a, (member) => valueRatios(a, s, proven.s, member), families);
  });

  for (const full of [false, true]) {
    eachCase(cases(true, FEW_SHAPES, [], full), `NaN and Inf, full ${full}`, (own) =>
      expectIsolated(generalMatrices('normal', [5, own.m, own.n], own.dtype), (a) =>
        svd(a, { device, route: own.route, full }),
      ),
    );
  }

  eachCase(cases(false, FEW_SHAPES, []), 'NaN and Inf, values alone', ({ m, n, dtype, route }) =>
    expectIsolated(generalMatrices('ones', [5, m, n], dtype), async (a) => ({
      s: await svdvals(a, { device, route }),
    })),
  );

  eachCase(cases(true, FEW_SHAPES, []), 'the ends of the range', ({ m, n, dtype, route }) =>
    expectScaleFree(generalMatrices('normal', [2, m, n], dtype), async (a) => {
      return (await svd(a, { device, route })).s;
    }),
  );

  it.each(floatTypes)('has orthonormal vectors for tiny singular matrices: %s', async (dtype) => {
    const a = generalMatrices('zero', [2, 2, 2], dtype);
    a.data.set([1, 2, 2, 4]);
    const found = await svd(a, { device });
    expectRatios(a, (member) => svdRatios(a, found, member));
    const errors = [5, 0, 0, 0].map((value, at) => Math.abs(found.s.data[at] - value));
    expect(Math.max(...errors)).toBeLessThanOrEqual(16 * EPSILON[dtype]);
    expect(Array.from(found.s.data.slice(2))).toEqual([0, 0]);
  });

  it('gives a tiny matrix without elements the identity as its full basis', async () => {
    const of = (shape: number[]) =>
      svd({ data: new Float64Array(), shape }, { device, full: true });
    const identities = Float64Array.of(1, 0, 0, 1, 1, 0, 0, 1);
    expect((await of([2, 2, 0])).u).toMatchObject({ data: identities, shape: [2, 2, 2] });
    expect((await of([2, 0, 2])).vt).toMatchObject({ data: identities, shape: [2, 2, 2] });
  });
});
