// The rows of the solves in the table of operations.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { floatTypes } from '../support/devices.js';
import { type Floats, type Recipe, type Row, row, type Sample } from '../support/row.js';
import { SQUARE_SIZES } from '../support/row.js';
import { BACKWARD_BOUND, backwardError, type Form, identity } from '../support/solve-oracle.js';
import { sides, triangles } from '../support/solve-oracle.js';

interface System extends Sample {
  operands: { a: Floats; b: Floats };
  settings: { upper: boolean; transpose?: boolean };
}

/** On both sides of the numbers of columns at which routes change. */
const COLUMNS = [2, 1, 9, 3, 5];

function system({ batch, n, dtype, variant, seed }: Recipe): System {
  const [upper, shared] = [variant % 2 === 1, variant % 3 === 2];
  const k = COLUMNS[variant % COLUMNS.length];
  return {
    operands: {
      a: triangles(batch, n, dtype, upper, seed),
      b: sides([...(shared ? [] : batch), n, k], dtype, seed),
    },
    settings: { upper },
    results: { solution: { shape: [...batch, n, k], dtype } },
  };
}

function judgeAs(form: Form): (sample: System, results: Record<string, HostArray>) => void {
  return ({ operands: { a, b }, settings: { upper, transpose } }, { solution }) => {
    const error = backwardError(transpose ? 'transposed' : form, a, b, solution as Floats, upper);
    expect(error).toBeLessThanOrEqual(BACKWARD_BOUND);
  };
}

const common = {
  dtypes: floatTypes,
  sizes: SQUARE_SIZES,
  square: true,
  inPlace: 'b',
  sample: system,
  arrange: ({ a, b, ...options }: Record<string, unknown>) => [a, b, options],
  describe: ({ operands, settings }: System) => ({ ...settings, otherShape: operands.b.shape }),
};

const spd = {
  ...common,
  judge: judgeAs('symmetric'),
  failure: { element: -1, code: 'ERR_NOT_POSITIVE_DEFINITE' },
};

export const solveRows: Row[] = [
  row({ ...common, name: 'choleskySolve', judge: judgeAs('factored') }),
  row({
    ...common,
    name: 'solveTriangular',
    sample(recipe) {
      const sample = system(recipe);
      sample.settings.transpose = recipe.variant % 4 > 1;
      return sample;
    },
    judge: judgeAs('plain'),
  }),
  row({ ...spd, name: 'solveSpd', lacks: ['method'] }),
  row({
    ...spd,
    name: 'solveSpdEx',
    sample(recipe) {
      const sample = system(recipe);
      sample.results.info = { shape: recipe.batch, dtype: 'int32' };
      return sample;
    },
  }),
  row({
    name: 'choleskyInverse',
    dtypes: floatTypes,
    sizes: SQUARE_SIZES,
    square: true,
    inPlace: 'factor',
    sample({ batch, n, dtype, variant, seed }) {
      const upper = variant % 2 === 1;
      const factor = triangles(batch, n, dtype, upper, seed);
      const results = { inverse: { shape: factor.shape, dtype } };
      return { operands: { factor }, settings: { upper }, results };
    },
    arrange: ({ factor, ...options }) => [factor, options],
    describe: ({ settings }) => settings,
    judge({ operands: { factor }, settings: { upper } }, { inverse }) {
      const n = factor.shape[factor.shape.length - 1];
      const step = 1 + (n >> 2);
      const error = backwardError('factored', factor, identity(n), inverse as Floats, upper, step);
      expect(error).toBeLessThanOrEqual(BACKWARD_BOUND);
    },
  }),
];
