// Sums of many equal or tiny terms, whose roundings all go one way. The matrices have a structure
// that lets a few rows stand for the whole, so large orders cost no n³ on the host.
import { beforeAll, describe, expect, test } from 'vitest';

import { withPlan } from '../../lib/internal.js';
import { openDevice, type Device, type Tensor } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { runsOn, takes, variantsFor, type Variant } from '../support/variants.js';

const BOUND = 32;
const EPSILON = { float32: 2 ** -23, float64: 2 ** -52 };
type Float = keyof typeof EPSILON;

/** a − Σ x[i] y[i], as if in twice float64's precision. */
function residual(a: number, x: ArrayLike<number>, y: ArrayLike<number>): number {
  const high = (z: number) => z * 134217729 - (z * 134217729 - z);
  let [sum, lost] = [a, 0];
  for (let i = 0; i < x.length; i++) {
    const [p, q] = [high(x[i]), high(y[i])];
    const term = x[i] * y[i];
    lost -= p * q - term + p * (y[i] - q) + (x[i] - p) * q + (x[i] - p) * (y[i] - q);
    const next = sum - term;
    const moved = next - sum;
    lost += sum - (next - moved) + (-term - moved);
    sum = next;
  }
  return sum + lost;
}

describeDevices('long sums', (id) => {
  let device: Device;
  beforeAll(async () => {
    device = await openDevice(id);
  });

  /** The identity, with `entry` along its last row and `corner` at the end of that. */
  async function arrow(n: number, entry: number, corner: number, dtype: Float): Promise<Tensor> {
    const column = (at: (i: number) => number) =>
      device.upload(
        { data: Float64Array.from({ length: n }, (_, i) => at(i)), shape: [n, 1] },
        { dtype },
      );
    using last = await column((i) => Number(i === n - 1));
    using row = await column((i) => (i === n - 1 ? corner - 1 : entry));
    const a = device.eye(n, { dtype });
    return last.matmul(row, {
      transposeB: true,
      residual: a,
      out: a,
      route: id === 'cpu' ? undefined : 'shallow',
    });
  }

  /** Of the last diagonal element of L Lᵀ, in units of ε. */
  async function cornerError(a: Tensor, { route, plan }: Variant): Promise<number> {
    const n = a.shape[0];
    const lastRow = async (x: Tensor) => {
      using row = x.slice(n - 1, n);
      return (await row.read()).data;
    };
    const corner = (await lastRow(a))[n - 1];
    using l = device.scope(
      () =>
        withPlan(
          (planned) => ({ ...planned, ...plan }),
          () => a.choleskyEx({ route, out: a }),
        ).factor,
    );
    const row = await lastRow(l);
    return Math.abs(residual(corner, row, row)) / (corner * EPSILON[a.dtype as Float]);
  }

  describe.each(['float32', 'float64'] as const)('%s', (dtype) => {
    const variants = variantsFor({ id, dtype, precision: 'full' });
    test.for(variants)('a factor keeps its bound on $name', async (variant, { skip }) => {
      if (!runsOn(variant, device.facts)) skip();
      const large = id === 'cuda' && variant.route === 'blocked' ? [16384] : [];
      const orders = [40, 64, 200, 1024, ...(id === 'cuda' ? [4099] : []), ...large];
      for (const n of orders.filter((order) => takes(variant, order))) {
        // Runs of `width` terms come to just under half a rounding, or all terms to most of the corner.
        const tiny = [1, 16, 64, 256].map((width) => Math.sqrt((0.49 * EPSILON[dtype]) / width));
        for (const entry of [...tiny, Math.sqrt(0.9 / n), Math.sqrt(0.55 / n)]) {
          const error = await cornerError(await arrow(n, entry, 1 + 2 ** -10, dtype), variant);
          expect.soft(error, `n = ${n}, entries of ${entry}`).toBeLessThanOrEqual(BOUND);
        }
      }
    });
  });
});
