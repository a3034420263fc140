// How a dense product is laid out, routed and placed. None of this needs a device.
import { describe, expect, test } from 'vitest';

import { layOut } from '../../lib/ops/matmul/layout.js';
import { planGpuMatmul } from '../../lib/plan/matmul-gpu.js';
import { TILES } from '../../lib/plan/matmul-tiles.js';
import type { MatmulProblem } from '../../lib/plan/matmul-types.js';
import { preferForMatmul } from '../../lib/plan/placement.js';
import { cards } from '../support/cards.js';

function problem(
  m: number,
  n: number,
  k: number,
  rest: Partial<MatmulProblem> = {},
): MatmulProblem {
  return { batch: 1, m, n, k, dtype: 'float32', gated: false, precision: 'full', ...rest };
}

describe.each(Object.entries(cards))('the GPU planner on %s', (_, card) => {
  const plan = (...given: Parameters<typeof problem>) => planGpuMatmul(problem(...given), card);

  test.each([
    [problem(6, 6, 6, { batch: 2 ** 20 }), 'tiny'],
    [problem(3, 3, 0), 'tiny'],
    [problem(1, 1, 10_000_000), 'thin'],
    [problem(32, 32, 100_000), 'tiled'],
    [problem(100, 100, 100), 'tiled'],
    [problem(4096, 4096, 4), 'shallow'],
    [problem(4096, 4096, 4096), 'tensor'],
    [problem(4096, 4096, 4096, { dtype: 'float64' }), card.hopper ? 'bulk' : 'tiled'],
    [problem(4096, 4096, 4096, { dtype: 'float16' }), card.hopper ? 'bulk' : 'tiled'],
    [problem(512, 512, 2 ** 17 + 1), 'tiled'],
    [problem(1, 4096, 4096, { gated: true }), 'thin'],
    [problem(32, 32, 100_000, { dtypes: { a: 'float32', b: 'float16' } }), 'thin'],
    [problem(100, 100, 100, { gated: true }), 'plain'],
    [problem(256, 256, 64, { batch: 512, gated: true }), 'tensor'],
  ])('routes %j to %s', (given, route) => {
    expect(planGpuMatmul(given, card)).toMatchObject({ route, precision: 'full', cublasLt: false });
  });

  test('splits k only where the tiles would not fill the card', () => {
    expect(plan(100, 100, 2_000_000).splits).toBeGreaterThanOrEqual(card.multiprocessors / 10);
    expect(plan(100, 100, 2000, { batch: 100_000 }).splits).toBe(1);
    expect(plan(100, 100, 100).splits).toBe(1);
  });

  test('stacks narrow members that share a large operand, unless there is a residual', () => {
    const layout = layOut({ a: [500, 2000], b: [9000, 2000, 3] });
    const dtypes = { a: 'float32', b: 'float32' } as const;
    const stacked = plan(500, 3, 2000, { batch: 9000, layout, dtypes });
    expect(stacked.reason).toMatch(/across stacked members/);
    expect(stacked.tileColumns).toBeGreaterThanOrEqual(128);
    const added = { batch: 9000, layout, dtypes: { ...dtypes, residual: 'float32' } } as const;
    expect(plan(500, 3, 2000, added).reason).not.toMatch(/stacked/);
  });

  test('takes only tiles that the card has room for, and square ones for a mirror', () => {
    for (const dtype of ['float16', 'float32', 'float64'] as const) {
      for (const n of [9, 70, 300, 5000]) {
        const { tileRows, tileColumns, hopper } = plan(n, n, 999, {
          dtype,
          route: 'tiled',
          symmetric: true,
        });
        const tile = TILES[hopper ? 'picked' : 'tiled'][dtype]?.tiles.find(
          ({ longer, shorter }) => longer === tileRows && shorter === tileColumns,
        );
        expect(1024 * (tile?.kibibytes ?? NaN)).toBeLessThanOrEqual(card.sharedMemoryPerBlock);
        expect(tileRows === tileColumns || n <= tileColumns || dtype === 'float16').toBe(true);
      }
    }
  });

  test('narrows only when asked, and only on tensor cores', () => {
    const asked = { precision: 'float16' } as const;
    expect(plan(4096, 4096, 4096, asked)).toMatchObject({ ...asked, hopper: card.hopper });
    expect(plan(1, 1024, 1024, asked).precision).toBe('full');
    expect(plan(1, 1024, 1024, asked).reason).toMatch(/runs as 'full'/);
  });

  test('gives cuBLASLt only large float16 products without a gate', () => {
    const large = problem(8192, 8192, 8192, { precision: 'float16' });
    expect(planGpuMatmul(large, card).cublasLt).toBe(true);
    expect(planGpuMatmul({ ...large, gated: true }, card).cublasLt).toBe(false);
    expect(planGpuMatmul({ ...large, m: 256, n: 256, k: 256, batch: 1e4 }, card).cublasLt).toBe(
      false,
    );
    expect(planGpuMatmul(large, { ...card, cublasLt: false }).cublasLt).toBe(false);
    const timed = { ...card, timeLimit: true };
    expect(planGpuMatmul(large, timed).cublasLt).toBe(true);
    expect(planGpuMatmul({ ...large, m: 2 ** 16 }, timed).cublasLt).toBe(false);
  });

  test('bounds the workspace', () => {
    expect(plan(129, 128, 129, { batch: 1e6, route: 'tensor' }).groupSize).toBe(
      Math.floor(2 ** 29 / (384 * 256 * 4)),
    );
    const layout = layOut({ a: [4096, 256], b: [1e6, 256, 128] });
    expect(plan(4096, 128, 256, { batch: 1e6, layout, route: 'tensor' }).groupSize).toBe(
      2 ** 29 / (128 * 256 * 4),
    );
    const long = layOut({ a: [65536, 40_000], b: [64, 40_000, 160] });
    const split = plan(65536, 160, 40_000, { batch: 64, layout: long, dtype: 'float16' });
    const parts = split.splits > 1 ? split.splits * 65536 * 160 * 4 : 0;
    expect(split.groupSize * parts).toBeLessThanOrEqual(2 ** 29);
    expect(plan(32768, 32768, 32768, { batch: 2 }).groupSize).toBe(1);
  });

  test('takes a forced route that fits, and refuses the others', () => {
    expect(plan(32, 32, 32, { route: 'tiny' }).route).toBe('tiny');
    expect(plan(999, 999, 0, { route: 'thin' }).route).toBe('thin');
    expect(plan(1, 1, 1, { route: 'tensor' }).route).toBe('tensor');
    expect(() => plan(32, 33, 32, { route: 'tiny' })).toThrow(/at most 32/);
    expect(() => plan(9, 9, 0, { route: 'tensor' })).toThrow(/k = 0/);
    expect(() => plan(9, 9, 9, { route: 'tensor', dtype: 'float64' })).toThrow(/received float64/);
    expect(() => plan(9, 9, 9, { route: 'tiled', gated: true })).toThrow(/received a gate/);
    expect(() => plan(9, 9, 17, { route: 'shallow' })).toThrow(/k = 17/);
    expect(() => plan(9, 9, 9, { route: 'bulk' })).toThrow(/or float64 without a gate on Hopper/);
    expect(() => plan(9, 9, 9, { route: 'panel' })).toThrow(/on cuda:0/);
  });
});

