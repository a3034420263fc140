// The interface of the solves: host data, tensors, `out`, rings, shards, failures and errors.
import { beforeAll, expect, test } from 'vitest';

import { cholesky, choleskyEx, choleskyInverse, choleskyInverseSync } from '../../lib/index.js';
import { choleskySolve, choleskySolveSync, explain, openDevice } from '../../lib/index.js';
import { solveSpd, solveSpdSync, solveTriangular, solveTriangularSync } from '../../lib/index.js';
import type { Device, HostArray, Tensor } from '../../lib/index.js';
import { resetPeak, withSolvePlan } from '../../lib/internal.js';
import type { SolveOp } from '../../lib/plan/solve-types.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { failure, spdBatch, thrownBy } from '../support/samples.js';
import { BACKWARD_BOUND, backwardError } from '../support/solve-oracle.js';
import { sides, triangles, type Dense } from '../support/solve-oracle.js';

const A = [
  [4, 2],
  [2, 5],
];
const L = [
  [2, 0],
  [1, 2],
];

const floats = (shape: number[], seed = 1): Dense => sides(shape, 'float32', seed);
const factors = (batch: number[], n: number): Dense => triangles(batch, n, 'float32');
const widened = ({ data, shape }: Dense): Dense => ({ data: Float64Array.from(data), shape });
const copyOf = ({ data, shape }: Dense): Dense => ({ data: data.slice(), shape });
/** Without the sign of a zero. */
const list = ({ data }: HostArray): number[] => Array.from(data, (value) => value + 0);

function expectSame(actual: HostArray, expected: HostArray): void {
  expect(actual.shape).toEqual(expected.shape);
  expect(bytesOf(actual).equals(bytesOf(expected))).toBe(true);
}

test('the type of a solution follows its operands', async () => {
  const narrow = await choleskySolve(factors([], 2).data as Float32Array, Float32Array.of(1, 2), {
    n: 2,
  });
  expect(narrow.data).toBeInstanceOf(Float32Array);
  const wide = solveSpdSync(A, Float32Array.of(8, 12));
  expect(wide).toEqual({ data: Float64Array.of(1, 2), shape: [2] });
});

