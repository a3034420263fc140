// Known answers, failures, extreme scales, broadcasting and minRcond, for LU and what rests on it.
import { describe, expect, test } from 'vitest';

import { det, explain, inv, invEx, lu, luSolve, rcond, slogdet } from '../../lib/index.js';
import { openDevice, SingularMatrixError, solve, solveEx } from '../../lib/index.js';
import { solveSpd, solveSpdEx } from '../../lib/index.js';
import { withLuPlan } from '../../lib/internal.js';
import { expectSameBits } from '../support/batches.js';
import { describeDevices, describeOn, floatTypes } from '../support/devices.js';
import { symmetricMatrices } from '../support/general-families.js';
import { EPSILON, matrixAt, matrixOf, product, transposed } from '../support/general-judges.js';
import { describeLevels, expectRight } from '../support/levels.js';
import type { FloatType } from '../support/oracle.js';
import type { Floats } from '../support/row.js';
import { failure } from '../support/samples.js';
import { sides } from '../support/solve-oracle.js';
import { under } from '../support/switched.js';
import { widths } from './blockings.js';
import { columnsRatio, eliminate, exactRcond, scrambled } from './oracle.js';
import { by, waysOf } from './ways.js';

const list = ({ data }: { data: ArrayLike<number> }): number[] => Array.from(data);

function typed(dtype: FloatType, values: ArrayLike<number>, shape: number[]): Floats {
  return {
    data: dtype === 'float32' ? Float32Array.from(values) : Float64Array.from(values),
    shape,
  };
}

const times = ({ data, shape }: Floats, scale: number): Floats => ({
  data: data.map((x) => x * scale),
  shape,
});

