// A GPU solves against a diagonal square by its inverse, unless that is large. These matrices have
// squares on both sides of that limit, and far past it.
import { normalFrom, seededUniform } from '../support/families.js';
import { describeCholesky, routesFor, twoModes } from '../support/lab.js';
import { takes } from '../support/variants.js';

const CORRELATIONS = [0.9, 0.96, 0.968, 0.97, 0.99, 1 - 1e-5, 1 - 1e-10];

/** Of a process in which each value has about this correlation, or its negative, with the last. */
function series(n: number, correlation: number, uniform: () => number): Float64Array {
  const a = new Float64Array(n * n);
  for (let i = 0; i < n; i++) {
    const step = Math.sign(normalFrom(uniform)) * correlation ** (1 + uniform() / 50);
    a[i * n + i] = 1;
    for (let j = 0; j < i; j++) a[i * n + j] = a[j * n + i] = step * a[(i - 1) * n + j];
  }
  return a;
}

describeCholesky(
  'correlated neighbours',
  (test, setting) => {
    for (const variant of routesFor(setting)) {
      test(
        'a factor keeps its bound',
        async (lab) => {
          const uniform = seededUniform(1);
          for (const n of [24, 64, 140, 400].filter((order) => takes(variant, order))) {
            const data = new Float64Array(CORRELATIONS.length * n * n);
            CORRELATIONS.forEach((one, b) => data.set(series(n, one, uniform), b * n * n));
            const shape = [CORRELATIONS.length, n, n];
            const a = lab.own(await lab.device.upload({ data, shape }));
            await lab.verify({ a, nameOf: (b) => `correlation ${CORRELATIONS[b]}` }, twoModes);
          }
        },
        variant,
      );
    }
  },
  ['cuda'],
  ['full'],
  ['float64'],
);
