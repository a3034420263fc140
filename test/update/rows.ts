// The rows of choleskyUpdate and choleskyUpdateEx in the table of operations.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { floatTypes } from '../support/devices.js';
import { countOf } from '../support/elements.js';
import type { FloatArray } from '../support/oracle.js';
import { type Floats, type Recipe, type Row, row, type Sample } from '../support/row.js';
import { SQUARE_SIZES } from '../support/row.js';
import { sides, triangles } from '../support/solve-oracle.js';
import { changeError } from '../support/update-oracle.js';

interface Change extends Sample {
  operands: { factor: Floats; x: Floats };
  settings: { upper: boolean; downdate: boolean };
}

const RANKS = [2, 1, 9, 3, 17];

function change({ batch, n, dtype, variant, seed }: Recipe): Change {
  const [upper, downdate, shared] = [variant % 2 === 1, variant % 4 > 1, variant % 3 === 2];
  const k = RANKS[variant % RANKS.length];
  const factor = triangles(batch, n, dtype, upper, seed);
  // Small enough for any downdate to succeed.
  const x = sides([...(shared ? [] : batch), n, k], dtype, seed, 0.5 / Math.sqrt(n + k));
  return {
    operands: { factor, x },
    settings: { upper, downdate },
    results: { factor: { shape: factor.shape, dtype } },
  };
}

/** The one matrix of a shared operand is every member's. */
function memberOf({ data, shape }: Floats, member: number): FloatArray {
  const size = countOf(shape.slice(-2));
  const start = (member * size) % data.length;
  return data.subarray(start, start + size);
}

function judge({ operands, settings }: Change, { factor }: Record<string, HostArray>): void {
  const [n, k] = operands.x.shape.slice(-2);
  let worst = 0;
  for (let at = 0; at * n * n < factor.data.length; at++) {
    const [old, x, result] = [operands.factor, operands.x, factor as Floats].map((array) =>
      memberOf(array, at),
    );
    worst = Math.max(worst, changeError({ old, x, result, n, ...settings }));
  }
  expect(worst).toBeLessThanOrEqual(16 + 4 * k);
}

const common = {
  dtypes: floatTypes,
  sizes: SQUARE_SIZES,
  square: true,
  inPlace: 'factor',
  failure: { element: Infinity, code: 'ERR_NOT_POSITIVE_DEFINITE' },
  arrange: ({ factor, x, ...options }: Record<string, unknown>) => [factor, x, options],
  describe: ({ operands, settings }: Change) => ({ ...settings, otherShape: operands.x.shape }),
  judge,
};

export const updateRows: Row[] = [
  row({ ...common, name: 'choleskyUpdate', lacks: ['method'], sample: change }),
  row({
    ...common,
    name: 'choleskyUpdateEx',
    sample(recipe) {
      const sample = change(recipe);
      sample.results.info = { shape: recipe.batch, dtype: 'int32' };
      return sample;
    },
  }),
];
