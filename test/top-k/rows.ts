// The row of topK in the table of operations.
import { expect } from 'vitest';

import { floatTypes } from '../support/devices.js';
import { type Row, row } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';

export const topKRows: Row[] = [
  row({
    name: 'topK',
    dtypes: floatTypes,
    hostOverlap: true,
    sizes: [
      [[], 1],
      [[2, 3], 33],
      [[2], 17_411],
      [[9000], 100],
    ],
    sample({ batch, n, dtype, variant, seed }) {
      const k = Math.min(n, [3, 1, 40, 8][variant % 4]);
      const shape = [...batch, k];
      return {
        operands: { x: sides([...batch, n], dtype, seed) },
        settings: { k },
        results: { values: { shape, dtype }, indices: { shape, dtype: 'int32' } },
      };
    },
    arrange: ({ x, k, ...options }) => [x, k, options],
    describe: ({ settings }) => settings,
    judge({ operands: { x }, settings: { k } }, { values, indices }) {
      const n = x.shape[x.shape.length - 1];
      let line = x.data;
      const wrong = indices.data.findIndex((index, at) => {
        const rank = at % k;
        if (rank === 0) line = x.data.subarray((at / k) * n, (at / k + 1) * n);
        const value = line[index];
        let ahead = 0;
        for (let i = 0; i < n; i++)
          if (line[i] > value || (line[i] === value && i < index)) ahead++;
        return ahead !== rank || values.data[at] !== value;
      });
      expect(wrong).toBe(-1);
    },
  }),
];
