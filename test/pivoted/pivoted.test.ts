// choleskyPivoted on every route: accuracy, rank, scale, flawed members and options.
import { describe, expect, test } from 'vitest';

import { choleskyPivoted, toArray, type PivotedRoute } from '../../lib/index.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { FAMILIES } from '../support/general-families.js';
import { matrixAt, matrixOf, vectorAt } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import type { Floats } from '../support/row.js';
import { failure } from '../support/samples.js';
import { poisoned } from '../support/solve-oracle.js';
import { faultOf, semidefinite } from './judge.js';

const ORDERS: Record<string, [PivotedRoute, orders: number[]][]> = {
  cpu: [
    ['interleaved', [1, 2, 5, 12, 16]],
    ['panel', [1, 3, 13, 37, 70]],
  ],
  cuda: [
    ['warp', [1, 3, 4, 5, 8, 9, 16, 17, 32]],
    ['block', [1, 7, 33, 70]],
    ['grid', [1, 7, 33, 70]],
  ],
};

function matrices(dtype: FloatType, n: number, ...members: ArrayLike<number>[]): Floats {
  const values = members.flatMap((member) => Array.from(member));
  const data = dtype === 'float32' ? Float32Array.from(values) : Float64Array.from(values);
  return { data, shape: [members.length, n, n] };
}

/** A Gaussian kernel of uneven points on a line, whose spectrum falls quickly. */
function kernel(n: number, scale = 1): Float64Array {
  const point = (i: number): number => 1.5 * Math.sqrt(i / n);
  return matrixOf(n, n, (i, j) => scale * Math.exp(-((point(i) - point(j)) ** 2))).data;
}

