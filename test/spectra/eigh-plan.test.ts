// The GPU's plans for eigh on recorded cards, without an addon.
import { describe, expect, test } from 'vitest';

import { type EighGpuPlan, planGpuEigh, residentBytes } from '../../lib/plan/eigh-gpu.js';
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
    const { streamed, spread, alone } = plan(problem);
    const { n = 0, dtype } = problem;
    const checks: Record<string, boolean> = {
      steps: streamed.steps + spread.steps + alone.steps === n,
      panels: streamed.steps % 32 === 0 && streamed.steps < n,
    };
    let order = n;
    for (const [name, stage] of Object.entries({ streamed, spread, alone })) {
      const { steps, blocks, threads, members } = stage;
      const room = card.multiprocessors * (stage === streamed ? 512 / threads : 1);
      checks[`${name} at once`] = blocks === 1 || blocks * members <= room;
      if (stage !== streamed && steps > 0) {
        const bytes = residentBytes(order, blocks, dtype === 'float64' ? 8 : 4);
        checks[`${name} held`] = bytes <= card.sharedMemoryPerBlock && order <= 6 * threads;
        checks[`${name} busy`] = blocks <= order;
      }
      order -= steps;
    }
    const failed = Object.keys(checks).filter((name) => !checks[name]);
    return failed.map((name) => `${JSON.stringify(problem)}: ${name}`);
  }

  test.each<[Change, string]>([
    [{ n: 3, batch: 1e7 }, 'tiny'],
    [{ n: 9 }, 'block'],
    [{ n: 64, dtype: 'float64', batch: 1000 }, 'block'],
    [{ n: 140, batch: 1000 }, 'resident'],
    [{ n: 500 }, 'spread'],
    [{ n: 500, batch: 1000 }, 'streamed'],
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

  test('the workspace of a long batch is a part of the card', () => {
    const { groupSize } = plan({ n: 1000, batch: 100_000 });
    expect(groupSize * 3.5 * 4e6).toBeLessThan(card.totalMemory / 4);
    expect(plan({ n: 1000, batch: 100_000, vectors: false }).groupSize).toBeGreaterThan(groupSize);
  });

  test('no block waits for another while the cooperative switch is off', () => {
    for (const problem of PROBLEMS) {
      const { streamed, spread } = plan(problem, false);
      expect([streamed.blocks, spread.steps]).toEqual([1, 0]);
    }
    expect(() => plan({ route: 'spread' }, false)).toThrow(/cooperative/);
  });

  test.each<Change>([
    { n: 9, route: 'tiny' },
    { n: 129, route: 'block' },
    { n: 300, route: 'resident' },
    { n: 4000, route: 'spread' },
  ])('%j is refused', (change) => expect(() => plan(change)).toThrow(/at most \d+ for route/));
});
