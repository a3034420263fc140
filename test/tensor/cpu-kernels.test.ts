// The CPU's vector kernels of the tensor methods, on both sides of the sizes that choose them.
import { test } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { EPSILON } from '../support/arrays.js';
import { floatTypes } from '../support/devices.js';
import { countOf } from '../support/elements.js';
import { describeLevels, expectRight, type MethodCall } from '../support/levels.js';
import type { FloatType } from '../support/oracle.js';
import { indexIn, type Values } from '../support/product-oracle.js';
import { numbersOf, toHost, values } from '../support/products.js';

const LEAST = { float32: 2 ** -149, float64: Number.MIN_VALUE };
const SPECIAL = [0, -0, 1, -1, Infinity, -Infinity, NaN, 1e30, -1e30];

/** Wants `count` elements, each within `epsilons` of the expected one, relative to it plus `floor`. */
function within(count: number, expected: (at: number) => number, epsilons = 0, floor = 0) {
  return (result: HostArray): string | undefined => {
    const got = numbersOf(result);
    if (got.length !== count) return `${got.length} elements instead of ${count}`;
    const single = result.data instanceof Float32Array;
    const dtype = single ? 'float32' : 'float64';
    const wrong = got.findIndex((value, at) => {
      const truth = single ? Math.fround(expected(at)) : expected(at);
      if (!Number.isFinite(truth) || epsilons === 0) return !Object.is(value, truth);
      const allowed = epsilons * EPSILON[dtype] * (Math.abs(truth) + floor) + LEAST[dtype];
      return !(Math.abs(value - truth) <= allowed);
    });
    return wrong < 0 ? undefined : `element ${wrong} is ${got[wrong]}, not ${expected(wrong)}`;
  };
}

function callOf(
  x: Values,
  method: string,
  args: unknown[],
  judge: MethodCall['judge'],
): MethodCall {
  return { name: `${method} of [${x.shape.join()}]`, self: toHost(x), method, args, judge };
}

/** Multiples of 1/64, so that sums are exact and there are ties. */
function coarse(shape: number[], dtype: FloatType, seed = 1): Values {
  return values(shape, dtype, seed, (random) => Math.round(random * 100) / 64 + 0);
}

function elementary(dtype: FloatType): MethodCall[] {
  const reach = -Math.log(LEAST[dtype]) + 3;
  const over = (method: 'exp' | 'log' | 'sqrt', spread: (random: number) => number): MethodCall => {
    const x = values([20_011], dtype, 5, (random, _, at) => SPECIAL[at] ?? spread(random));
    return callOf(
      x,
      method,
      [],
      within(20_011, (at) => Math[method](x.data[at]), 2),
    );
  };
  return [
    over('exp', (random) => random * reach),
    over('exp', (random) => random),
    over('log', (random) => Math.exp(random * reach)),
    over('log', (random) => 1 + random ** 9),
    over('sqrt', (random) => Math.exp(random * reach)),
  ];
}

function broadcasts(dtype: FloatType): MethodCall[] {
  const pairs = [
    [[15_000, 3], [3]],
    [[80, 512], [512]],
    [[80, 513], [513]],
    [[2, 5], [5]],
    [
      [900, 7, 6],
      [7, 1],
    ],
    [
      [900, 41],
      [900, 1],
    ],
    [
      [30, 40, 50],
      [30, 1, 50],
    ],
  ];
  return pairs.flatMap(([shape, own]) => {
    const [x, y] = [coarse(shape, dtype), coarse(own, dtype, 2)];
    x.data[1] = y.data[2] = NaN;
    const other = (at: number): number => y.data[indexIn(own, shape, at)];
    const count = countOf(shape);
    return [
      callOf(
        x,
        'sub',
        [toHost(y)],
        within(count, (at) => x.data[at] - other(at)),
      ),
      callOf(
        y,
        'maximum',
        [toHost(x)],
        within(count, (at) => Math.max(x.data[at], other(at))),
      ),
    ];
  });
}

function transposes(dtype: FloatType): MethodCall[] {
  const shapes = [
    [9, 3, 5],
    [1100, 4, 4],
    [3, 17, 33],
    [1, 128, 128],
    [2, 129, 300],
    [1, 9000, 2],
    [1, 3, 9000],
  ];
  return shapes.map(([batch, m, n]) => {
    const x = values([batch, m, n], dtype, 1);
    const source = (at: number): number =>
      at - (at % (m * n)) + (at % m) * n + (Math.floor(at / m) % n);
    return callOf(
      x,
      'transpose',
      [],
      within(x.data.length, (at) => x.data[source(at)]),
    );
  });
}

