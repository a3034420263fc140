// GPU routing, on the facts of several cards. No addon is needed.
import { describe, expect, it } from 'vitest';

import { planGpuCholesky } from '../../lib/plan/cholesky-gpu.js';
import type { CholeskyPlan, CholeskyProblem, DeviceFacts } from '../../lib/plan/types.js';
import { cards } from '../support/cards.js';

function plan(
  facts: DeviceFacts,
  batch: number,
  n: number,
  rest: Partial<CholeskyProblem> = {},
): CholeskyPlan {
  return planGpuCholesky(
    { batch, n, dtype: 'float32', upper: false, precision: 'full', ...rest },
    facts,
  );
}

describe.each(Object.values(cards))('the plan for an $name', (facts) => {
  it('moves from registers to one block to many as n grows', () => {
    const routes = [4, 32, 100, 1000, 30000].map((n) => plan(facts, 3, n).route);
    expect(routes).toEqual(['warp', 'warp', 'block', 'mcta', 'blocked']);
  });

  it('gives a block to each matrix only when that fills the card', () => {
    const { multiprocessors } = facts;
    const batches = [
      multiprocessors / 2,
      multiprocessors,
      multiprocessors + 1,
      9 * multiprocessors + 1,
    ];
    const routes = batches.map((batch) => plan(facts, batch, 500).route);
    expect(routes).toEqual(['mcta', 'block', 'mcta', 'block']);
  });

  it('uses wgmma only where there is any, and cuBLASLt only where it is installed', () => {
    for (const precision of ['full', 'float16', 'float8'] as const) {
      expect(plan(facts, 1, 30000, { precision }).hopper).toBe(facts.computeCapability === 90);
      expect(plan({ ...facts, cublasLt: false }, 1, 30000, { precision }).cublasLt).toBe(false);
    }
    expect(plan(facts, 1, 30000).cublasLt).toBe(!facts.hopper);
  });

  it('never narrows the arithmetic unless asked', () => {
    for (const n of [8, 100, 1000, 30000]) {
      expect(plan(facts, 2, n).precision).toBe('full');
      expect(plan(facts, 2, n, { precision: 'float32' }).precision).toBe('full');
      expect(plan(facts, 2, n, { precision: 'float16' }).precision).not.toBe('float8');
    }
  });

  it('cuts a batch into even groups of at least one matrix', () => {
    for (const [batch, n] of [
      [1, 32768],
      [257, 4096],
      [100000, 300],
    ]) {
      const { groupSize } = plan(facts, batch, n, { route: 'mcta' });
      const groups = Math.ceil(batch / groupSize);
      expect(groupSize).toBe(Math.ceil(batch / groups));
      const tiles = Math.ceil(n / 128);
      const packedTiles = (groupSize * tiles * (tiles - 1)) / 2;
      expect(packedTiles * 2 ** 16).toBeLessThan(0.6 * batch * n * n * 4 + 2 ** 28);
    }
  });

  it('refuses a route that cannot take the shape', () => {
    expect(() => plan(facts, 1, 65, { route: 'warp' })).toThrow(/at most 64.+65/);
    expect(() => plan(facts, 1, 8, { route: 'panel' })).toThrow(/'blocked' on cuda:0/);
  });
});

it('keeps a matrix in shared memory as far as each card allows', () => {
  const largest = (facts: DeviceFacts): number => {
    let n = 64;
    while (plan(facts, 1, n + 1).resident) n++;
    return n;
  };
  expect([cards.rtx4090, cards.a100, cards.h100].map(largest)).toEqual([176, 240, 288]);
});

describe("'float8'", () => {
  const float8 = { precision: 'float8' } as const;

  it('runs in FP8 through cuBLASLt from n = 16384, or on a forced route from 8192', () => {
    for (const facts of [cards.rtx4090, cards.h100, cards.b200]) {
      const expected = { precision: 'float8', cublasLt: true };
      expect(plan(facts, 1, 16384, float8)).toMatchObject(expected);
      expect(plan(facts, 1, 8192, { ...float8, route: 'blocked' })).toMatchObject(expected);
    }
  });

  it.each([
    [cards.h100, 8191, /starts at n = 8192/],
    [cards.h100, 12000, /FP8 would not save a tenth/],
    [cards.a100, 16384, /A100 has no FP8/],
    [{ ...cards.h100, cublasLt: false }, 16384, /needs cuBLASLt/],
  ])("otherwise runs as 'float16', and says why (%#)", (facts, n, why) => {
    const { precision, reason } = plan(facts, 1, n, float8);
    expect(precision).toBe('float16');
    expect(reason).toContain("'float8' runs as 'float16'");
    expect(reason).toMatch(why);
  });
});

describe.each(['float16', 'float8'] as const)("'%s'", (precision) => {
  it.each([
    [1024, 64],
    [20000, 100],
    [3, 700],
    [1, 1500],
  ])('runs wider, and says so, where FP16 does not pay: %i of n = %i', (batch, n) => {
    const { precision: planned, reason } = plan(cards.h100, batch, n, { precision });
    expect(planned).toBe('full');
    expect(reason).toContain(`'${precision}' runs as 'full': FP16 would not save a tenth`);
    expect(plan(cards.h100, batch, n, { precision, route: 'mcta' }).precision).toBe('float16');
  });

  it.each([
    [700, 500],
    [50, 1100],
    [1, 7000],
  ])('runs in FP16 where products are much of the work: %i of n = %i', (batch, n) => {
    expect(plan(cards.h100, batch, n, { precision }).precision).toBe('float16');
  });

  it('falls back to float32 for float64 input', () => {
    expect(plan(cards.h100, 1, 3000, { precision, dtype: 'float64' }).precision).toBe('float32');
  });

  it('narrows float64 at a lower order where FP64 is slow', () => {
    const wide = { precision, dtype: 'float64' } as const;
    expect(plan(cards.h100, 1, 1000, wide).reason).toContain(`'${precision}' runs as 'full'`);
    expect(plan(cards.rtx4090, 1, 1000, wide).precision).toBe('float32');
  });

  it('pays sooner on a card with fewer multiprocessors', () => {
    const small = { ...cards.h100, multiprocessors: 8 };
    expect(plan(small, 1, 1500, { precision }).precision).toBe('float16');
  });
});
