// The solves against the float64 oracle: every route, both triangles, and refinement.
import { beforeAll, describe, expect, test } from 'vitest';

import { choleskyInverse, choleskySolve, explain, openDevice } from '../../lib/index.js';
import { solveSpd, solveTriangular } from '../../lib/index.js';
import type { Device, Precision, SolveRoute, SpdRoute, Tensor } from '../../lib/index.js';
import { addressOf, emptyTensor } from '../../lib/internal.js';
import { describeDevices, describeGpu } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { contractFamilies, generate, type Recipe } from '../support/families.js';
import type { FloatType } from '../support/oracle.js';
import { BACKWARD_BOUND, backwardError, identity } from '../support/solve-oracle.js';
import { poisoned, sides, triangles, type Dense, type Form } from '../support/solve-oracle.js';
import { gpuTestkit } from '../support/testkit.js';

const TYPES = ['float32', 'float64'] as const;
const FORMS = ['plain', 'transposed', 'factored', 'symmetric'] as const;
const EDGES = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 40, 63, 64, 65, 127, 128, 129];

/** Each route with the largest n and k that it takes. */
const ROUTES: Record<string, [SolveRoute, number, number][]> = {
  cpu: [
    ['interleaved', 64, 64],
    ['panel', Infinity, Infinity],
  ],
  cuda: [
    ['small', 48, Infinity],
    ['tiled', Infinity, Infinity],
    ['vector', Infinity, Infinity],
  ],
};

interface Options {
  device: Device;
  upper?: boolean;
  vector?: boolean;
  route?: SpdRoute;
}

function solveAs(form: Form, t: Dense, b: Dense, options: Options): Promise<Dense> {
  if (form === 'symmetric') return solveSpd(t, b, options);
  const plain = options as Options & { route?: SolveRoute };
  if (form === 'factored') return choleskySolve(t, b, plain);
  return solveTriangular(t, b, { ...plain, transpose: form === 'transposed' });
}

type Case = [tBatch: number[], bBatch: number[], n: number, k: number];

/** The cases that miss the bound. The triangles take turns, so each form meets both. */
async function misses(
  cases: Case[],
  dtype: FloatType,
  options: Options,
  forms: readonly Form[] = FORMS,
): Promise<string[]> {
  expect(cases.length).toBeGreaterThan(0);
  const found: string[] = [];
  for (const [index, [tBatch, bBatch, n, k]] of cases.entries()) {
    const b = sides([...bBatch, n, k], dtype, k);
    for (const [at, form] of forms.entries()) {
      const upper = (index + at) % 2 === 1;
      const t = triangles(tBatch, n, dtype, upper);
      const x = await solveAs(form, t, b, { ...options, upper });
      const error = backwardError(form, t, b, x, upper, n * k > 2000 ? 7 : 1);
      if (error <= BACKWARD_BOUND) continue;
      found.push(`${form} upper=${upper} [${t.shape.join()}] [${b.shape.join()}]: ${error}`);
    }
  }
  return found.slice(0, 12);
}

/** Every edge as n, with a vector and with two other edges as k. */
function edgeCases(mostN: number, mostK: number): Case[] {
  const ks = EDGES.filter((k) => k <= mostK);
  return EDGES.filter((n) => n <= mostN).flatMap((n, at) =>
    [1, ks[(at + 1) % ks.length], ks[ks.length - 1 - (at % ks.length)]].map((k): Case => {
      const batch = n * k > 200 ? [2] : [19];
      return [batch, batch, n, k];
    }),
  );
}

function covariances(family: Recipe, batch: number, n: number, dtype: FloatType): Dense {
  return { data: generate(family, batch, n, dtype), shape: [batch, n, n] };
}

