// Matrices too large to judge whole: more tiles than a card holds, several launches, 64-bit sizes.
import { expect, test } from 'vitest';

import { openDevice, qr } from '../../lib/index.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { generalMatrices } from '../support/general-families.js';
import { difference, EPSILON, type Matrix, matrixAt } from '../support/general-judges.js';
import { product, transposed } from '../support/general-judges.js';

/** In units of ε. It does not grow with the sides, as LAPACK's ratios let errors do. */
const BOUND = 50;

const lengthOf = ({ data }: Matrix): number => Math.sqrt(data.reduce((sum, x) => sum + x * x, 0));
const missOf = (x: Matrix, of: Matrix): number => lengthOf(difference(x, of)) / lengthOf(of);

describeDevices('large QRs', (id) => {
  // prettier-ignore
  const shapes = id === 'cpu'
    ? [[1, 500, 400], [1, 30_000, 20]]
    : [[1, 2500, 2100], [30, 400, 450], [1, 9000, 500], [1, 100_000, 40], [2, 300_000, 5]];
  for (const dtype of floatTypes) {
    test.each(shapes)(`${dtype}, %i of %i × %i, seen through a vector`, async (batch, m, n) => {
      const a = generalMatrices('normal', [batch, m, n], dtype);
      const results = await qr(a, { device: id });
      const x = matrixAt(generalMatrices('normal', [n, 1], dtype, 2), 0);
      for (let member = 0; member < batch; member++) {
        const q = matrixAt(results.q, member);
        const rx = product(matrixAt(results.r, member), x);
        const qrx = product(q, rx);
        expect(missOf(qrx, product(matrixAt(a, member), x)) / EPSILON[dtype]).toBeLessThan(BOUND);
        const back = transposed(product(transposed(qrx), q));
        expect(missOf(back, rx) / EPSILON[dtype]).toBeLessThan(BOUND + Math.sqrt(m));
      }
    });
  }

  test.runIf(id !== 'cpu')('a watched matrix goes in steps, to the same bits', async () => {
    const device = await openDevice(id);
    using a = device.randn([7000, 7000], { seed: 1 });
    const reports: unknown[] = [];
    using watched = (await qr(a, { mode: 'r', onProgress: (at) => void reports.push(at) })).r;
    using most = device.scope(() => a.qr({ mode: 'r' }).r.sub(watched).abs().max());
    expect(await most.item()).toBe(0);
    expect(reports).not.toEqual([]);
  });

  test.runIf(id !== 'cpu')('reads the last row of 58,720,256 × 37', async ({ skip }) => {
    const device = await openDevice(id);
    if (device.facts.totalMemory < 2 ** 35) skip();
    const [m, n] = [58_720_256, 37];
    using a = device.zeros([m, n]);
    device.scope(() => void a.slice(m - 1, m).copyFrom(device.ones([1, n])));
    using r = a.qr({ mode: 'r' }).r;
    (await r.read()).data.forEach((x, at) => expect(x).toBeCloseTo(at < n ? 1 : 0, 5));
  });
});
