// The ways in which the CPU cuts a product, on both sides of the sizes that choose between them.
import { test } from 'vitest';

import { floatTypes } from '../support/devices.js';
import { describeLevels, expectRight, type MethodCall } from '../support/levels.js';
import { faultOf, resultOf, type Product, type ProductType } from '../support/product-oracle.js';
import { numbersOf, toHost, values } from '../support/products.js';

function callOf(product: Product): MethodCall {
  const { a, b, residual, ...options } = product;
  const self = toHost(a);
  return {
    name: `[${a.shape.join()}] by [${b.shape.join()}] ${JSON.stringify(options)}`,
    self,
    method: 'matmul',
    args: [
      a === b ? self : toHost(b),
      { ...options, route: 'panel', residual: residual && toHost(residual) },
    ],
    judge(result) {
      const got = numbersOf(result);
      const n = result.shape.at(-1) ?? 1;
      const mirror = (at: number): number =>
        at - (at % (n * n)) + (at % n) * n + (Math.floor(at / n) % n);
      const lopsided = a === b && !residual && got.some((value, at) => value !== got[mirror(at)]);
      return lopsided ? 'it is not symmetric' : faultOf(product, got);
    },
  };
}

function withResidual(product: Product): Product {
  const { shape, dtype } = resultOf(product);
  return { ...product, residual: values(shape, dtype, 3), alpha: -0.75, beta: 1.5 };
}

/** Batch, side and depth: around the least mirrored side and depth, one patch, one step and one span. */
const SYMMETRIC = [
  [1, 8, 70],
  [3, 9, 48],
  [3, 17, 47],
  [70, 23, 300],
  [1, 50, 2048],
  [2, 33, 2049],
  [1, 100, 9001],
  [1, 192, 257],
  [1, 193, 64],
  [1, 200, 4200],
];

/** The batches of a and b, then m, n and k. */
const GENERAL: [number[], number[], number, number, number][] = [
  [[90], [90], 24, 24, 28],
  [[90], [], 24, 5, 29],
  [[], [90], 13, 8, 32],
  [[9], [9], 13, 8, 33],
  [[4, 1], [3], 21, 4, 24],
  [[9], [9], 4, 64, 63],
  [[9], [9], 5, 64, 64],
  [[9], [9], 5, 64, 65],
  [[], [], 1601, 31, 17],
  [[], [], 64, 50, 447],
  [[], [], 65, 401, 448],
  [[], [], 128, 20, 1024],
  [[], [], 129, 20, 1025],
  [[2], [], 20, 20, 1536],
  [[], [], 800, 210, 260],
  [[], [], 301, 1, 5000],
  [[], [], 3, 17, 70_000],
  [[], [], 20, 20, 0],
];

function symmetric(dtype: ProductType): Product[] {
  return SYMMETRIC.flatMap(([batch, n, k]) => {
    const tall = values([batch, k, n], dtype, n);
    const flat = { ...tall, shape: [batch, n, k] };
    const gram = { a: tall, b: tall, transposeA: true };
    return [gram, withResidual(gram), { a: flat, b: flat, transposeB: true }];
  });
}

function general(dtype: ProductType): Product[] {
  return GENERAL.flatMap(([aBatch, bBatch, m, n, k], index) =>
    [0, 1, 2, 3].map((form) => {
      const [transposeA, transposeB] = [form >= 2, form % 2 === 1];
      const a = values([...aBatch, ...(transposeA ? [k, m] : [m, k])], dtype, 1);
      const b = values([...bBatch, ...(transposeB ? [n, k] : [k, n])], dtype, 2);
      const product = { a, b, transposeA, transposeB };
      return (index + form) % 2 === 0 ? product : withResidual(product);
    }),
  );
}

/** Equal terms round the same way at every step, which is the worst for a long chain. */
function equalTerms(dtype: ProductType): Product[] {
  return [28, 256, 447, 448, 1535, 1536, 4097, 300_000].flatMap((k) =>
    [0.1, 0.7, 1 / 3].map((entry) => {
      const x = values([k, 9], dtype, 1, (_, __, column) => entry + column / 7);
      return { a: x, b: x, transposeA: true };
    }),
  );
}

describeLevels('the layouts of a product', (simd) => {
  test.for([...floatTypes, 'float16'] as const)('%s XᵀX and XXᵀ are exactly symmetric', (dtype) => {
    expectRight(simd, symmetric(dtype).map(callOf));
  });

  test.for(floatTypes)('%s operands may be stored either way', (dtype) => {
    expectRight(simd, general(dtype).map(callOf));
  });

  test('float32 sums of equal terms stay within the bound', () => {
    expectRight(simd, equalTerms('float32').map(callOf));
  });
});