describeDevices('the accuracy of the solves', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  describe.each(TYPES)('%s', (dtype) => {
    test.each(ROUTES[id])('route %s at the edges of its tiles', async (route, mostN, mostK) => {
      expect(await misses(edgeCases(mostN, mostK), dtype, { device, route })).toEqual([]);
    });

    test.each(ROUTES[id])('route %s with broadcast operands', async (route, mostN) => {
      const batches = [
        [[], [70]],
        [[5], []],
        [
          [3, 1],
          [3, 18],
        ],
        [[3], [4, 3]],
        [
          [2, 1, 3],
          [2, 1],
        ],
      ];
      const sizes = [
        [6, 1],
        [29, 1],
        [13, 3],
        [70, 1],
      ].filter(([n]) => n <= mostN);
      const cases = sizes.flatMap(([n, k]) => batches.map(([t, b]): Case => [t, b, n, k]));
      expect(await misses(cases, dtype, { device, route })).toEqual([]);
    });

    test('matrices of many tiles, with few and many right-hand sides', async () => {
      const cases: Case[] = [
        [[2], [2], 257, 1],
        [[2], [], 256, 9],
        [[], [2], 300, 5],
        [[], [], 530, 1],
        [[], [], 515, 70],
        [[], [21], 290, 1],
        [[2, 1], [3], 270, 1],
        [[11], [11], 100, 200],
      ];
      expect(await misses(cases, dtype, { device })).toEqual([]);
    });

    test('one factor with many vectors', async () => {
      const cases: Case[] = [
        [[], [1500], 6, 1],
        [[], [1001], 37, 1],
        [[1], [150], 130, 1],
      ];
      expect(await misses(cases, dtype, { device })).toEqual([]);
    });

    test.each(ROUTES[id])('route %s with a subnormal diagonal', async (route, mostN) => {
      const [faint, side] = dtype === 'float32' ? [1e-39, 1e-30] : [1e-310, 1e-290];
      for (const [at, n] of [3, 40, 150].filter((size) => size <= mostN).entries()) {
        for (const form of ['plain', 'transposed'] as const) {
          const upper = at % 2 === 1;
          const t = triangles([2], n, dtype, upper);
          // The second matrix is faint throughout, and the first only in its last diagonal entry.
          for (let e = n * n - 1; e < t.data.length; e++) t.data[e] *= faint;
          const b = sides([2, n, 5], dtype, 1, side);
          const x = await solveAs(form, t, b, { device, route, upper });
          expect(x.data.every(Number.isFinite), `${form} ${n}`).toBe(true);
          expect(backwardError(form, t, b, x, upper), `${form} ${n}`).toBeLessThanOrEqual(
            BACKWARD_BOUND,
          );
        }
      }
    });

    test.each(ROUTES[id])('the inverse on route %s', async (route, mostN) => {
      for (const [at, n] of [...EDGES, 300, 530].filter((size) => size <= mostN).entries()) {
        const upper = at % 2 === 1;
        const factor = triangles([n < 20 ? 19 : 2], n, dtype, upper);
        const inverse = await choleskyInverse(factor, { device, route, upper });
        const error = backwardError('factored', factor, identity(n), inverse, upper, 1 + (n >> 4));
        expect(error, `n = ${n}`).toBeLessThanOrEqual(BACKWARD_BOUND);
        const mirrored = (element: number): number => {
          const [i, j] = [Math.floor(element / n) % n, element % n];
          return inverse.data[element + (j - i) * (n - 1)];
        };
        expect(
          inverse.data.findIndex((value, e) => value !== mirrored(e)),
          `n = ${n}`,
        ).toBe(-1);
      }
    });

    test.each([6, 30, 150])('solveSpd on the families of the contract, n = %i', async (n) => {
      for (const [name, family] of Object.entries(contractFamilies)) {
        const a = covariances(family, 2, n, dtype);
        const b = sides([2, n, 2], dtype);
        const x = await solveSpd(poisoned(a, false), b, { device });
        expect(backwardError('symmetric', a, b, x), name).toBeLessThanOrEqual(BACKWARD_BOUND);
      }
    });
  });
});