const FOLDS: Record<string, (terms: number[]) => number> = {
  sum: (terms) => terms.reduce((sum, term) => sum + term, 0),
  max: (terms) => terms.reduce((most, term) => Math.max(most, term)),
  argmax(terms) {
    const most = FOLDS.max(terms);
    return terms.findIndex((term) => Object.is(term, most));
  },
  logSumExp(terms) {
    const most = FOLDS.max(terms);
    if (!Number.isFinite(most)) return most;
    const counts = new Map<number, number>();
    for (const term of terms) counts.set(term, (counts.get(term) ?? 0) + 1);
    const shares = [...counts].map(([term, count]) => count * Math.exp(term - most));
    return most + Math.log(FOLDS.sum(shares));
  },
};

function reductions(dtype: FloatType): MethodCall[] {
  const shapes = [
    [700, 3, 1],
    [19, 256, 1],
    [19, 257, 1],
    [5, 70_001, 1],
    [9, 10, 3],
    [9, 11, 3],
    [2, 85, 3],
    [2, 86, 3],
    [1, 5000, 15],
    [2, 2100, 16],
    [3, 257, 515],
  ];
  return shapes.flatMap(([outer, length, inner]) => {
    const x = coarse([outer, length, inner], dtype);
    const place = (output: number, k: number): number =>
      (Math.floor(output / inner) * length + k) * inner + (output % inner);
    for (let k = 0; k < length; k++) x.data[place(0, k)] = -Infinity;
    x.data[place(1, length >> 1)] = x.data[place(1, length - 1)] = NaN;
    x.data[place(2, 1)] = x.data[place(2, length - 1)] = Infinity;
    const termsOf = (output: number): number[] =>
      Array.from({ length }, (_, k) => x.data[place(output, k)]);
    return Object.entries(FOLDS).map(([method, fold]) => {
      const epsilons = method === 'logSumExp' ? 32 : 0;
      return callOf(
        x,
        method,
        [1],
        within(outer * inner, (at) => fold(termsOf(at)), epsilons, 1),
      );
    });
  });
}

function distances(dtype: FloatType): MethodCall[] {
  // Batch, the rows of x and of y, and their length. No rows of y stands for x itself.
  const shapes = [
    [5, 3, 7, 3],
    [5, 4, 4, 4],
    [5, 3, 5, 40],
    [1, 1, 900, 20],
    [1, 900, 1, 20],
    [3, 50, 0, 47],
    [3, 50, 0, 48],
    [1, 210, 0, 260],
    [1, 800, 0, 3],
    [2, 11, 0, 2100],
  ];
  return shapes.map(([batch, m, rows, d]) => {
    // Far from the origin, where a difference of norms would lose every digit.
    const points = (shape: number[], seed: number): Values =>
      values(shape, dtype, seed, (random) => 1000 + random);
    const x = points([batch, m, d], 1);
    const y = rows ? points([rows, d], 2) : x;
    const n = rows || m;
    const distance = (at: number): number => {
      const i = Math.floor(at / n);
      const j = (rows ? 0 : i - (i % m)) + (at % n);
      let sum = 0;
      for (let k = 0; k < d; k++) sum += (x.data[i * d + k] - y.data[j * d + k]) ** 2;
      return sum;
    };
    return callOf(
      x,
      'squaredDistances',
      rows ? [toHost(y)] : [],
      within(batch * m * n, distance, 66),
    );
  });
}

/** An element of `randn`, as docs/tensors.md defines it. */
function normal(index: number, seed: number): number {
  const word = (value: bigint): bigint => BigInt.asUintN(32, value);
  let x = [BigInt(index), 0n, 0n, 0n];
  for (let round = 0n; round < 10n; round++) {
    const [p, q] = [0xd2511f53n * x[0], 0xcd9e8d57n * x[2]];
    const keys = [BigInt(seed) + round * 0x9e3779b9n, (BigInt(seed) >> 32n) + round * 0xbb67ae85n];
    x = [(q >> 32n) ^ x[1] ^ keys[0], q, (p >> 32n) ^ x[3] ^ keys[1], p].map(word);
  }
  const [u, v] = [0, 2].map((low) => Number(((x[low + 1] << 32n) | x[low]) >> 11n));
  return Math.sqrt(-2 * Math.log((u + 1) / 2 ** 53)) * Math.cos((v / 2 ** 53) * 2 * Math.PI);
}

function normals(dtype: FloatType): MethodCall[] {
  return [
    [1, 0],
    [17, 2 ** 53 - 1],
    [33_001, 2 ** 40 + 5],
  ].map(([count, seed]) => ({
    name: `randn of ${count}`,
    method: 'randn',
    args: [[count], { seed, dtype }],
    judge: within(count, (at) => normal(at, seed), 4),
  }));
}

const SUITES = { elementary, broadcasts, transposes, reductions, distances, normals };

describeLevels('the kernels of the tensor methods', (simd) => {
  test.for(Object.entries(SUITES))('%s', ([, callsOf]) => {
    expectRight(simd, floatTypes.flatMap(callsOf));
  });
});
