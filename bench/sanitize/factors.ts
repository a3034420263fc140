// Small problems that between them launch every kernel that uses or changes a factor.
import { choleskySync, type Device, type HostArray, type Precision } from 'batchlin';

import { contractFamilies, generate } from '../../test/support/families.js';
import type { FloatType } from '../../test/support/oracle.js';
import { Normals } from '../products/inputs.js';
import { isGpu } from '../workload.js';
import { againstCpu, type Launch, type Sections } from './section.js';

const normals = new Normals();

interface Case {
  dtype: FloatType;
  batch: number;
  n: number;
  k: number;
  upper: boolean;
  unaligned: boolean;
}

type Size = [batch: number, n: number, k: number];

/** Each size in both triangles. Where the order would allow vector loads, also unaligned. */
function casesOf(dtype: FloatType, sizes: Size[]): Case[] {
  return sizes.flatMap(([batch, n, k]) =>
    [false, true].flatMap((upper) =>
      (n % 2 === 0 ? [false, true] : [false]).map((unaligned) => ({
        dtype,
        batch,
        n,
        k,
        upper,
        unaligned,
      })),
    ),
  );
}

function launchOf(one: Case, what: string, inputs: HostArray[], call: Launch['call']): Launch {
  const { batch, n, k, upper, unaligned } = one;
  const name = `${what} ${batch}x${n} k=${k}${upper ? ' upper' : ''}${unaligned ? ' unaligned' : ''}`;
  return { name, inputs, unaligned, call };
}

function matrices({ dtype, batch, n }: Case): HostArray {
  const data = generate({ ...contractFamilies['kernel+1e-1'], noise: 1 }, batch, n, dtype);
  return { data, shape: [batch, n, n] };
}

/** Matrix 1 fails half-way, until its mean diagonal is added. */
function spoilt(one: Case): HostArray {
  const a = matrices(one);
  a.data[one.n ** 2 + (one.n >> 1) * (one.n + 1)] = -0.1;
  return a;
}

function factors(one: Case): HostArray {
  return choleskySync(matrices(one), { device: 'cpu', upper: one.upper });
}

function sides({ dtype, batch, n, k }: Case): HostArray {
  return normals.draw([batch, n, k], dtype);
}

/** The CPU has none of the routes that are forced here. */
function routeOn<Route>(device: Device, route: Route): Route | undefined {
  return isGpu(device) ? route : undefined;
}

function solves(route: 'small' | 'tiled' | 'vector', sizes: Size[], dtype: FloatType): Launch[] {
  return casesOf(dtype, sizes).map((one) =>
    launchOf(one, 'solves', [factors(one), sides(one)], ([t, b], device) => {
      const options = { upper: one.upper, route: routeOn(device, route) };
      const shared = t.slice(0, 1);
      return [
        t.solveTriangular(b, options),
        t.solveTriangular(b, { ...options, transpose: true }),
        shared.choleskySolve(b, options),
        t.choleskySolve(b.slice(0, 1), options),
      ];
    }),
  );
}

function inverses(dtype: FloatType): Launch[] {
  const sizes = [3, 16, 29, 64, 131].map((n): Size => [3, n, n]);
  return casesOf(dtype, sizes).map((one) =>
    launchOf(one, 'inverse', [factors(one)], ([factor]) =>
      factor.choleskyInverse({ upper: one.upper }),
    ),
  );
}

function spdLaunch(one: Case, route: 'fused' | 'refined', precision: Precision): Launch {
  return launchOf(one, `${route} ${precision}`, [spoilt(one), sides(one)], ([a, b], device) => {
    const options = { upper: one.upper, route: routeOn(device, route), precision };
    const sharing = a.solveSpdEx(b.slice(0, 1), options);
    const inPlace = a.solveSpdEx(b, { ...options, out: b });
    return [sharing.solution, sharing.info, inPlace.solution, inPlace.info];
  });
}

/** Each size class, full and not. */
function fused(dtype: FloatType): Launch[] {
  const orders = [
    3,
    4,
    5,
    6,
    7,
    8,
    13,
    16,
    21,
    24,
    31,
    32,
    ...(dtype === 'float32' ? [33, 40] : []),
  ];
  const sizes = orders.map((n): Size => [37, n, 1 + (n % 3)]);
  return casesOf(dtype, sizes).map((one) => spdLaunch(one, 'fused', 'full'));
}

/** The matrix that fails takes the way back to full precision. */
function refined(dtype: FloatType): Launch[] {
  const sizes: Size[] = [
    [3, 67, 1],
    [3, 132, 3],
  ];
  const precision = dtype === 'float64' ? 'float32' : 'float16';
  return casesOf(dtype, sizes).map((one) => spdLaunch(one, 'refined', precision));
}

const DIAGONAL_SIZES = [5, 32, 131].map((n): Size => [5, n, 1]);

function jitters(dtype: FloatType): Launch[] {
  return casesOf(dtype, DIAGONAL_SIZES).map((one) =>
    launchOf(one, 'jitter', [spoilt(one)], ([a]) => {
      const options = { upper: one.upper, jitter: { start: 1e-3, factor: 1e3 } };
      const { factor, info, jitter } = a.choleskyEx({ ...options, out: one.upper ? a : undefined });
      return [factor, info, jitter];
    }),
  );
}

function logDets(dtype: FloatType): Launch[] {
  return casesOf(dtype, DIAGONAL_SIZES).map((one) =>
    launchOf(one, 'logDet', [factors(one)], ([factor]) => factor.choleskyLogDet()),
  );
}

/** In warps, in one panel and in three, with each number of vectors that a pass takes. */
function updates(dtype: FloatType): Launch[] {
  const sizes = [5, 32, 67, 259].flatMap((n) =>
    [1, 3, 9].map((k): Size => [n > 32 ? 2 : 19, n, k]),
  );
  return casesOf(dtype, sizes).map((one) =>
    launchOf(one, 'update', [factors(one), sides(one)], ([factor, x]) => {
      const { upper } = one;
      const raised = factor.choleskyUpdateEx(x, { upper }).factor;
      const restored = raised.choleskyUpdateEx(x, { upper, downdate: true });
      const lost = factor.choleskyUpdateEx(x.mul(8), { upper, downdate: true, out: factor });
      return [raised, restored.factor, restored.info, lost.factor, lost.info];
    }),
  );
}

export function factorSections(device: Device): Sections {
  // Each size class, with several members to a block and several blocks to a member.
  const small = [3, 4, 7, 8, 13, 16, 29, 32, 45].flatMap((n): Size[] => [
    [37, n, 1],
    [2, n, 131],
  ]);
  // One tile and several, whole and not. With k = 1 a shared triangle has kernels of its own.
  const tiled: Size[] = [
    [2, 37, 5],
    [67, 70, 1],
    [2, 131, 67],
    [2, 320, 4],
  ];
  const launches = {
    'solve/small': (dtype: FloatType) => solves('small', small, dtype),
    'solve/tiled': (dtype: FloatType) => solves('tiled', tiled, dtype),
    'solve/vector': (dtype: FloatType) =>
      solves(
        'vector',
        [
          [3, 37, 2],
          [1, 300, 1],
          [2, 131, 67],
          [1, 530, 19],
          [2, 801, 1],
        ],
        dtype,
      ),
    inverse: inverses,
    fused,
    refined,
    jitter: jitters,
    logdet: logDets,
    update: updates,
  };
  return new Map(Object.entries(launches).map(([name, list]) => [name, againstCpu(device, list)]));
}
