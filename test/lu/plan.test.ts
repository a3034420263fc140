// The routes of LU on recorded cards, without an addon.
import { describe, expect, test } from 'vitest';

import { planLu } from '../../lib/plan/lu.js';
import type { LuPlan, LuProblem } from '../../lib/plan/lu-types.js';
import { DEFAULT_SWITCHES, type Switches } from '../../lib/switches.js';
import { cards } from '../support/cards.js';
import { failure, thrownBy } from '../support/samples.js';

type Change = Partial<LuProblem>;

const small = { ...cards.rtx4090, name: 'small card', multiprocessors: 16 };

describe.each([...Object.values(cards), small])('LU on the $name', (card) => {
  function plan(change: Change, switches?: Partial<Switches>): LuPlan {
    const { batch = 100 } = change;
    const problem: LuProblem = {
      ...{ op: 'solve', batch, matrices: batch, sides: batch, n: 16, k: 1 },
      ...{ dtype: 'float32', judged: false },
    };
    return planLu({ ...problem, ...change }, card, { ...DEFAULT_SWITCHES, ...switches });
  }

  test.each<[Change, string, boolean]>([
    [{ n: 12 }, 'thread', true],
    [{ n: 4, k: 5 }, 'thread', false],
    [{ n: 13 }, 'warp', true],
    [{ n: 8, dtype: 'float64' }, 'thread', true],
    [{ n: 9, dtype: 'float64' }, 'warp', true],
    [{ n: 32, op: 'inv', k: 32 }, 'warp', true],
    [{ op: 'det', k: 0 }, 'warp', true],
    [{ op: 'rcond', k: 0 }, 'warp', false],
    [{ sides: 1 }, 'warp', true],
    [{ sides: 10 }, 'warp', false],
    [{ matrices: 1 }, 'warp', false],
    [{ judged: true }, 'warp', false],
    [{ n: 33 }, 'block', true],
    [{ n: 33, k: 9 }, 'block', false],
    [{ n: 33, op: 'inv', k: 33 }, 'block', false],
    [{ n: 152 }, 'block', true],
    [{ n: 193 }, 'blocked', false],
    [{ n: 104, dtype: 'float64' }, 'block', true],
    [{ n: 169, dtype: 'float64' }, 'blocked', false],
  ])('%j takes %s', (change, route, fused) => {
    expect(plan(change)).toMatchObject({ route, fused });
  });

  test('refuses a route that cannot take the call', () => {
    for (const route of ['thread', 'panel'] as const) {
      expect(thrownBy(() => plan({ route }))).toEqual(failure('ERR_OPTION', /route/));
    }
  });

  test.each([
    ['float32', 144],
    ['float64', 304],
  ] as const)('fits its %s panels to the card', (dtype, lineBytes) => {
    for (const [batch, n] of [1, 300].flatMap((of) => [200, 3000, 50_000].map((n) => [of, n]))) {
      const { sharedRows, mostBlocks } = plan({ batch, n, dtype });
      const lines = sharedRows + mostBlocks;
      expect(lines * lineBytes).toBeLessThan(card.sharedMemoryPerBlock - 2048);
      expect(sharedRows % 32).toBe(0);
      expect(2 * mostBlocks).toBeLessThanOrEqual(card.multiprocessors);
    }
  });

  test('takes one panel for few matrices, and narrow ones for many in float64', () => {
    const widthOf = (change: Change): number => plan({ n: 200, ...change }).panelWidth;
    const many = { batch: 5000 };
    expect([widthOf({ batch: 1 }), widthOf(many), widthOf({ ...many, dtype: 'float64' })]).toEqual([
      200, 128, 64,
    ]);
  });

  test('keeps the panels of a huge batch to a small part of the card', () => {
    const { batch, panelWidth } = plan({ batch: 1e6, n: 300 });
    expect(batch * 300 * panelWidth * 4).toBeLessThan(card.totalMemory / 32);
    expect(batch).toBeGreaterThan(card.multiprocessors);
  });

  test('obeys the switches, and says so', () => {
    expect(plan({ n: 5000 }, { cooperative: false, tensorCores: false })).toMatchObject({
      mostBlocks: 1,
      tensorCores: false,
      solveRoute: 'vector',
      reason: expect.stringMatching(/cooperative switch is off.*tensorCores switch/) as unknown,
    });
    expect(plan({}, { fusion: false }).reason).toMatch(/fusion switch is off/);
  });
});
