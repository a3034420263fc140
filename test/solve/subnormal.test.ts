// Systems whose matrix and right-hand side are both subnormal, so that the solution is ordinary.
import { expect, test } from 'vitest';

import { choleskySolve, solveSpd, solveTriangular } from '../../lib/index.js';
import { describeDevices, floatTypes, type DeviceId } from '../support/devices.js';
import type { FloatType } from '../support/oracle.js';
import { BACKWARD_BOUND, backwardError, sides, triangles } from '../support/solve-oracle.js';
import type { Dense, Form } from '../support/solve-oracle.js';

/** Even powers of two, some 2^10 above the least subnormal number. */
const TINY = { float32: 2 ** -138, float64: 2 ** -1062 };

/** Batch, n and k, for each route and on both sides of the size that is solved by halves. */
const SIZES = [
  [19, 3, 2],
  [19, 24, 1],
  [2, 24, 30],
  [2, 256, 3],
  [2, 257, 10],
];

function scaled({ data, shape }: Dense, by: (at: number) => number): Dense {
  return { data: data.map((value, at) => value * by(at)), shape };
}

function solveAs(form: Form, t: Dense, b: Dense, device: DeviceId): Promise<Dense> {
  if (form === 'symmetric') return solveSpd(t, b, { device });
  if (form === 'factored') return choleskySolve(t, b, { device });
  return solveTriangular(t, b, { device, transpose: form === 'transposed' });
}

async function errorOf(form: Form, dtype: FloatType, size: number[], id: DeviceId) {
  const [batch, n, k] = size;
  const root = Math.sqrt(TINY[dtype]);
  const unit = form === 'factored' ? root : TINY[dtype];
  const t = scaled(triangles([batch], n, dtype), () => unit);
  // Every third column is far from underflow, and must not be scaled with its neighbours.
  const b = scaled(sides([batch, n, k], dtype), (at) => ((at % k) % 3 === 2 ? root : TINY[dtype]));
  const x = await solveAs(form, t, b, id);
  // The judge works in float64, so it gets the same system at an ordinary scale.
  const over = ({ data, shape }: Dense, by: number): Dense => ({
    data: Float64Array.from(data, (value) => value / by),
    shape,
  });
  return backwardError(form, over(t, unit), over(b, TINY[dtype]), x);
}

describeDevices('a subnormal system', (id) => {
  for (const form of ['symmetric', 'factored', 'plain', 'transposed'] as const) {
    test.for(floatTypes)(`that is ${form} meets the bound in %s`, async (dtype) => {
      for (const size of SIZES) {
        const error = await errorOf(form, dtype, size, id);
        expect(error, size.join(' × ')).toBeLessThanOrEqual(BACKWARD_BOUND);
      }
    });
  }
});
