// lstsq and pinv on every route: LAPACK's families, NIST's regressions, ranks and the ridge.
import { expect, it } from 'vitest';

import { type HostArray, lstsq, pinv, svd } from '../../lib/index.js';
import { LSTSQ_PLANNER, PINV_PLANNER } from '../../lib/plan/spectra.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { type Family, generalMatrices } from '../support/general-families.js';
import { EPSILON, matrixAt, matrixOf, vectorAt } from '../support/general-judges.js';
import type { Floats } from '../support/row.js';
import { type Case, casesOf, eachCase, type Sides, square, tall, wide } from './cases.js';
import { expectRatios, forwardRatio, gradientRatio, ranksOf, svdRatios } from './judges.js';
import { REGRESSIONS } from './nist.js';
import { expectIsolated } from './promises.js';

const SHAPES: Sides[] = [
  ...[1, 2, 3, 8, 17, 33, 65].map(square),
  ...[1, 3, 8, 16, 32, 47, 130].map(tall),
  ...[1, 3, 9, 40].map(wide),
  [300, 24],
  [6, 150],
  [9001, 5],
];

const FEW_SHAPES: Sides[] = [square(3), tall(5), wide(7), tall(24), wide(40)];

interface Found {
  solution: HostArray;
  /** pinv has none, and must be right for one of those that rounding allows. */
  rank?: HostArray;
}

/** Judges against an SVD in float64, once that has passed its own ratios. Without `b`, of I. */
async function expectFits(
  { a, b, families }: { a: Floats; b?: Floats; families: readonly Family[] },
  { solution, rank }: Found,
  { dtype, m, n }: Case,
  { rcond, ridge }: { rcond?: number; ridge?: number } = {},
): Promise<void> {
  const exact = { data: Float64Array.from(a.data), shape: a.shape };
  const proven = await svd(exact, { device: 'cpu' });
  expectRatios(exact, (member) => svdRatios(exact, proven, member), families);
  const order = Math.max(m, n);
  const ratiosOf = (member: number) => {
    const sides = b ? matrixAt(b, member) : matrixOf(m, m, (i, j) => (i === j ? 1 : 0));
    const fit = { a: matrixAt(a, member), b: sides, x: matrixAt(solution, member), dtype, ridge };
    const s = vectorAt(proven.s, member);
    const parts = { u: matrixAt(proven.u, member), s, vt: matrixAt(proven.vt, member) };
    const [least, most] = ranksOf(s, rcond ?? order * EPSILON[dtype], order, dtype);
    const ranks = rank ? [rank.data[member]] : [...new Set([least, most])];
    return {
      [`rank ${ranks[0]}, not ${least} to ${most}`]: ranks[0] >= least && ranks[0] <= most ? 0 : 99,
      distance: Math.min(...ranks.map((kept) => forwardRatio(fit, parts, kept))),
      gradient: rcond === undefined ? gradientRatio(fit) : 0,
    };
  };
  expectRatios(a, ratiosOf, families);
}

