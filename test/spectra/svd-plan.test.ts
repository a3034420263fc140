// The GPU routes of svd, lstsq and pinv on recorded cards, without an addon.
import { describe, expect, test } from 'vitest';

import { planGpuLstsq, planGpuPinv } from '../../lib/plan/lstsq-gpu.js';
import type { LstsqProblem, SvdProblem } from '../../lib/plan/spectra-types.js';
import { planGpuSvd } from '../../lib/plan/svd-gpu.js';
import { switches } from '../../lib/switches.js';
import { cards } from '../support/cards.js';

describe.each(Object.values(cards))('svd and lstsq on the $name', (card) => {
  const common = { batch: 1000, m: 8, n: 8, dtype: 'float64' } as const;
  const svd = (change: Partial<SvdProblem>) =>
    planGpuSvd({ ...common, vectors: true, full: false, ...change }, card, switches());
  const lstsq = (change: Partial<LstsqProblem>) =>
    planGpuLstsq(
      { ...common, matrices: change.batch ?? common.batch, k: 1, ridged: false, ...change },
      card,
      switches(),
    );

  test.each<[Partial<SvdProblem>, string]>([
    [{ batch: 5e6, m: 3, n: 3 }, 'tiny'],
    [{ m: 3, n: 12 }, 'tiny'],
    [{ dtype: 'float32' }, 'tiny'],
    [{}, 'small'],
    [{ m: 4, n: 3, full: true }, 'small'],
    [{ batch: 1e4, m: 40, n: 40 }, 'small'],
    [{ batch: 10, m: 40, n: 40 }, 'divided'],
    [{ m: 3, n: 100 }, 'small'],
    [{ m: 200, n: 200 }, 'divided'],
    [{ batch: 1, m: 16384, n: 20000 }, 'divided'],
    [{ m: 1000, n: 200 }, 'tall'],
    [{ batch: 1, m: 5, n: 5e7 }, 'tall'],
    [{ m: 250, n: 3, full: true }, 'tall'],
    [{ route: 'divided' }, 'divided'],
    [{ route: 'tall' }, 'tall'],
  ])('svd of %j takes %s', (change, route) => {
    expect(svd(change).route).toBe(route);
  });

  test.each<[Partial<LstsqProblem>, string]>([
    [{ m: 10, n: 3 }, 'small'],
    [{ m: 3, n: 10, k: 0 }, 'small'],
    [{ m: 5000, n: 24 }, 'tall'],
    [{ m: 24, n: 5000 }, 'tall'],
    [{ batch: 1, m: 2e6, n: 300 }, 'blocked'],
    [{ m: 10, n: 3, k: 1e5 }, 'blocked'],
    [{ m: 100, n: 20, matrices: 1 }, 'blocked'],
    [{ route: 'blocked' }, 'blocked'],
  ])('lstsq of %j takes %s', (change, route) => {
    expect(lstsq(change).route).toBe(route);
  });

  test('pinv has as many right-hand sides as the shorter side', () => {
    expect(planGpuPinv({ ...common, m: 1e5, n: 4 }, card, switches()).route).toBe('tall');
  });

  test('refuses a forced route that the matrix does not fit', () => {
    expect(() => svd({ route: 'tiny' })).toThrow(/registers/);
    expect(() => svd({ m: 300, n: 300, route: 'small' })).toThrow(/shared memory/);
    expect(() => svd({ m: 2 ** 22, route: 'divided' })).toThrow(/sides up to/);
    expect(() => lstsq({ m: 900, n: 300, route: 'tall' })).toThrow(/shared memory/);
  });

  test('gives a block whole warps, whose matrices fit its shared memory', () => {
    for (const batch of [1, 300, 7000, 3e6]) {
      for (let n = 1; n <= 64; n++) {
        const { members, workers } = svd({ batch, m: n, n, route: 'small' }).chip ?? {};
        const threads = Number(members) * Number(workers);
        expect([threads % 32, threads > 0, threads <= 256]).toEqual([0, true, true]);
        expect(Number(members) * 16 * n * (n + 3)).toBeLessThan(card.sharedMemoryPerBlock);
      }
    }
  });

  test('bounds the workspace by taking the batch in groups', () => {
    const large = { batch: 1e5, m: 500, n: 500 };
    for (const { groupSize } of [svd(large), svd({ ...large, m: 5000 }), lstsq(large)]) {
      expect(groupSize).toBeGreaterThan(1);
      expect(groupSize * 8 * 6 * 500 ** 2).toBeLessThan(card.totalMemory / 16);
    }
  });
});
