// The rows of eigh, svd, lstsq and pinv in the table of operations.
import { expect } from 'vitest';

import { floatTypes } from '../support/devices.js';
import { generalMatrices, symmetricMatrices } from '../support/general-families.js';
import { EPSILON, matrixAt, matrixOf, membersOf, product } from '../support/general-judges.js';
import { ratioOf, transposed, vectorAt } from '../support/general-judges.js';
import type { Matrix } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import { dtypeOf, type Floats, type Recipe, type Row, row, type Size } from '../support/row.js';
import { eighRatios, expectRatios, gradientRatio, svdRatios } from './judges.js';

const SIZES: readonly Size[] = [
  [[], 1],
  [[5], 8],
  [[2, 3], 33],
  [[1], 150],
  [[3000], 5],
];

const common = {
  dtypes: floatTypes,
  sizes: SIZES,
  arrange: ({ a, ...options }: Record<string, unknown>) => [a, options],
  describe: ({ settings }: { settings?: object }) => settings ?? {},
};

const typeOf = (a: Floats): FloatType => dtypeOf(a) as FloatType;

/** Square, tall and wide in turn. */
function sidesOf({ n, variant }: Recipe): [m: number, n: number] {
  const long = n + Math.ceil(n / 3);
  return [variant % 3 === 1 ? long : n, variant % 3 === 2 ? long : n];
}

/** Of full rank, and well conditioned. */
function regular(recipe: Recipe, sides = sidesOf(recipe)): Floats {
  const a = generalMatrices('normal', [...recipe.batch, ...sides], recipe.dtype, recipe.seed);
  const [m, n] = sides;
  for (let start = 0; start < a.data.length; start += m * n) {
    for (let i = 0; i < Math.min(m, n); i++) a.data[start + i * n + i] += 6 + 3 * Math.sqrt(m + n);
  }
  return a;
}

/** The sums of the values and of their squares are the traces of `matrix` and its square. */
function traceRatios(matrix: Matrix, values: Float64Array, dtype: FloatType) {
  const { rows, data } = matrix;
  const squares = data.reduce((sum, value) => sum + value * value, 0);
  let [first, second] = [0, squares];
  values.forEach((value, i) => {
    first += data[i * rows + i] - value;
    second -= value * value;
  });
  return {
    sum: ratioOf(Math.abs(first), rows * EPSILON[dtype] * Math.sqrt(squares)),
    squares: ratioOf(Math.abs(second), 2 * rows * EPSILON[dtype] * squares),
  };
}

function symmetric({ batch, n, dtype, variant, seed }: Recipe) {
  const a = symmetricMatrices('normal', [...batch, n, n], dtype, seed);
  return { operands: { a }, settings: { upper: variant % 2 === 1 } };
}

export const spectraRows: Row[] = [
  row({
    ...common,
    name: 'eigh',
    square: true,
    sample(recipe) {
      const { batch, n, dtype } = recipe;
      const vectors = { shape: [...batch, n, n], dtype };
      return {
        ...symmetric(recipe),
        results: { vectors, values: { shape: [...batch, n], dtype } },
      };
    },
    judge: ({ operands: { a } }, { values, vectors }) =>
      expectRatios(a, (member) => eighRatios(a, { values, vectors }, member)),
  }),
  row({
    ...common,
    name: 'eigvalsh',
    square: true,
    sample(recipe) {
      const { batch, n, dtype } = recipe;
      return { ...symmetric(recipe), results: { values: { shape: [...batch, n], dtype } } };
    },
    judge: ({ operands: { a } }, { values }) =>
      expectRatios(a, (at) => traceRatios(matrixAt(a, at), vectorAt(values, at), typeOf(a))),
  }),
  row({
    ...common,
    name: 'svd',
    sample(recipe) {
      const { batch, dtype } = recipe;
      const [[m, n], full] = [sidesOf(recipe), recipe.variant % 4 > 1];
      const r = Math.min(m, n);
      const of = (...sides: number[]) => ({ shape: [...batch, ...sides], dtype });
      const [u, s, vt] = [of(m, full ? m : r), of(r), of(full ? n : r, n)];
      // The one that a ring takes comes first.
      const results = m < n ? { vt, s, u } : { u, s, vt };
      return { operands: { a: regular(recipe) }, settings: { full }, results };
    },
    judge: ({ operands: { a } }, { u, s, vt }) =>
      expectRatios(a, (member) => svdRatios(a, { u, s, vt }, member)),
  }),
  row({
    ...common,
    name: 'svdvals',
    sample(recipe) {
      const s = { shape: [...recipe.batch, recipe.n], dtype: recipe.dtype };
      return { operands: { a: regular(recipe) }, settings: {}, results: { s } };
    },
    judge: ({ operands: { a } }, { s }) =>
      expectRatios(a, (member) => {
        const own = matrixAt(a, member);
        const [left, right] =
          own.rows < own.columns ? [own, transposed(own)] : [transposed(own), own];
        const squares = vectorAt(s, member).map((value) => value * value);
        return traceRatios(product(left, right), squares, typeOf(a));
      }),
  }),
  row({
    ...common,
    name: 'lstsq',
    sample(recipe) {
      const { batch, dtype, variant, seed } = recipe;
      const [[m, n], k] = [sidesOf(recipe), [2, 1, 9, 3][variant % 4]];
      const b = generalMatrices(
        'normal',
        [...(variant % 5 === 2 ? [] : batch), m, k],
        dtype,
        ~seed,
      );
      return {
        operands: { a: regular(recipe), b },
        settings: { ridge: variant % 4 === 3 ? 0.5 : 0 },
        results: {
          solution: { shape: [...batch, n, k], dtype },
          rank: { shape: batch, dtype: 'int32' },
        },
      };
    },
    arrange: ({ a, b, ...options }) => [a, b, options],
    describe: ({ operands, settings }) => ({ ...settings, otherShape: operands.b.shape }),
    judge({ operands: { a, b }, settings: { ridge } }, { solution, rank }) {
      expect(new Set(rank.data)).toEqual(new Set([Math.min(...a.shape.slice(-2))]));
      expectRatios(a, (at) => {
        const fit = {
          a: matrixAt(a, at),
          b: matrixAt(b, at % membersOf(b)),
          x: matrixAt(solution, at),
        };
        return { gradient: gradientRatio({ ...fit, dtype: typeOf(a), ridge }) };
      });
    },
  }),
  row({
    ...common,
    name: 'pinv',
    sample(recipe) {
      const [m, n] = sidesOf(recipe);
      const inverse = { shape: [...recipe.batch, n, m], dtype: recipe.dtype };
      return { operands: { a: regular(recipe) }, settings: {}, results: { inverse } };
    },
    judge({ operands: { a } }, { inverse }) {
      const m = a.shape[a.shape.length - 2];
      const b = matrixOf(m, m, (i, j) => (i === j ? 1 : 0));
      expectRatios(a, (at) => ({
        gradient: gradientRatio({
          a: matrixAt(a, at),
          b,
          x: matrixAt(inverse, at),
          dtype: typeOf(a),
        }),
      }));
    },
  }),
];