const REDUCED: [FloatType, Precision][] = [
  ['float32', 'float16'],
  ['float64', 'float32'],
  ['float64', 'float16'],
];

describeDevices('solveSpd in a reduced precision', (id) => {
  const route = id === 'cuda' ? 'refined' : undefined;
  const { covariance, graded, spectrum } = contractFamilies;
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  async function expectAsFull(
    a: Dense,
    b: Dense,
    precision: Precision,
    upper: boolean,
    name: string,
  ): Promise<void> {
    const input = poisoned(a, upper);
    const full = await solveSpd(input, b, { device, upper });
    const reduced = await solveSpd(input, b, { device, upper, precision, route });
    const [bar, error] = [full, reduced].map((x) => backwardError('symmetric', a, b, x));
    expect.soft(bar, name).toBeLessThanOrEqual(BACKWARD_BOUND);
    expect.soft(error, name).toBeLessThanOrEqual(4 * bar);
  }

  describe.each(REDUCED)('%s through %s', (dtype, precision) => {
    test.each([
      [65, 1],
      [200, 3],
      [300, 9],
    ])('is as accurate as in full, n = %i, k = %i', async (n, k) => {
      const families = { covariance, graded, kernel: contractFamilies['kernel+1e-1'] };
      for (const [at, [name, family]] of Object.entries(families).entries()) {
        const b = sides(at === 1 ? [n, k] : [2, n, k], dtype);
        await expectAsFull(covariances(family, 2, n, dtype), b, precision, at === 2, name);
      }
    });

    test('falls back where the matrix is too ill-conditioned', async () => {
      const family = { ...spectrum, parameter: dtype === 'float32' ? 1e5 : 1e12 };
      const a = covariances(family, 3, 160, dtype);
      a.data.set(generate(covariance, 1, 160, dtype), 160 * 160);
      await expectAsFull(a, sides([3, 160, 2], dtype), precision, false, 'spectrum');
    });

    test('reports failures in a batch, and leaves their neighbours alone', async () => {
      const [n, size] = [140, 140 * 140];
      const a = covariances(covariance, 4, n, dtype);
      const b = sides([4, n, 2], dtype);
      const clean = await solveSpd(a, b, { device, precision, route });
      a.data[size + 133 * n + 133] = -1;
      a.data[3 * size + 5 * n + 2] = NaN;
      using matrices = await device.upload(a);
      using out = await device.upload(b);
      const { info } = matrices.solveSpdEx(out, { precision, route, out });
      expect(Array.from((await info.read()).data)).toEqual([0, 134, 0, 6]);
      const expected = clean.data.fill(NaN, 2 * n, 4 * n).fill(NaN, 6 * n);
      expect((await out.read()).data).toEqual(expected);
    });
  });

  test.each([
    [1e200, 1e150],
    [1e-200, 1e-120],
    [1, 1e-250],
  ])("takes float64 far outside float32's range: a of %d, b of %d", async (scale, sideScale) => {
    const a = covariances({ ...covariance, scale }, 2, 130, 'float64');
    await expectAsFull(a, sides([2, 130, 2], 'float64', 1, sideScale), 'float32', false, 'scaled');
  });

  test('gives a solution of zeros for zeros', async () => {
    const b = { data: new Float64Array(100), shape: [100] };
    const a = covariances(covariance, 1, 100, 'float64');
    const x = await solveSpd(a, b, { device, precision: 'float32', route });
    expect(x.data.map(Math.abs)).toEqual(b.data);
  });
});

