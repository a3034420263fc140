// The CPU's route for tiny systems with many columns, on both sides of its limits.
import { expect, test } from 'vitest';

import { explain, solveTriangular } from '../../lib/index.js';
import { describeOn } from '../support/devices.js';
import { BACKWARD_BOUND, backwardError, sides, triangles } from '../support/solve-oracle.js';

describeOn('cpu', 'a tiny system', () => {
  test.for([
    { n: 4, k: 32, route: 'interleaved' },
    { n: 4, k: 33, route: 'panel' },
    { n: 5, k: 32, route: 'panel' },
  ])('of order $n with $k columns takes $route', async ({ n, k, route }) => {
    const [t, b] = [triangles([37], n, 'float64'), sides([37, n, k], 'float64')];
    const options = { device: 'cpu' } as const;
    const problem = { shape: t.shape, otherShape: b.shape, dtype: 'float64', ...options } as const;
    expect(await explain('solveTriangular', problem)).toMatchObject({ route });
    const x = await solveTriangular(t, b, options);
    expect(backwardError('plain', t, b, x)).toBeLessThanOrEqual(BACKWARD_BOUND);
  });
});
