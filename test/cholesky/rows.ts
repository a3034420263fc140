// The rows of cholesky, choleskyEx and choleskyLogDet in the table of operations.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { breachOf, rhoBound } from '../support/contract.js';
import { floatTypes } from '../support/devices.js';
import { type FloatArray, type FloatType, inspect } from '../support/oracle.js';
import { type Floats, type Recipe, type Row, row, type Sample } from '../support/row.js';
import { SQUARE_SIZES } from '../support/row.js';
import { triangles } from '../support/solve-oracle.js';

export interface CholeskySample extends Sample {
  operands: { a: Floats };
  settings: { upper: boolean; precision?: string; route?: string };
}

function factoring({ batch, n, dtype, variant, seed }: Recipe): CholeskySample {
  const upper = variant % 2 === 1;
  const a = triangles(batch, n, dtype, upper, seed);
  return { operands: { a }, settings: { upper }, results: { factor: { shape: a.shape, dtype } } };
}

function factoringEx(recipe: Recipe): CholeskySample {
  const sample = factoring(recipe);
  sample.results.info = { shape: recipe.batch, dtype: 'int32' };
  sample.results.jitter = { shape: recipe.batch, dtype: 'float64' };
  return sample;
}

function judge(sample: CholeskySample, { factor, jitter }: Record<string, HostArray>): void {
  const { upper, precision = 'full' } = sample.settings;
  const n = factor.shape[factor.shape.length - 1];
  const inspection = inspect(sample.operands.a.data, factor.data as FloatArray, n, upper);
  const info = sample.info ?? new Int32Array(inspection.rho.length);
  const bound = rhoBound(sample.results.factor.dtype as FloatType, precision, n);
  const outcome = { info, ...inspection };
  const breaches = Array.from(info, (status, b) => breachOf(outcome, b, bound, status));
  expect(breaches.filter(Boolean)).toEqual([]);
  if (jitter) expect(jitter.data.findIndex((value) => value !== 0)).toBe(-1);
}

const common = {
  dtypes: floatTypes,
  sizes: SQUARE_SIZES,
  square: true,
  inPlace: 'a',
  failure: { element: -1, code: 'ERR_NOT_POSITIVE_DEFINITE' },
  arrange: ({ a, ...options }: Record<string, unknown>) => [a, options],
  describe: ({ settings }: CholeskySample) => settings,
  judge,
};

export const choleskyExRow = row({
  ...common,
  name: 'choleskyEx',
  placeless: ['jitter'],
  sample: factoringEx,
});

export const choleskyRows: Row[] = [
  row({ ...common, name: 'cholesky', lacks: ['method'], sample: factoring }),
  choleskyExRow,
  row({
    name: 'choleskyLogDet',
    lacks: ['route'],
    dtypes: floatTypes,
    sizes: SQUARE_SIZES,
    square: true,
    sample({ batch, n, dtype, variant, seed }) {
      const upper = variant % 2 === 1;
      return {
        operands: { factor: triangles(batch, n, dtype, upper, seed) },
        settings: { upper },
        results: { logDet: { shape: batch, dtype: 'float64' } },
      };
    },
    arrange: ({ factor, ...options }) => [factor, options],
    judge({ operands: { factor } }, { logDet }) {
      const n = factor.shape[factor.shape.length - 1];
      const wrong = logDet.data.findIndex((value, member) => {
        let sum = 0;
        for (let i = 0; i < n; i++) sum += 2 * Math.log(factor.data[(member * n + i) * n + i]);
        return !(Math.abs(value - sum) <= 1e-13 * sum);
      });
      expect(wrong).toBe(-1);
    },
  }),
];
