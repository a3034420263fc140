// The rows of LU, and of the calls that rest on it, in the table of operations.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { floatTypes } from '../support/devices.js';
import { EPSILON, type Matrix, matrixAt, membersOf } from '../support/general-judges.js';
import { ratioBound, transposed, worstOf } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import { dtypeOf, type Floats, type Recipe, type Row, row, type Sample } from '../support/row.js';
import type { Size } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';
import { columnsRatio, eliminate, exactRcond, identityOf, luRatio, scrambled } from './oracle.js';

type Results = Record<string, HostArray>;

interface OfMatrices extends Sample {
  operands: { a: Floats };
}

interface OfSystems extends Sample {
  operands: { a: Floats; b: Floats };
  settings: { minRcond?: number };
}

const SIZES: readonly Size[] = [
  [[], 1],
  [[5], 8],
  [[2, 3], 33],
  [[2], 150],
  [[9000], 4],
];

/** On both sides of the numbers of columns at which routes change. */
const COLUMNS = [2, 1, 9, 4, 5];

const typeOf = (a: Floats): FloatType => dtypeOf(a) as FloatType;
const orderOf = ({ shape }: Floats): number => shape[shape.length - 1];

function expectRatios(a: Floats, ratioAt: (member: number) => number): void {
  expect(worstOf(membersOf(a), ratioAt).ratio).toBeLessThanOrEqual(ratioBound(orderOf(a)));
}

function expectSolved(a: Floats, b: Floats, x: HostArray, view = (m: Matrix) => m): void {
  expectRatios(a, (member) => {
    const side = matrixAt(b, member % membersOf(b));
    return columnsRatio(view(matrixAt(a, member)), matrixAt(x, member), side, typeOf(a));
  });
}

function system({ batch, n, dtype, variant, seed }: Recipe): OfSystems {
  const k = COLUMNS[variant % COLUMNS.length];
  const b = sides([...(variant % 3 === 2 ? [] : batch), n, k], dtype, seed);
  return {
    operands: { a: scrambled(batch, n, dtype, seed), b },
    settings: variant % 4 === 3 ? { minRcond: 1e-5 } : {},
    results: { solution: { shape: [...batch, n, k], dtype } },
  };
}

function inversion({ batch, n, dtype, variant, seed }: Recipe): OfMatrices {
  return {
    operands: { a: scrambled(batch, n, dtype, seed) },
    settings: variant % 4 === 3 ? { minRcond: 1e-5 } : {},
    results: { inverse: { shape: [...batch, n, n], dtype } },
  };
}

function withInfo<Own extends Sample>(sample: (recipe: Recipe) => Own): (recipe: Recipe) => Own {
  return (recipe) => {
    const own = sample(recipe);
    own.results.info = { shape: recipe.batch, dtype: 'int32' };
    return own;
  };
}

const common = { dtypes: floatTypes, sizes: SIZES, square: true };
const unary = { ...common, arrange: ({ a, ...options }: Record<string, unknown>) => [a, options] };
const failure = { element: NaN, code: 'ERR_SINGULAR' };

const solving = {
  ...common,
  failure,
  inPlace: 'b',
  arrange: ({ a, b, ...options }: Record<string, unknown>) => [a, b, options],
  describe: ({ operands, settings }: OfSystems) => ({ ...settings, otherShape: operands.b.shape }),
  judge: ({ operands: { a, b } }: OfSystems, { solution }: Results) => expectSolved(a, b, solution),
};

const inverting = {
  ...unary,
  failure,
  inPlace: 'a',
  describe: ({ settings }: OfMatrices) => settings ?? {},
  judge({ operands: { a } }: OfMatrices, { inverse }: Results) {
    const n = orderOf(a);
    expectSolved(a, { data: identityOf(n).data, shape: [n, n] }, inverse);
  },
};

/** `ratio` is the error of a member's results, in units of n ε. */
function measuring(
  name: string,
  keys: string[],
  ratio: (a: Matrix, found: number[], unit: number) => number,
): Row {
  return row({
    ...unary,
    name,
    sample: ({ batch, n, dtype, seed }): OfMatrices => ({
      operands: { a: scrambled(batch, n, dtype, seed) },
      results: Object.fromEntries(keys.map((key) => [key, { shape: batch, dtype: 'float64' }])),
    }),
    judge({ operands: { a } }, results) {
      const unit = Math.max(orderOf(a), 1) * EPSILON[typeOf(a)];
      expectRatios(a, (member) => {
        const found = keys.map((key) => results[key].data[member]);
        return ratio(matrixAt(a, member), found, unit);
      });
    },
  });
}

export const luRows: Row[] = [
  row({
    ...unary,
    name: 'lu',
    inPlace: 'a',
    sample: ({ batch, n, dtype, seed }): OfMatrices => ({
      operands: { a: scrambled(batch, n, dtype, seed) },
      results: {
        factor: { shape: [...batch, n, n], dtype },
        permutation: { shape: [...batch, n], dtype: 'int32' },
        info: { shape: batch, dtype: 'int32' },
      },
    }),
    judge({ operands: { a } }, { factor, permutation }) {
      expectRatios(a, (member) => luRatio(a, { factor, permutation }, member, typeOf(a)));
    },
  }),
  row({
    ...common,
    name: 'luSolve',
    inPlace: 'b',
    sample(recipe) {
      const { operands, results } = system(recipe);
      const { a, b } = operands;
      const { n } = recipe;
      const factor = { data: a.data.slice(), shape: a.shape };
      const permutation = { data: new Int32Array(membersOf(a) * n), shape: a.shape.slice(0, -1) };
      for (let member = 0; member < membersOf(a); member++) {
        const reference = eliminate(matrixAt(a, member));
        factor.data.set(reference.factor.data, member * n * n);
        permutation.data.set(reference.permutation, member * n);
      }
      const settings = { transpose: recipe.variant % 2 === 1 };
      return { operands: { factor, permutation, b }, settings, results, a };
    },
    arrange: ({ factor, permutation, b, ...options }) => [factor, permutation, b, options],
    describe: ({ operands, settings }) => ({ ...settings, otherShape: operands.b.shape }),
    judge({ a, operands: { b }, settings }, { solution }) {
      expectSolved(a, b, solution, settings.transpose ? transposed : undefined);
    },
  }),
  row({ ...solving, name: 'solve', lacks: ['method'], sample: system }),
  row({ ...solving, name: 'solveEx', sample: withInfo(system) }),
  row({ ...inverting, name: 'inv', lacks: ['method'], sample: inversion }),
  row({ ...inverting, name: 'invEx', sample: withInfo(inversion) }),
  measuring('det', ['det'], (a, [det], unit) => {
    const { sign, logAbs } = eliminate(a);
    return Math.abs(det / (sign * Math.exp(logAbs)) - 1) / unit;
  }),
  measuring('slogdet', ['sign', 'logAbs'], (a, found, unit) => {
    const { sign, logAbs } = eliminate(a);
    return found[0] === sign ? Math.abs(found[1] - logAbs) / unit : Infinity;
  }),
  measuring('rcond', ['rcond'], (a, [rcond]) => {
    const exact = a.rows > 0 ? exactRcond(a) : 1;
    return rcond <= 1 && rcond > 0.99 * exact ? rcond / exact : Infinity;
  }),
];
