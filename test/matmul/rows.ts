// The row of matmul in the table of operations.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { floatTypes } from '../support/devices.js';
import { faultOf, type Product, type ProductType } from '../support/product-oracle.js';
import { dtypeOf, type Row, row, SQUARE_SIZES } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';
import { mapValues } from '../support/trial.js';

export function expectProduct(
  operands: Record<string, HostArray>,
  settings: Partial<Product>,
  product: HostArray,
): void {
  const exact = mapValues(operands, (array) => ({
    data: new Float64Array(array.data),
    shape: array.shape,
    dtype: dtypeOf(array) as ProductType,
  }));
  const described = { ...exact, ...settings } as Product;
  expect(faultOf(described, new Float64Array(product.data))).toBeUndefined();
}

export const matmulRows: Row[] = [
  row({
    name: 'matmul',
    dtypes: floatTypes,
    sizes: SQUARE_SIZES,
    inPlace: 'residual',
    // n is the inner size, so with 0 the result is the residual's share.
    sample({ batch, n, dtype, variant, seed }) {
      const [transposeB, gated, shared] = [variant % 2 === 1, variant % 4 > 1, variant % 3 === 2];
      const [rows, columns] = [n + 1, variant % 5 === 3 ? 2 : n + 2];
      const matrix = transposeB ? [columns, n] : [n, columns];
      const shape = [...batch, rows, columns];
      const a = sides([...batch, rows, n], dtype, seed);
      const b = sides([...(shared ? [] : batch), ...matrix], dtype, seed + 1000);
      const gate: Record<string, HostArray> = gated ? { gate: sides(a.shape, dtype, -seed) } : {};
      return {
        operands: { a, b, residual: sides(shape, dtype, seed + 2000), ...gate },
        settings: { transposeB, alpha: 0.5, beta: -2 },
        results: { product: { shape, dtype } },
      };
    },
    arrange: ({ a, b, ...options }) => [a, b, options],
    describe: ({ operands, settings }) => ({
      ...settings,
      otherShape: operands.b.shape,
      residualShape: operands.residual.shape,
      gate: 'gate' in operands,
    }),
    judge: ({ operands, settings }, { product }) => expectProduct(operands, settings, product),
  }),
];
