// Products that no band of rows can cut, made in steps of thread blocks. A caller who follows the
// progress gets the steps that a card with a time limit needs.
import { expect, test } from 'vitest';

import { matmul, openDevice } from '../../lib/index.js';
import { withMatmulPlan } from '../../lib/internal.js';
import { describeGpu } from '../support/devices.js';

const PORTABLE_TILES = { hopper: false, tileRows: 64, tileColumns: 64 };

describeGpu('XᵀX in steps', () => {
  test.each([
    ['tiled', 7001, 21_000, { ...PORTABLE_TILES, splits: 1 }],
    ['tiled', 3001, 60_000, { ...PORTABLE_TILES, splits: 3 }],
    ['tensor', 7001, 21_000, {}],
    ['plain', 7001, 21_000, {}],
    ['thin', 2001, 33_000, {}],
  ] as const)(
    "has the bits of one launch on route '%s', with n = %i",
    async (route, n, k, plan) => {
      const device = await openDevice('cuda');
      const x = device.randn([k, n], { seed: 1 });
      const [whole, stepped] = [undefined, () => {}].map((onProgress) =>
        withMatmulPlan(
          (planned) => ({ ...planned, ...plan }),
          () => matmul(x, x, { transposeA: true, route, onProgress }),
        ),
      );
      const tensors = [x, await whole, await stepped];
      const checks = device.scope(() => [
        tensors[1].sub(tensors[2]).abs().max(),
        tensors[2].diagonal().min(),
      ]);
      const [difference, least] = await Promise.all(checks.map((one) => one.read()));
      for (const one of [...tensors, ...checks]) one.dispose();
      expect(difference.data[0]).toBe(0);
      expect(least.data[0] / k).toBeGreaterThan(0.9);
    },
  );
});
