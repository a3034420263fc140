// The rows of linear, quantize and dequantize in the table of operations.
import { expect } from 'vitest';

import type { HostArray, QuantizedArray } from '../../lib/index.js';
import { expectProduct } from '../matmul/rows.js';
import { decodeBlocks, layouts, quantizedTypes, randomBlocks } from '../support/blocks.js';
import { floatTypes } from '../support/devices.js';
import { countOf } from '../support/elements.js';
import { breachOfBound, expectedProduct } from '../support/linear-oracle.js';
import { dtypeOf, type Feature, type Recipe, type Row, row, type Sample } from '../support/row.js';
import { type Size, TOKEN_SIZES } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';
import { firstDifference, relativeSquaredError } from '../support/weight-samples.js';

const K = 256;

interface Layer<Weights> extends Sample {
  operands: { x: HostArray; residual: HostArray } & Record<string, HostArray>;
  weights: { weights: Weights & (HostArray | QuantizedArray) };
  settings: { activation: 'silu' | 'gelu' };
}

function layer<Weights extends HostArray | QuantizedArray>(
  { batch, n, dtype, variant, seed }: Recipe,
  weights: Weights,
): Layer<Weights> {
  const x = sides([...batch, K], dtype, seed);
  const gate: Record<string, HostArray> = variant % 2 ? { gate: sides(x.shape, dtype, -seed) } : {};
  return {
    operands: { x, residual: sides([...batch, n], dtype, seed + 1000), ...gate },
    weights: { weights },
    settings: { activation: variant % 4 === 3 ? 'gelu' : 'silu' },
    results: { product: { shape: [...batch, n], dtype } },
  };
}

/** Host weights, as `explain` takes them. */
export function described(weights: HostArray | QuantizedArray): object {
  return { type: 'bytes' in weights ? weights.type : dtypeOf(weights), shape: weights.shape };
}

const linear = {
  name: 'linear',
  sizes: TOKEN_SIZES,
  positive: true,
  inPlace: 'residual',
  arrange: ({ x, weights, ...options }: Record<string, unknown>) => [x, weights, options],
  describe: ({ operands, weights, settings }: Layer<HostArray | QuantizedArray>) => ({
    ...settings,
    weights: described(weights.weights),
    gate: 'gate' in operands,
  }),
};

/** They run on the CPU, on host data. n counts the blocks of a row. */
const conversion = {
  lacks: ['method', 'tensors', 'ring', 'deviceList', 'explain', 'route'] as Feature[],
  dtypes: ['float32'] as const,
  sizes: [
    [[], 1],
    [[2, 3], 2],
    [[300], 5],
  ] as Size[],
  positive: true,
};

/** Twice what a uniform value loses to the nearest of 16 or 255 levels. */
const QUANTIZED_ERROR = { Q4_K: 2 / 15 ** 2, Q8_0: 2 / 254 ** 2 };

export const linearRows: Row[] = [
  row({
    ...linear,
    title: 'linear with quantised weights',
    dtypes: ['float32'],
    sample(recipe) {
      const type = quantizedTypes[recipe.variant % quantizedTypes.length];
      return layer(recipe, randomBlocks(type, [recipe.n, K]));
    },
    judge({ operands, weights, settings }, { product }) {
      const values = decodeBlocks(weights.weights as QuantizedArray);
      const expected = expectedProduct({ ...operands, ...settings }, values);
      expect(breachOfBound(product, expected)).toBeUndefined();
    },
  }),
  row({
    ...linear,
    title: 'linear with dense weights',
    dtypes: floatTypes,
    sample: (recipe) => layer(recipe, sides([recipe.n, K], recipe.dtype, 77)),
    judge({ operands: { x, ...rest }, weights, settings }, { product }) {
      const operands = { a: x, b: weights.weights as HostArray, ...rest };
      expectProduct(operands, { ...settings, transposeB: true }, product);
    },
  }),
  row({
    ...conversion,
    name: 'quantize',
    sample({ batch, n, variant, seed }) {
      const type = variant % 2 ? 'Q4_K' : 'Q8_0';
      const { weights, bytes } = layouts[type];
      return {
        operands: { a: sides([...batch, n * weights], 'float32', seed) },
        settings: { type } as const,
        results: { blocks: { shape: [countOf(batch) * n * bytes], dtype: 'bytes' } },
      };
    },
    arrange: ({ a, type, ...options }) => [a, type, options],
    judge({ operands: { a }, settings: { type } }, { blocks }) {
      const values = decodeBlocks({ type, shape: a.shape, bytes: blocks.data as never });
      expect(relativeSquaredError(values, a.data)).toBeLessThanOrEqual(QUANTIZED_ERROR[type]);
    },
  }),
  row({
    ...conversion,
    name: 'dequantize',
    lacks: [...conversion.lacks, 'streaming'],
    sample({ batch, n, variant, seed }) {
      const type = quantizedTypes[variant % quantizedTypes.length];
      const q = randomBlocks(type, [...batch, n * layouts[type].weights], seed);
      const results = { values: { shape: [...q.shape], dtype: 'float32' } } as const;
      return { operands: {}, settings: { q }, results: results as Sample['results'] };
    },
    arrange: ({ q, ...options }) => [q, options],
    judge({ settings: { q } }, { values }) {
      expect(firstDifference(values.data, decodeBlocks(q))).toBe(-1);
    },
  }),
];