describeDevices('lstsq', (device) => {
  const cases = (k: number, shapes = FEW_SHAPES, ridged = false, aspects = [square].slice(1)) =>
    casesOf(device, LSTSQ_PLANNER, { k, ridged }, shapes, aspects);

  async function expectSolved(own: Case, k: number, options = {}, families = own.families) {
    const { dtype, route, m, n } = own;
    const a = generalMatrices(families, [families.length, m, n], dtype, m + n);
    const b = generalMatrices('normal', [families.length, m, k], dtype);
    const found = await lstsq(a, b, { device, route, ...options });
    await expectFits({ a, b, families }, found, own, options);
  }

  eachCase(cases(2, SHAPES, false, [square, tall, wide]), 'families', (own) =>
    expectSolved(own, 2),
  );
  eachCase(cases(1), 'one column', (own) => expectSolved(own, 1));
  eachCase(cases(37), 'many columns', (own) => expectSolved(own, 37));
  eachCase(cases(1), 'rcond', async (own) => {
    await expectSolved(own, 1, { rcond: 3e-3 });
    await expectSolved(own, 1, { rcond: 0.7 }, ['repeated', 'normal']);
    await expectSolved(own, 1, { rcond: 1.5 }, ['identity', 'normal']);
  });
  eachCase(cases(3, FEW_SHAPES, true), 'ridge', async (own) => {
    const families = own.families.filter((family) => family !== 'small');
    for (const ridge of [1e-4, 3]) await expectSolved(own, 3, { ridge }, families);
    // In float32 this ridge is out of range.
    const ridge = own.dtype === 'float32' ? 1e60 : 1e300;
    await expectSolved(own, 3, { ridge }, ['large']);
  });

  eachCase(cases(2), 'NaN and Inf in a', ({ m, n, dtype, route }) => {
    const b = generalMatrices('normal', [5, m, 2], dtype);
    const a = generalMatrices(['normal', 'normal', 'deficient'], [5, m, n], dtype);
    return expectIsolated(a, (own) => lstsq(own, b, { device, route }));
  });

  eachCase(cases(4), 'each column of b by itself', async ({ m, n, dtype, route }) => {
    const a = generalMatrices(['normal', 'deficient'], [2, m, n], dtype);
    const b = generalMatrices('normal', [2, m, 4], dtype);
    const plain = await lstsq(a, b, { device, route });
    const huge = dtype === 'float32' ? 2 ** 100 : 2 ** 1000;
    const factors = [1, huge, 1 / huge, NaN];
    const data = b.data.map((value, at) => value * (factors[at % 4] || 1));
    [data[3], data[data.length - 1]] = [Infinity, NaN];
    const found = await lstsq(a, { data, shape: b.shape }, { device, route });
    expect(found.rank).toEqual(plain.rank);
    const largest = Math.max(...plain.solution.data.map(Math.abs));
    const wrong = found.solution.data.findIndex((value, at) => {
      const error = Math.abs(value / factors[at % 4] - plain.solution.data[at]);
      return at % 4 === 3 ? !Number.isNaN(value) : !(error <= 100 * EPSILON[dtype] * largest);
    });
    expect(wrong).toBe(-1);
  });

  eachCase(cases(2), 'broadcasting', async (own) => {
    const { m, n, dtype, route } = own;
    const pair: Family[] = ['normal', 'deficient'];
    const [a, b] = [
      generalMatrices(pair, [2, m, n], dtype),
      generalMatrices('normal', [3, 1, m, 2], dtype),
    ];
    const { solution, rank } = await lstsq(a, b, { device, route });
    expect([solution.shape, rank.shape]).toEqual([[3, 2, n, 2], [2]]);
    const spread = ({ data, shape }: HostArray, each: number, from: (at: number) => number) => ({
      data: Float64Array.from({ length: 6 * each }, (_, at) => {
        return data[from(Math.floor(at / each)) * each + (at % each)];
      }),
      shape: [6, ...shape.slice(-2)],
    });
    const all = { a: spread(a, m * n, (at) => at % 2), b: spread(b, 2 * m, (at) => at >> 1) };
    await expectFits(
      { ...all, families: pair },
      { solution, rank: spread(rank, 1, (at) => at % 2) },
      own,
    );
  });

  eachCase(cases(0), 'ranks alone', async ({ m, n, dtype, route }) => {
    const a = generalMatrices(['repeated', 'zero', 'identity'], [3, m, n], dtype);
    const b = generalMatrices('zero', [m, 0], dtype);
    const { rank } = await lstsq(a, b, { device, route });
    expect(Array.from(rank.data)).toEqual([Math.min(m, n), 0, Math.min(m, n)]);
  });

  for (const { name, a, b, certified, gelsdDigits } of REGRESSIONS) {
    const wideOnly = cases(1, [[a.length, a[0].length]]).filter(({ dtype }) => dtype === 'float64');
    eachCase(wideOnly, `${name}, within a digit of gelsd`, async ({ route }) => {
      const { solution, rank } = await lstsq(a, b, { device, route });
      const errors = certified.map((value, at) => Math.abs(solution.data[at] / value - 1));
      expect(rank.data[0]).toBe(certified.length);
      expect(-Math.log10(Math.max(...errors))).toBeGreaterThanOrEqual(gelsdDigits - 1);
    });
  }

  it.each(floatTypes)('gives a tiny singular system its least solution: %s', async (dtype) => {
    const a = generalMatrices('zero', [3, 3], dtype);
    a.data.set([1, 2, 3, 4, 5, 6, 7, 8, 9]);
    const { solution, rank } = await lstsq(a, a, { device });
    expect(rank.data[0]).toBe(2);
    [5, 2, -1, 2, 2, 2, -1, 2, 5].forEach((sixths, at) => {
      expect(Math.abs(solution.data[at] - sixths / 6)).toBeLessThan(100 * EPSILON[dtype]);
    });
  });

  // This matrix has no small diagonal element, so R's diagonal alone would call it regular.
  eachCase(cases(1, [square(12), square(60)]), 'a rank that R hides', async (own) => {
    const { n, dtype, route } = own;
    const a = generalMatrices('zero', [1, n, n], dtype);
    a.data.set(matrixOf(n, n, (i, j) => (i === j ? 1 : i < j ? -1 : 0)).data);
    const b = generalMatrices('normal', [1, n, 1], dtype);
    const found = await lstsq(a, b, { device, route, rcond: 1e-3 });
    expect(found.rank.data[0]).toBe(n - 1);
    await expectFits({ a, b, families: ['triangular'] }, found, own, { rcond: 1e-3 });
  });

  const pinvShapes = SHAPES.filter(([m]) => m < 200);
  eachCase(casesOf(device, PINV_PLANNER, {}, pinvShapes, [square, tall]), 'pinv', async (own) => {
    const { families, shape, dtype, route, m } = own;
    const a = generalMatrices(families, shape, dtype, m);
    const options = m % 3 === 0 ? { rcond: 3e-3 } : {};
    const solution = await pinv(a, { device, route, ...options });
    await expectFits({ a, families }, { solution }, own, options);
  });

  eachCase(casesOf(device, PINV_PLANNER, {}, FEW_SHAPES), 'pinv of NaN and Inf', (own) =>
    expectIsolated(generalMatrices('normal', [5, own.m, own.n], own.dtype), async (a) => ({
      inverse: await pinv(a, { device, route: own.route }),
    })),
  );
});
