// The GPU's plans for eigh on recorded cards, without an addon.
import { describe, expect, test } from 'vitest';

import { type EighGpuPlan, planGpuEigh } from '../../lib/plan/eigh-gpu.js';
import { orderHeld } from '../../lib/plan/eigh-stages.js';
import type { EighProblem } from '../../lib/plan/spectra-types.js';
import { DEFAULT_SWITCHES } from '../../lib/switches.js';
import { cards } from '../support/cards.js';

type Change = Partial<EighProblem>;

const BATCHES = [1, 2, 3, 7, 20, 50, 70, 133, 300, 5000];
const ORDERS = [1, 2, 31, 33, 97, 129, 170, 240, 352, 777, 2048, 4097, 8192, 20000];
const PROBLEMS: Change[] = (['float32', 'float64'] as const).flatMap((dtype) =>
  BATCHES.flatMap((batch) => ORDERS.map((n) => ({ dtype, batch, n }))),
);

describe.each(Object.values(cards))('eigh on the $name', (card) => {
  const plan = (change: Change, cooperative = true): EighGpuPlan =>
    planGpuEigh({ batch: 1, n: 8, dtype: 'float32', vectors: true, ...change }, card, {
      ...DEFAULT_SWITCHES,
      cooperative,
    });

  /** What cuda/eigh/ would refuse. */
  function faultsOf(problem: Change): string[] {
    const { groupSize, streamed, held } = plan(problem);
    const { n = 0, dtype = 'float32' } = problem;
    const { multiprocessors } = card;
    const checks: Record<string, boolean> = {
      stages: held.length <= 12,
      panels: streamed.steps % 32 === 0 && streamed.steps < n,
      'streamed at once': streamed.blocks === 1 || groupSize * streamed.blocks <= multiprocessors,
    };
    let order = n - streamed.steps;
    for (const { steps, side, members } of held) {
      checks[`${order} at once`] = side === 1 || side * side * members <= multiprocessors;
      checks[`${order} held`] = steps > 0 && order <= orderHeld(side, dtype, card);
      order -= steps;
    }
    checks.steps = order === 0;
    const failed = Object.keys(checks).filter((name) => !checks[name]);
    return failed.map((name) => `${JSON.stringify(problem)}: ${name}`);
  }

  test.each<[Change, string]>([
    [{ n: 3, batch: 1e7 }, 'tiny'],
    [{ n: 13 }, 'block'],
    [{ n: 64, dtype: 'float64', batch: 1000 }, 'block'],
    [{ n: 140, batch: 1000 }, 'resident'],
    [{ n: 500 }, 'spread'],
    [{ n: 500, batch: 1000 }, 'spread'],
    [{ n: 8192 }, 'streamed'],
    [{ n: 5, route: 'streamed' }, 'streamed'],
  ])('%j takes %s', (change, route) => expect(plan(change).route).toBe(route));

  test('every plan fits the card', () => {
    const forced = (route: string, most: number): Change[] =>
      PROBLEMS.filter(({ n = 0 }) => n <= most).map((problem) => ({ ...problem, route }));
    const all = [
      ...PROBLEMS.filter(({ n = 0 }) => n > 128),
      ...forced('resident', 97),
      ...forced('spread', 352),
      ...forced('streamed', Infinity),
    ];
    expect(all.flatMap(faultsOf)).toEqual([]);
  });

  test('a long batch moves to ever smaller teams as its matrices shrink', () => {
    const sides = plan({ n: 1000, batch: 200 }).held.map(({ side }) => side);
    expect(sides).toEqual(sides.toSorted((a, b) => b - a));
    expect(sides[0]).toBeGreaterThan(2);
    expect(sides.at(-1)).toBe(1);
  });

  test('the workspace of a long batch is a part of the card', () => {
    const { groupSize } = plan({ n: 1000, batch: 100_000 });
    expect(groupSize * 3.5 * 4e6).toBeLessThan(card.totalMemory / 4);
    expect(plan({ n: 1000, batch: 100_000, vectors: false }).groupSize).toBeGreaterThan(groupSize);
  });

  test('no block waits for another while the cooperative switch is off', () => {
    for (const problem of PROBLEMS) {
      const { streamed, held } = plan(problem, false);
      expect(Math.max(streamed.blocks, ...held.map(({ side }) => side))).toBe(1);
    }
    expect(() => plan({ route: 'spread' }, false)).toThrow(/cooperative/);
  });

  test.each<Change>([
    { n: 13, route: 'tiny' },
    { n: 129, route: 'block' },
    { n: 385, route: 'resident' },
    { n: 4225, route: 'spread' },
  ])('%j is refused', (change) => expect(() => plan(change)).toThrow(/at most \d+ for route/));
});