describeDevices('the solves', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  test('solve a system by hand, in every way', () => {
    expect(list(choleskySolveSync(L, [8, 12], { device }))).toEqual([1, 2]);
    expect(
      list(
        solveSpdSync(
          A,
          [
            [8, 4],
            [12, 2],
          ],
          { device },
        ),
      ),
    ).toEqual([1, 1, 2, 0]);
    expect(list(solveTriangularSync(L, [2, 5], { device }))).toEqual([1, 2]);
    expect(list(solveTriangularSync(L, [4, 4], { device, transpose: true }))).toEqual([1, 2]);
    expect(list(solveTriangularSync(A, [8, 10], { device, upper: true }))).toEqual([1, 2]);
    expect(list(choleskyInverseSync(L, { device }))).toEqual([5 / 16, -1 / 8, -1 / 8, 1 / 4]);
  });

  test('take vectors, and bare typed arrays', async () => {
    const t = factors([5], 5);
    const b = floats([5, 5]);
    const columns = await choleskySolve(t, { ...b, shape: [5, 5, 1] }, { device });
    const vectors = { ...columns, shape: [5, 5] };
    expectSame(await choleskySolve(t, b, { device, vector: true }), vectors);
    expectSame(await choleskySolve(t.data, b.data, { device, vector: true, n: 5 }), vectors);
    expect((await choleskySolve(t, b, { device })).shape).toEqual([5, 5, 5]);
    expect((await solveSpd(t, b.data.subarray(0, 5), { device })).shape).toEqual([5, 5]);
    expect((await choleskyInverse(t.data, { device, n: 5 })).shape).toEqual([5, 5, 5]);
  });

  test.each([7, 45])('give the same bits for every form of operand, n = %i', async (n) => {
    const [t, b] = [factors([3], n), floats([3, n, 3])];
    const offset = ({ data, shape }: Dense): Dense => ({
      data: Float32Array.of(0, ...data).subarray(1),
      shape,
    });
    const view = async (host: Dense): Promise<Tensor> =>
      (await device.upload(Float32Array.of(0, ...host.data))).slice(1).reshape(host.shape);
    const [matrices, side, out] = [await view(t), await view(b), await view(floats(b.shape, 2))];
    const methods = [
      [choleskySolve, () => matrices.choleskySolve(side, { out })],
      [solveTriangular, () => matrices.solveTriangular(side, { out })],
      [solveSpd, () => matrices.solveSpdEx(side, { out }).solution],
    ] as const;
    for (const [solve, method] of methods) {
      const expected = await solve(t, b, { device });
      expectSame(await solve(offset(t), offset(b), { device, out: offset(b).data }), expected);
      expectSame(await (await solve(matrices, b)).read(), expected);
      expectSame(await (await solve(t, side)).read(), expected);
      expect(method()).toBe(out);
      expectSame(await out.read(), expected);
    }
    expectSame(await matrices.choleskyInverse().read(), await choleskyInverse(t, { device }));

    const swapped = { ...t, stride: [n * n, 1, n] };
    const transposed = await solveTriangular(swapped, b, { device, upper: true });
    expect(backwardError('transposed', t, b, transposed)).toBeLessThanOrEqual(BACKWARD_BOUND);
  });

  test('widen mixed operands, and keep no copy', async () => {
    const [t, b] = [factors([2], 9), floats([2, 9, 2])];
    const expected = await solveSpd(widened(t), widened(b), { device });
    for (const [left, right] of [
      [widened(t), b],
      [t, widened(b)],
    ]) {
      using matrices = await device.upload(left);
      using side = await device.upload(right);
      const { live } = device.memory();
      expectSame(await solveSpd(left, right, { device }), expected);
      const queued = device.scope(() => matrices.solveSpdEx(side).solution);
      for (const x of [queued, await solveSpd(matrices, right), await solveSpd(left, side)]) {
        expectSame(await x.read(), expected);
        x.dispose();
      }
      await device.synchronize();
      expect(device.memory().live).toBeLessThanOrEqual(live);
    }
    const halves = { data: Uint16Array.of(0x4000, 0x4500), shape: [2], dtype: 'float16' };
    expect(list(await solveTriangular(L, halves, { device }))).toEqual([1, 2]);
  });

  test.each([6, 40, 270])('work in place, n = %i', async (n) => {
    const [t, b] = [factors([3], n), floats([3, n, 2])];
    using matrices = await device.upload(t);
    for (const solve of [choleskySolve, solveTriangular, solveSpd] as const) {
      const expected = await solve(t, b, { device });
      const out = copyOf(b);
      expect((await solve(t, out, { device, out })).data).toBe(out.data);
      expectSame(out, expected);
      using side = await device.upload(b);
      expect(await solve(matrices, side, { out: side })).toBe(side);
      expectSame(await side.read(), expected);
    }
    const inverse = await choleskyInverse(t, { device });
    const out = copyOf(t);
    expectSame(await choleskyInverse(out, { device, out }), inverse);
    withSolvePlan(
      (plan) => ({ ...plan, groupSize: 2 }),
      () => matrices.choleskyInverse({ out: matrices }),
    );
    expectSame(await matrices.read(), inverse);
  });

  test.each([
    [[7], [7], 5, 2],
    [[7], [], 50, 1],
    [[], [3], 50, 1],
    [[], [3], 270, 1],
    [[3, 1], [4], 12, 1],
    [[3], [4, 3], 12, 9],
    [[3, 5], [3, 1], 34, 2],
    [[], [70000], 12, 1],
    [[40000], [40000], 6, 1],
    [[40], [40], 150, 3],
  ])(
    'have the same bits in shards, groups and chunks: %j by %j, n = %i, k = %i',
    async (tBatch, bBatch, n, k) => {
      const [t, b] = [factors(tBatch, n), floats([...bBatch, n, k])];
      using matrices = await device.upload(t);
      const groupSize = Math.max(2, (tBatch.at(0) ?? 0) >> 3);
      for (const solve of [choleskySolve, solveSpd] as const) {
        using whole = await solve(matrices, b);
        const expected = await whole.read();
        expectSame(await solve(t, b, { device }), expected);
        expectSame(await solve(t, b, { device: [device, device] }), expected);
        expectSame(
          await withSolvePlan(
            (plan) => ({ ...plan, groupSize }),
            () => solve(t, b, { device }),
          ),
          expected,
        );
      }
    },
  );

  test.each([
    [2, 1],
    [2, 9],
    [50, 2],
  ])('solveSpd reports each matrix that has no factor, n = %i, k = %i', async (n, k) => {
    const a = { data: spdBatch(800, n), shape: [800, n, n] };
    const b = floats([800, n, k]);
    const expected = await solveSpd(a, b, { device });
    a.data.fill(1, 777 * n * n, 778 * n * n);
    expected.data.fill(NaN, 777 * n * k, 778 * n * k);
    const info = new Int32Array(800).fill(2, 777, 778);
    const error = { code: 'ERR_NOT_POSITIVE_DEFINITE', indices: [777], info };
    const differs = (value: number, at: number): boolean => !Object.is(value, expected.data[at]);

    const out = new Float32Array(b.data.length);
    await expect(solveSpd(a, b, { device: [device, device], out })).rejects.toMatchObject(error);
    expect(out.findIndex(differs)).toBe(-1);
    using matrices = await device.upload(a);
    using side = await device.upload(b);
    using verdicts = device.zeros([800], { dtype: 'int32' });
    await expect(solveSpd(matrices, side)).rejects.toMatchObject(error);
    expect(matrices.solveSpdEx(side, { out: { solution: side, info: verdicts } }).info).toBe(
      verdicts,
    );
    expect((await verdicts.read()).data).toEqual(info);
    expect((await side.read()).data.findIndex(differs)).toBe(-1);
  });

  test("solveSpd's info has the batch shape of a", async () => {
    const a = [
      A,
      [
        [1, 1],
        [1, 1],
      ],
    ];
    const b = sides([3, 1, 2, 1], 'float64');
    for (const devices of [device, [device, device]]) {
      await expect(solveSpd(a, b, { device: devices })).rejects.toMatchObject({
        info: Int32Array.of(0, 2),
      });
    }
    const { solution, info } = (await device.upload(a)).solveSpdEx(await device.upload(b));
    expect(await info.read()).toEqual({ data: Int32Array.of(0, 2), shape: [2] });
    expect(solution.shape).toEqual([3, 2, 2, 1]);
    expect(list(await solution.read()).map(Number.isNaN)).toEqual(
      Array.from({ length: 12 }, (_, at) => at % 4 > 1),
    );
  });

  test('solveSpd takes jitter', async () => {
    const a = { data: Float32Array.of(4, 2, 2, 5, 1, 1, 1, 1), shape: [2, 2, 2] };
    const jitter = { start: 1e-2 };
    const { factor } = await choleskyEx(a, { device, jitter });
    for (const b of [floats([2, 2, 1]), floats([3, 1, 2, 1])]) {
      expectSame(
        await solveSpd(a, b, { device, jitter }),
        await choleskySolve(factor, b, { device }),
      );
    }
    await expect(
      solveSpd(
        [
          [1, 2],
          [2, 1],
        ],
        [1, 1],
        { device, jitter: true },
      ),
    ).rejects.toMatchObject({ indices: [0] });
  });

  test('solveSpd checks symmetry before it writes', async () => {
    const lopsided = [
      [4, 1],
      [2, 5],
    ];
    const out = Float64Array.of(7, 7);
    const refusal = failure('ERR_NOT_SYMMETRIC');
    await expect(
      solveSpd(lopsided, [8, 12], { device, out, checkSymmetric: true }),
    ).rejects.toEqual(refusal);
    expect(Array.from(out)).toEqual([7, 7]);
    const [a, b] = [await device.upload(lopsided), await device.upload([8, 12])];
    await expect(solveSpd(a, b, { out: b, checkSymmetric: true })).rejects.toEqual(refusal);
    expect(list(await b.read())).toEqual([8, 12]);
    await expect(a.solveSpdEx(b, { checkSymmetric: true }).solution.read()).rejects.toEqual(
      refusal,
    );
    expect(list(await solveSpd(A, [8, 12], { device, checkSymmetric: true }))).toEqual([1, 2]);
  });

  test('a zero on the diagonal gives what IEEE arithmetic gives, in its own system only', async () => {
    const x = await solveTriangular(
      [
        [
          [2, 0],
          [1, 0],
        ],
        L,
      ],
      [2, 5],
      { device },
    );
    expect(Number.isFinite(x.data[1])).toBe(false);
    expect(list(x).slice(2)).toEqual([1, 2]);
  });

  test.each([
    [
      [0, 3, 3],
      [3, 2],
      [0, 3, 2],
    ],
    [
      [2, 0, 0],
      [0, 4],
      [2, 0, 4],
    ],
    [
      [2, 3, 3],
      [3, 0],
      [2, 3, 0],
    ],
    [
      [3, 3],
      [0, 3, 1],
      [0, 3, 1],
    ],
  ])('%j by %j is empty', async (tShape, bShape, shape) => {
    const [t, b] = [factors(tShape.slice(0, -2), tShape[1]), floats(bShape)];
    for (const solve of [choleskySolve, solveSpd] as const) {
      expect(await solve(t, b, { device })).toEqual({ data: new Float32Array(0), shape });
      expect((await solve(await device.upload(t), b)).shape).toEqual(shape);
    }
    const { info } = (await device.upload(t)).solveSpdEx(await device.upload(b));
    expect(list(await info.read())).toEqual(new Array(tShape.length > 2 ? tShape[0] : 1).fill(0));
    expect((await choleskyInverse(t, { device })).shape).toEqual(tShape);
  });

  test('solveSpd judges a even where there is nothing to solve', async () => {
    const [a, b] = [floats([2, 1, 1]), floats([1, 0])];
    a.data.set([1, -1]);
    await expect(solveSpd(a, b, { device })).rejects.toMatchObject({ indices: [1] });
    await expect(solveSpd(await device.upload(a), b)).rejects.toMatchObject({ indices: [1] });
  });

  test('do not copy a broadcast factor', async () => {
    using factor = await device.upload(await cholesky(factors([], 64), { device }));
    using b = device.zeros([20000, 64]);
    await resetPeak(device);
    const { live } = device.memory();
    await choleskySolve(factor, b, { vector: true, out: b });
    await solveSpd(factor, b, { vector: true, out: b });
    expect(device.memory().peak).toBeLessThanOrEqual(live + 2 ** 24);
  });

  test('refuse bad arguments, and write nothing', async () => {
    const [t, b] = [factors([5], 3), floats([5, 3, 3])];
    const before = [t, b].map(copyOf);
    const pool = new Float32Array(46);
    const other = id === 'cpu' ? 'tiled' : 'panel';
    const refusals: [string, RegExp, () => Promise<unknown>][] = [
      [
        'ERR_SHAPE',
        /factor to be of shape \[\.\.\., n, n\]/,
        () => choleskySolve(floats([3, 4]), b),
      ],
      ['ERR_SHAPE', /batch axes that broadcast/, () => solveSpd(t, floats([7, 3, 1]))],
      ['ERR_SHAPE', /vector: true.*received \[5, 3\]/, () => choleskySolve(t, floats([5, 3]))],
      [
        'ERR_SHAPE',
        /b to be of shape \[\.\.\., 3\]/,
        () => solveSpd(t, floats([3, 1]), { vector: true }),
      ],
      ['ERR_SHAPE', /t to be \{ data, shape \}, or/, () => solveTriangular(t.data, b)],
      ['ERR_SHAPE', /as n says/, () => choleskyInverse(t, { n: 5 })],
      ['ERR_SHAPE', /out/, () => choleskySolve(t, b, { out: new Float32Array(44) })],
      ['ERR_DTYPE', /out to be float32/, () => choleskySolve(t, b, { out: new Float64Array(45) })],
      ['ERR_DTYPE', /b to be float32/, () => choleskySolve(t, new Int32Array(3))],
      ['ERR_DTYPE', /a to be float32/, () => solveSpd(new Int32Array(9), b, { n: 3 })],
      ['ERR_OPTION', /disjoint from factor/, () => choleskySolve(t, b, { out: t })],
      [
        'ERR_OPTION',
        /b itself or disjoint/,
        () => solveSpd(t, { ...b, data: pool.subarray(1) }, { out: pool.subarray(0, 45) }),
      ],
      [
        'ERR_OPTION',
        /Unknown option 'transpose'/,
        () => choleskySolve(t, b, { transpose: true } as object),
      ],
      ['ERR_OPTION', /route to be one of/, () => choleskySolve(t, b, { route: 'fused' } as object)],
      ['ERR_OPTION', /route/, () => choleskySolve(t, b, { device, route: other })],
    ];
    for (const [code, message, call] of refusals)
      await expect(call()).rejects.toEqual(failure(code, message));
    expectSame(t, before[0]);
    expectSame(b, before[1]);

    const [matrices, side] = [await device.upload(t), await device.upload(b)];
    expect(thrownBy(() => matrices.choleskySolve(b as never))).toEqual(
      failure('ERR_OPTION', /b to be a tensor/),
    );
    expect(thrownBy(() => matrices.solveSpdEx(side, { out: matrices }))).toEqual(
      failure('ERR_OPTION', /disjoint from a/),
    );
    side.dispose();
    expect(thrownBy(() => matrices.solveTriangular(side))).toEqual(failure('ERR_DISPOSED'));
  });

  test('explain names the route', async () => {
    const [tiny, large] = id === 'cpu' ? ['interleaved', 'panel'] : ['small', 'vector'];
    const routeOf = async (op: SolveOp, n: number): Promise<string> =>
      (await explain(op, { shape: [100, n, n], device })).route;
    expect(await routeOf('choleskySolve', 6)).toBe(tiny);
    expect(await routeOf('solveTriangular', 100)).toBe(large);
    expect(await routeOf('choleskyInverse', 6)).toBe(tiny);
    expect(await routeOf('solveSpd', 6)).toBe(id === 'cpu' ? tiny : 'fused');
    const { reason } = await explain('solveSpd', {
      shape: [100, 100],
      precision: 'float16',
      device,
    });
    expect(reason).toMatch(/'float16' runs as 'full'/);
    expect(await explain('solveSpd', { shape: [3, 3] })).toMatchObject({ device: 'cpu' });
  });
});