describeDevices('general matrices', (device) => {
  test('have the answers worked by hand', async () => {
    const a = [
      [1, 2],
      [4, 4],
    ];
    const { factor, permutation, info } = await lu(a, { device });
    expect([factor, permutation, info].map(list)).toEqual([[4, 4, 0.25, 1], [1, 0], [0]]);
    expect(list(await solve(a, [5, 12], { device }))).toEqual([1, 2]);
    expect(list(await luSolve(factor, [1, 0], [9, 10], { device, transpose: true }))).toEqual([
      1, 2,
    ]);
    expect(list(await inv(a, { device }))).toEqual([-1, 0.5, 1, -0.25]);
    expect(list(await det(a, { device }))).toEqual([-4]);
    expect((await rcond(a, { device })).data[0]).toBeCloseTo(1 / 12, 14);
  });

  test('of order 0 have a determinant and an rcond of 1', async () => {
    const a = { data: new Float32Array(), shape: [2, 0, 0] };
    const { sign, logAbs } = await slogdet(a, { device });
    const results = [await det(a, { device }), sign, logAbs, await rcond(a, { device })];
    expect(results.flatMap(list)).toEqual([1, 1, 1, 1, 0, 0, 1, 1]);
  });

  test('reject with the pivot, the remedy, or the place of a NaN', async () => {
    const a = typed('float32', [1, 0, 0, 1, 1, 2, 2, 4], [2, 2, 2]);
    const error: unknown = await solve(a, [1, 1], { device }).catch((thrown: unknown) => thrown);
    expect(error).toBeInstanceOf(SingularMatrixError);
    expect(error).toMatchObject({ info: Int32Array.of(0, 2), indices: [1] });
    expect(error).toEqual(failure('ERR_SINGULAR', /in matrix 1 pivot 2 is zero.*lstsq.*solveEx/));
    const none = { data: new Float32Array(), shape: [2, 0] };
    await expect(solve(a, none, { device })).rejects.toMatchObject({ indices: [1] });
    a.data[5] = -Infinity;
    using tensor = await (await openDevice(device)).upload(a);
    const named = failure('ERR_SINGULAR', /element \[1, 0, 1\] of a is -Infinity.*invEx/);
    await expect(inv(a, { device })).rejects.toEqual(named);
    await expect(inv(tensor)).rejects.toEqual(named);
    expect(list(await det(tensor).then((result) => result.read()))).toEqual([1, NaN]);
  });

  test.for([
    [0, 0, 1],
    [0, 1, 3],
    [-1, 1, 2],
  ])('refuse %j as a permutation', async (permutation) => {
    const a = scrambled([], 3, 'float64');
    for (const transpose of [false, true]) {
      await expect(luSolve(a, permutation, [1, 2, 3], { device, transpose })).rejects.toEqual(
        failure('ERR_SHAPE', /each number from 0 to 2 once/),
      );
    }
  });

  test('refuse what does not fit', async () => {
    const a = scrambled([], 3, 'float64');
    const refusals: [Promise<unknown>, string, RegExp][] = [
      [lu([[1, 2]], { device }), 'ERR_SHAPE', /Expected a /],
      [solve(a, [1, 2], { device }), 'ERR_SHAPE', /Expected b /],
      [luSolve(a, [0, 1], [1, 2, 3], { device }), 'ERR_SHAPE', /Expected permutation/],
      [inv(a, { device, minRcond: NaN }), 'ERR_OPTION', /minRcond/],
      [solveSpd(a, [1, 2, 3], { device, minRcond: 1e6 }), 'ERR_OPTION', /minRcond/],
      [det(a, { device, route: device === 'cpu' ? 'warp' : 'panel' }), 'ERR_OPTION', /route/],
    ];
    await Promise.all(
      refusals.map(([call, code, text]) => expect(call).rejects.toEqual(failure(code, text))),
    );
  });

  describe.each(floatTypes)('in %s', (dtype) => {
    const ways = waysOf(device, dtype).map((way) => ({ way, n: way.orders.at(-1) ?? 1 }));

    test.for([1, 3, 1000])(
      'filled with 0.8909 have determinant 0, in a batch of %i',
      async (count) => {
        const a = typed(dtype, new Array<number>(count * 9).fill(0.8909), [count, 3, 3]);
        expect(new Set(list(await det(a, { device })))).toEqual(new Set([0]));
      },
    );

    test('report the last pivot of an identity that lacks it', async () => {
      const a = typed(dtype, [1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1], [2, 3, 3]);
      const { inverse, info } = await invEx(a, { device });
      expect(list(info)).toEqual([3, 0]);
      expect(list(inverse)).toEqual([...new Array<number>(9).fill(NaN), ...list(a).slice(9)]);
    });

    test.for(ways)('fail alone on route $way.name', async ({ way, n }) => {
      const [a, b] = [scrambled([5], n, dtype), sides([n, 1], dtype)];
      const call = () => by(way, () => solveEx(a, b, { device, route: way.route }));
      const { solution } = await call();
      for (let row = 0; row < n; row++) a.data[row * n + n - 2] = 0;
      a.data[2 * n * n + n - 1] = Infinity;
      a.data[4 * n * n - n] = NaN;
      const after = await call();
      expect(list(after.info)).toEqual([n - 1, 0, n, 1, 0]);
      solution.data.fill(NaN, 0, n).fill(NaN, 2 * n, 4 * n);
      expect(list(after.solution)).toEqual(list(solution));
    });

    test.for(ways)('may be subnormal on route $way.name', async ({ way, n }) => {
      const least = dtype === 'float32' ? 2 ** -149 : 2 ** -1074;
      const whole = ({ data, shape }: Floats): Floats => ({ data: data.map(Math.round), shape });
      const a = whole(times(scrambled([], n, dtype), 512));
      const b = whole(sides([n, 1], dtype, 1, 512));
      const options = { device, route: way.route };
      const [x, logs, ...conditions] = await by(way, () =>
        Promise.all([
          solve(times(a, least), times(b, least), options),
          slogdet(times(a, least), options),
          rcond(times(a, least), options),
          rcond(a, options),
        ]),
      );
      const [own, side] = [matrixAt(a, 0), matrixAt(b, 0)];
      expect(columnsRatio(own, matrixAt(x, 0), side, dtype)).toBeLessThanOrEqual(10);
      expect(logs.logAbs.data[0]).toBeCloseTo(eliminate(own).logAbs + n * Math.log(least), 3);
      expect(conditions[0].data[0] / conditions[1].data[0]).toBeCloseTo(1, 3);
    });

    test.for([3, 40])(
      'have a determinant that only a part of would overflow, n = %i',
      async (n) => {
        const size = dtype === 'float32' ? 2 ** 120 : 2 ** 1000;
        const entry = (i: number): number => (2 * i + 1 === n ? -1 : 2 * i < n ? size : 1 / size);
        const a = typed(dtype, matrixOf(n, n, (i, j) => (i === j ? entry(i) : 0)).data, [n, n]);
        expect(list(await det(a, { device }))).toEqual([n % 2 ? -1 : 1]);
      },
    );

    test.for([3, 20, 70])('broadcast, in groups and in place, n = %i', async (n) => {
      const [a, b] = [scrambled([4, 1], n, dtype), sides([3, n, 2], dtype)];
      const x = await solve(a, b, { device });
      const { factor, permutation } = await lu(a, { device });
      const shared = await solve(scrambled([], n, dtype), b, { device: [device, device] });
      const again = await luSolve(factor, permutation, b, { device });
      for (let member = 0; member < 12; member++) {
        const [own, side] = [matrixAt(a, Math.floor(member / 3)), matrixAt(b, member % 3)];
        for (const found of member < 3 ? [x, again, shared] : [x, again]) {
          expect(columnsRatio(own, matrixAt(found, member), side, dtype)).toBeLessThanOrEqual(10);
        }
      }
      const calls = () => Promise.all([solve(a, b, { device }), rcond(a, { device })]);
      const grouped = await withLuPlan((plan) => ({ ...plan, groupSize: 3 }), calls);
      (await calls()).forEach((result, at) => expectSameBits(grouped[at], result));
    });

    test.for([3, 20])('are solved alike with fusion off, n = %i', async (n) => {
      const [a, b] = [scrambled([], n, dtype), sides([n, 1], dtype)];
      const [x, { plan }] = await under({ fusion: false }, () =>
        Promise.all([solve(a, b, { device }), explain('solve', { device, shape: a.shape })]),
      );
      expect(plan.fused).toBe(false);
      const [own, found, side] = [a, x, b].map((m) => matrixAt(m, 0));
      expect(columnsRatio(own, found, side, dtype)).toBeLessThanOrEqual(10);
    });

    test.for([6, 32, 33, 70])('fail below minRcond with info n + 1, n = %i', async (n) => {
      const minRcond = 100 * EPSILON[dtype];
      const a = symmetricMatrices(['repeated', 'nearlyDeficient', 'zero'], [3, n, n], dtype);
      const b = sides([n], dtype);
      const { solution, info } = await solveEx(a, b, { device, minRcond });
      expect(list(info)).toEqual([0, n + 1, 1]);
      expect(list(solution).findIndex(Number.isNaN)).toBe(n);
      expect(list(solution).slice(n).every(Number.isNaN)).toBe(true);
      expect(list((await solveEx(a, b, { device })).info)).toEqual([0, 0, 1]);
      await expect(inv(a, { device, minRcond })).rejects.toEqual(
        failure('ERR_SINGULAR', /at least minRcond.*matrix 1's estimate/),
      );
    });

    test.for([5, 70])('are judged by solveSpd with a unit diagonal, n = %i', async (n) => {
      const x = matrixAt(sides([n + 3, n], 'float64'), 0);
      const gram = product(transposed(x), x).data;
      const unit = matrixOf(n, n, (i, j) => {
        return gram[i * n + j] / Math.sqrt(gram[i * n + i] * gram[j * n + j]);
      });
      const exact = exactRcond(unit);
      const b = sides([3, n, 1], dtype);
      for (const upper of [false, true]) {
        const graded = matrixOf(n, n, (i, j) =>
          i !== j && i < j !== upper ? NaN : unit.data[i * n + j] * 1e3 ** ((i % 4) + (j % 4)),
        );
        const a = typed(dtype, graded.data, [n, n]);
        const passed = await solveSpdEx(a, b, { device, upper, minRcond: exact / 2 });
        expect(list(passed.info)).toEqual([0]);
        expectSameBits(passed.solution, await solveSpd(a, b, { device, upper }));
        const strict = { device, upper, minRcond: 10 * exact };
        const failed = await solveSpdEx(a, b, strict);
        expect(list(failed.info)).toEqual([n + 1]);
        expect(list(failed.solution).every(Number.isNaN)).toBe(true);
        await expect(solveSpd(a, b, strict)).rejects.toEqual(
          failure('ERR_NOT_POSITIVE_DEFINITE', /at least minRcond/),
        );
      }
    });
  });
});

describeOn('cuda', 'LU that looks ahead', () => {
  test('has the bits of one that does not, also in a graph', async () => {
    const device = await openDevice('cuda');
    using a = await device.upload(sides([2, 700, 700], 'float32'));
    const call = (looksAhead: boolean) =>
      by({ change: { ...widths(128), looksAhead } }, () => a.lu());
    using graph = device.capture(() => call(true));
    using plain = device.scope(() => call(false).factor);
    for (let replay = 0; replay < 2; replay++) await graph.replay();
    expectSameBits(await graph.outputs.factor.read(), await plain.read());
  });
});

describeOn('cpu', 'LU on many threads', () => {
  test.for([1, 5, 40])('has the bits of one thread, in a batch of %i', async (count) => {
    const a = sides([count, 200, 200], 'float32');
    const call = (threads: number) => under({ threads }, () => lu(a, { device: 'cpu' }));
    const [alone, together] = [await call(1), await call(7)];
    expectSameBits(together.factor, alone.factor);
    expectSameBits(together.permutation, alone.permutation);
  });
});

describeLevels('LU', (simd) => {
  test('gives the determinant on both routes', () => {
    const calls = floatTypes.flatMap((dtype) =>
      [3, 13, 37, 150].map((n) => {
        const self = scrambled([n < 20 ? 19 : 2], n, dtype);
        const isOff = (found: number, member: number): boolean => {
          const { sign, logAbs } = eliminate(matrixAt(self, member));
          return !(Math.abs(found / (sign * Math.exp(logAbs)) - 1) < 10 * n * EPSILON[dtype]);
        };
        const judge = (found: { data: ArrayLike<number> }) =>
          list(found).some(isOff) ? 'it is off' : undefined;
        return { name: `${dtype} ${n}`, self, method: 'det', args: [], judge };
      }),
    );
    expectRight(simd, calls);
  });
});
