// Operands of dense products that are hard to multiply accurately.
import type { ProductType } from '../support/product-oracle.js';
import { values, type Entry, type Trial } from '../support/products.js';

export type Sizes = [m: number, n: number, k: number];

export interface Recipe extends Pick<Trial, 'transposeA' | 'transposeB'> {
  batch?: number[];
  types?: readonly [a: ProductType, b: ProductType];
  /** Both are given a row or column of the result, then the index along k. */
  a?: Entry;
  b?: Entry;
}

export function trialOf([m, n, k]: Sizes, recipe: Recipe = {}): Trial {
  const { batch = [], types = ['float32', 'float32'], transposeA, transposeB } = recipe;
  const operand = (outer: number, side: 0 | 1, kFirst?: boolean, entry?: Entry) =>
    values(
      [...batch, ...(kFirst ? [k, outer] : [outer, k])],
      types[side],
      m + 7 * n + 31 * k + 1000 * side,
      entry && kFirst ? (random, row, column) => entry(random, column, row) : entry,
    );
  const a = operand(m, 0, transposeA, recipe.a);
  return { a, b: operand(n, 1, !transposeB, recipe.b), transposeA, transposeB };
}

export const TRANSPOSES = [false, true].flatMap((transposeA) =>
  [false, true].map((transposeB) => ({ transposeA, transposeB })),
);

/** A power of ten from 1e-30 to 1e30. */
const decade = (index: number): number => 10 ** (((index * 37) % 61) - 30);
const only =
  (row: number, column: number, value: number, rest: Entry = (random) => random): Entry =>
  (random, i, at) =>
    i === row && at === column ? value : rest(random, i, at);
const sparse: Entry = (random) => (Math.abs(random) < 0.1 ? 10 * random : 0);

/** Entries whose scales cancel in rows and columns, which any precision must take. */
export const SCALED: Record<string, Recipe> = {
  'scaled rows': { a: (random, row) => random * decade(row) },
  'scaled columns': { b: (random, column) => random * decade(column) },
  '1e30 by 1e-30': { a: (random) => random * 1e30, b: (random) => random * 1e-30 },
  '1e-36 by 1e30': { a: (random) => (2 + random) * 1e-36, b: (random) => random * 1e30 },
  constant: { a: () => 0.1, b: () => 0.7 },
  positive: { a: (random) => 1.5 + random / 2, b: (random) => 1.5 + random / 2 },
  zeros: { a: () => 0 },
  sparse: { a: sparse, b: sparse },
};

export const WIDE: Record<string, Recipe> = {
  'scales that cancel along k': {
    a: (random, _, at) => random * decade(at),
    b: (random, _, at) => random / decade(at),
  },
  'scales along k': { a: (random, row, at) => random * decade(at + row) },
  'five decades along k': {
    a: (random, _, at) => random * 10 ** -(at % 6),
    b: (random, _, at) => random * 10 ** (at % 6),
  },
  'huge a meets zeros': { a: only(1, 2, 1e30), b: (random, _, at) => (at === 2 ? 0 : random) },
  'huge b meets zeros': { a: (random, _, at) => (at === 0 ? 0 : random), b: only(3, 0, -3e6) },
  'sparse and scaled': {
    a: (random, row, at) => sparse(random, row, at) * decade(at + 3 * row),
    b: sparse,
  },
};

export const NOT_FINITE: Record<string, Recipe> = {
  'Inf in a': { a: only(1, 2, Infinity) },
  '-Inf in b': { b: only(4, 0, -Infinity) },
  'NaN in a': { a: only(0, 3, NaN) },
  'NaN in b': { b: only(2, 4, NaN) },
  'Inf meets zeros': { a: only(1, 2, Infinity), b: sparse },
  'Inf meets -Inf': { a: only(1, 2, Infinity, only(1, 3, -Infinity)) },
};
