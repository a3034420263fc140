// alpha and beta that float32 cannot hold, on results that it can.
import { test } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { productVariants, requireAccurate, values, type Trial } from '../support/products.js';

/** alpha and the size of the product, then beta and the size of the residual. */
const SCALES = [
  [1e40, 1e-20, 1, 1e20],
  [-1e-50, 1e30, 1, 1e-20],
  [1e-42, 1e30, 1e-42, 1e30],
  [1, 1e20, -1e45, 1e-25],
  [1, 1e-20, 1e-50, 1e30],
];

const SHAPES = [
  [1, 1, 1],
  [5, 7, 3],
  [2, 40, 70],
  [40, 2, 70],
  [33, 50, 300],
];

function trials(): Trial[] {
  return SCALES.flatMap(([alpha, size, beta, residualSize]) =>
    SHAPES.flatMap(([m, n, k]) => {
      const entry = (random: number): number => random * Math.sqrt(size);
      const a = values([3, m, k], 'float32', 1, entry);
      const b = values([3, k, n], 'float32', 2, entry);
      const residual = values([3, m, n], 'float32', 3, (random) => random * residualSize);
      const label = `alpha ${alpha}, beta ${beta}`;
      return [
        { label, a, b, alpha },
        { label, a, b, alpha, beta, residual },
        { label, a, b, alpha, beta, residual, accumulate: true },
      ];
    }),
  );
}

describeDevices('alpha and beta beyond float32', (id) => {
  test.for(productVariants[id])('$name gives the result that float32 holds', async (variant) => {
    await requireAccurate(await openDevice(id), variant, trials());
  });
});