describeGpu('the solves that only a GPU has', () => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice('cuda');
  });

  test.each(TYPES)("route 'fused' in %s", async (dtype) => {
    const dense = edgeCases(dtype === 'float32' ? 40 : 32, Infinity);
    const shared = dense.map(([batch, , n, k]): Case => [batch, [], n, k]);
    const cases: Case[] = [...dense, ...shared.slice(1), [[1031], [1031], 6, 3]];
    expect(await misses(cases, dtype, { device, route: 'fused' }, ['symmetric'])).toEqual([]);
  });

  test("route 'tiled' gives the same bits by wide tiles", async () => {
    const dtype = 'float32';
    // Only the whole batch has enough tiles of 128 right-hand sides to fill a card.
    const [batch, n, k] = [device.facts.multiprocessors, 230, 250];
    for (const upper of [false, true]) {
      using one = await device.upload(triangles([], n, dtype, upper));
      using b = await device.upload(sides([n, k], dtype));
      using many = device.scope(() => one.add(device.zeros([batch, 1, 1], { dtype })));
      const calls = [
        (t: Tensor) => t.choleskySolve(b, { upper, route: 'tiled' }),
        (t: Tensor) => t.solveTriangular(b, { upper, route: 'tiled' }),
      ];
      for (const call of calls) {
        using alone = call(one);
        using last = device.scope(() => call(many).slice(-1));
        expect(bytesOf(await last.read()).equals(bytesOf(await alone.read()))).toBe(true);
      }
    }
  });

  test.each(TYPES)("route 'vector' gives the same bits however it cuts %s", async (dtype) => {
    // One system goes four columns at a time, and a batch that fills the card up to 32.
    const sizes = [
      [12, 70, 31],
      [1, 290, 8],
      [3, 400, 61],
    ];
    for (const [at, [each, n, k]] of sizes.entries()) {
      const options = { upper: at === 1, route: 'vector' } as const;
      using t = await device.upload(triangles([], n, dtype, options.upper));
      using b = await device.upload(sides([n, k], dtype));
      using zeros = device.zeros([each * device.facts.multiprocessors, 1, 1], { dtype });
      using alone = t.choleskySolve(b, options);
      using last = device.scope(() => t.choleskySolve(b.add(zeros), options).slice(-1));
      expect(bytesOf(await last.read()).equals(bytesOf(await alone.read())), `${n}`).toBe(true);
    }
  });

  test.each(REDUCED.slice(0, 2))('n = 12,161 in %s, also through %s', async (dtype, precision) => {
    const [n, k] = [12161, 2];
    const testkit = gpuTestkit();
    using a = emptyTensor(device, [n, n], dtype);
    using b = await device.upload(sides([n, k], dtype));
    const given = { dtype, batch: 1, n, a: await addressOf(a) };
    testkit.generate({ ...given, recipe: contractFamilies['kernel+1e-1'], seed: 1 });
    const errorOf = async (solve: () => Tensor): Promise<number> => {
      using x = device.scope(solve);
      return testkit.backwardError({ ...given, k, x: await addressOf(x), b: await addressOf(b) });
    };

    const plan = await explain('solveSpd', {
      shape: [n, n],
      otherShape: [n, k],
      dtype,
      precision,
      device,
    });
    expect(plan.route).toBe(dtype === 'float64' ? 'refined' : 'vector');
    const full = await errorOf(() => a.solveSpdEx(b).solution);
    expect(full).toBeLessThanOrEqual(BACKWARD_BOUND);
    const apart = await errorOf(() =>
      a.choleskyEx({ upper: true }).factor.choleskySolve(b, { upper: true }),
    );
    expect(apart).toBeLessThanOrEqual(BACKWARD_BOUND);
    const refined = await errorOf(() => a.solveSpdEx(b, { precision, route: 'refined' }).solution);
    expect(refined).toBeLessThanOrEqual(4 * full);
  });

  test('refinement gives the same bits however the batch is sharded', async () => {
    const a = covariances(contractFamilies.covariance, 3, 150, 'float64');
    const b = sides([3, 150, 2], 'float64');
    const options = { precision: 'float32', route: 'refined' } as const;
    const whole = await solveSpd(a, b, { ...options, device });
    const parts = await solveSpd(a, b, { ...options, device: [device, device] });
    expect(bytesOf(parts).equals(bytesOf(whole))).toBe(true);
  });
});