describe('where FP64 is slow', () => {
  const plans = (...given: Parameters<typeof problem>) =>
    [cards.rtx4090, { ...cards.rtx4090, float64Slowdown: 2 }].map((card) =>
      planGpuMatmul({ ...problem(...given), dtype: 'float64' }, card),
    );

  test.each([
    [3, 3, 100],
    [2, 9, 1000],
    [256, 1, 256],
  ])('members of %i × %i with k = %i are not padded to tiles', (m, n, k) => {
    const [slow, fast] = plans(m, n, k, { batch: 20_000 });
    expect(slow.route).toBe('thin');
    expect(fast.route).not.toBe('thin');
  });

  test.each([90, 200, 333, 700])('a product of order %i is spread over the card', (n) => {
    const [{ tileRows, tileColumns, splits }] = plans(n, n, n);
    const blocks = Math.ceil(n / tileRows) * Math.ceil(n / tileColumns) * splits;
    expect(blocks).toBeGreaterThanOrEqual(
      Math.min((n / 16) ** 2, cards.rtx4090.multiprocessors / 1.5),
    );
  });
});

describe('the layout', () => {
  test.each([
    [[2, 3, 1, 4, 6, 6], [2, 3, 1, 4, 6, 6], [24], 6],
    [[2, 3, 4, 6, 6], [4, 6, 6], [6, 4], 6],
    [[1000, 6, 6], [6, 6], [1000], 6],
    [[10, 100, 1, 768], [768, 768], [], 1000],
    [[1024, 64, 64], [64, 64], [16], 4096],
    [[8, 512, 64], [64, 64], [8], 512],
  ])('makes %j by %j a batch of %j with %i rows', (a, b, batchSizes, m) => {
    expect(layOut({ a, b })).toMatchObject({ batchSizes, m });
  });

  test('stacks no members whose rows are not evenly spaced, or that must be kept', () => {
    const [a, b] = [
      [9, 40, 40],
      [40, 40],
    ];
    expect(layOut({ a, b }, { transposeA: true }).m).toBe(40);
    expect(layOut({ a, b }, { keepMembers: true }).m).toBe(40);
    expect(layOut({ a, b, residual: [40, 40] }).m).toBe(40);
    expect(layOut({ a, b, residual: [40] }).m).toBe(360);
  });

  test('refuses more batch axes than a back end takes', () => {
    const alternating = (first: number): number[] =>
      Array.from({ length: 11 }, (_, axis) => (axis >= 9 || axis % 2 === first ? 2 : 1));
    expect(() => layOut({ a: alternating(0), b: alternating(1) })).toThrow(/at most 8/);
  });
});

test("'auto' sends to a GPU only the products that repay the copies", () => {
  const cpu = { ...cards.h100, kind: 'cpu', threads: 16, simd: 'avx512' } as const;
  const prefer = (n: number, rest: Partial<MatmulProblem> = {}) => {
    const items = rest.batch ?? 1;
    const resultBytes = items * n * n * 4;
    const traffic = { sharedBytes: 0, streamedBytes: 2 * resultBytes, resultBytes, items };
    return preferForMatmul(problem(n, n, n, rest), traffic, cpu);
  };
  expect(prefer(64).kind).toBe('cpu');
  expect(prefer(6, { batch: 2 ** 20 }).kind).toBe('cpu');
  expect(prefer(4096)).toMatchObject({ kind: 'cuda', forced: false });
  expect(prefer(4096, { dtype: 'float64' }).kind).toBe('cuda');
});