describeDevices('choleskyPivoted', (device) => {
  describe.each(ORDERS[device])("on route '%s'", (route, orders) => {
    const factor = (a: Floats, options = {}) => choleskyPivoted(a, { device, route, ...options });
    const n = Math.min(orders[orders.length - 1], 40);

    describe.each(floatTypes)('in %s', (dtype) => {
      test.each(orders)('factors a batch of every family, of order %i', async (order) => {
        for (const rank of [order, Math.ceil(order / 3)]) {
          const a = semidefinite(FAMILIES, [FAMILIES.length], [order, rank], dtype, order);
          expect(faultOf(a, await factor(a))).toBeUndefined();
        }
      });

      test('finds the rank, and takes the first of equal pivots', async () => {
        const a = matrices(dtype, 2, [1, 0, 0, 0], [0, 0, 0, 4], [9, 9, 9, 9], [0, 0, 0, 0]);
        const result = await factor(a);
        expect([...result.rank.data]).toEqual([1, 1, 1, 0]);
        expect([...result.permutation.data]).toEqual([0, 1, 1, 0, 0, 1, 0, 1]);
        expect([...result.factor.data]).toEqual([1, 0, 0, 0, 0, 0, 2, 0, 3, 0, 3, 0, 0, 0, 0, 0]);
        const planted = await factor(semidefinite('repeated', [5], [n, 6], dtype));
        expect([...planted.rank.data]).toEqual([6, 6, 6, 6, 6]);
      });

      test('gives a kernel the same rank at any scale', async () => {
        const far = dtype === 'float32' ? 1e30 : 1e300;
        const a = matrices(dtype, n, ...[1, 1e-12, 1 / far, far].map((scale) => kernel(n, scale)));
        const result = await factor(a, { tolerance: 1e-4 });
        expect(faultOf(a, result, 1e-4)).toBeUndefined();
        const [plain, ...others] = result.rank.data;
        expect(plain).toBeLessThan(9);
        expect(others).toEqual([plain, plain, plain]);
      });

      test.each([0, 1, 5, n + 3])('stops at a maxRank of %i', async (maxRank) => {
        const a = semidefinite('normal', [3], [n, 2 * n], dtype);
        const result = await factor(a, { maxRank });
        expect(result.factor.shape).toEqual([3, n, maxRank]);
        expect([...result.rank.data]).toEqual(new Array(3).fill(Math.min(maxRank, n)));
        expect(faultOf(a, result)).toBeUndefined();
      });

      test('takes its values from one triangle', async () => {
        const a = semidefinite('normal', [2], [n, 9], dtype);
        const expected = bytesOf((await factor(a)).factor);
        for (const upper of [false, true]) {
          const result = await factor(poisoned(a, upper), { upper, checkFinite: false });
          expect(bytesOf(result.factor).equals(expected)).toBe(true);
        }
      });

      test('marks a member with NaN or Inf anywhere, and changes no other', async () => {
        const a = semidefinite('normal', [9], [n, 3], dtype);
        const clean = await factor(a);
        const flaws = { 1: [0, NaN], 3: [n * n - 2, Infinity], 4: [1, NaN], 8: [0, -Infinity] };
        for (const [member, [at, value]] of Object.entries(flaws)) {
          a.data[Number(member) * n * n + at] = value;
        }
        const result = await factor(a);
        for (let member = 0; member < 9; member++) {
          const [own, expected] = [result, clean].map((one) => matrixAt(one.factor, member).data);
          expect(own).toEqual(member in flaws ? expected.fill(NaN) : expected);
          expect(result.rank.data[member]).toBe(member in flaws ? -1 : clean.rank.data[member]);
        }
        expect([...vectorAt(result.permutation, 3)]).toEqual([...new Array(n).keys()]);
      });

      test('without checkFinite still finds NaN in what it uses', async () => {
        const a = matrices(dtype, 2, [2, 1, NaN, 1], [2, 1, 1, NaN], [2, 1, 1, 1]);
        expect([...(await factor(a, { checkFinite: false })).rank.data]).toEqual([-1, -1, 2]);
      });

      test('never takes a pivot that is not positive', async () => {
        const a = matrices(dtype, 2, [-1, 0, 0, -2], [1, 2, 2, 1], [-5, 0, 0, 1]);
        const result = await factor(a, { tolerance: 0 });
        expect([...result.rank.data]).toEqual([0, 1, 1]);
        expect([...result.factor.data]).toEqual([0, 0, 0, 0, 1, 0, 2, 0, 0, 0, 1, 0]);
      });
    });
  });

  test.each([
    ['float32', 2, 385, 385],
    ['float64', 1, 300, 300],
    ['float32', 1, 1100, 24],
    ['float64', 80, 150, 9],
  ] as const)('factors %s, %i of order %i and rank %i', async (dtype, batch, n, rank) => {
    const a = semidefinite('normal', [batch], [n, rank], dtype);
    const options = { device, maxRank: Math.min(n, rank + 2) };
    const result = await choleskyPivoted(a, options);
    expect(faultOf(a, result)).toBeUndefined();
    const again = await choleskyPivoted(a, { ...options, onProgress: () => undefined });
    expect(bytesOf(again.factor).equals(bytesOf(result.factor))).toBe(true);
  });

  test('gives rank 0 for order 0', async () => {
    const { rank } = await choleskyPivoted({ data: [], shape: [2, 0, 0] }, { device });
    expect(toArray(rank)).toEqual([0, 0]);
  });

  test.each([
    [{ maxRank: -1 }, /maxRank/],
    [{ maxRank: 1.5 }, /maxRank/],
    [{ tolerance: -1e-3 }, /tolerance/],
    [{ tolerance: NaN }, /tolerance/],
    [{ checkFinite: 0 }, /checkFinite/],
    [{ route: device === 'cpu' ? 'warp' : 'panel' }, /route/],
    [{ route: device === 'cpu' ? 'interleaved' : 'warp' }, /at most/],
  ])('refuses %j', async (options, message) => {
    const call = choleskyPivoted(matrices('float32', 33, kernel(33)), { device, ...options });
    await expect(call).rejects.toEqual(failure('ERR_OPTION', message));
  });
});
