// The row of qr in the table of operations.
import { floatTypes } from '../support/devices.js';
import { generalMatrices } from '../support/general-families.js';
import { type Row, row } from '../support/row.js';
import { expectQr } from './judge.js';

export const qrRows: Row[] = [
  row({
    name: 'qr',
    dtypes: floatTypes,
    sizes: [
      [[], 1],
      [[5], 6],
      [[2, 3], 33],
      [[1], 200],
      [[3000], 9],
    ],
    sample({ batch, n, dtype, variant, seed }) {
      const m = variant % 2 === 0 ? n : n + Math.ceil(n / 3);
      const mode = (['reduced', 'complete', 'reduced', 'reduced'] as const)[variant % 4];
      const inner = mode === 'complete' ? m : n;
      return {
        operands: { a: generalMatrices('normal', [...batch, m, n], dtype, seed) },
        settings: { mode },
        results: {
          q: { shape: [...batch, m, inner], dtype },
          r: { shape: [...batch, inner, n], dtype },
        },
      };
    },
    arrange: ({ a, ...options }) => [a, options],
    describe: ({ settings }) => settings,
    judge: ({ operands: { a } }, { q, r }) => expectQr(a, { q, r }),
  }),
];
