// The row of choleskyPivoted in the table of operations.
import { expect } from 'vitest';

import { floatTypes } from '../support/devices.js';
import { type Row, row } from '../support/row.js';
import { faultOf, semidefinite } from './judge.js';

export const pivotedRows: Row[] = [
  row({
    name: 'choleskyPivoted',
    dtypes: floatTypes,
    square: true,
    sizes: [
      [[], 1],
      [[5], 8],
      [[2, 3], 33],
      [[1], 260],
      [[2000], 7],
    ],
    sample({ batch, n, dtype, variant, seed }) {
      const maxRank = variant % 3 === 1 ? Math.ceil(n / 4) : n;
      return {
        operands: { a: semidefinite('normal', batch, [n, Math.min(n, 20)], dtype, seed) },
        settings: { maxRank, upper: variant % 2 === 1 },
        results: {
          factor: { shape: [...batch, n, maxRank], dtype },
          permutation: { shape: [...batch, n], dtype: 'int32' },
          rank: { shape: batch, dtype: 'int32' },
        },
      };
    },
    arrange: ({ a, ...options }) => [a, options],
    describe: ({ settings }) => settings,
    judge: ({ operands: { a } }, { factor, permutation, rank }) =>
      expect(faultOf(a, { factor, permutation, rank })).toBeUndefined(),
  }),
];
