// The routes of choleskyPivoted, on every card and without one.
import { describe, expect, test } from 'vitest';

import { planPivoted, type PivotedRoute } from '../../lib/plan/pivoted.js';
import { cards } from '../support/cards.js';

describe.each(Object.values(cards))('on the $name', (card) => {
  const plan = (batch: number, n: number, steps = n, route?: PivotedRoute) =>
    planPivoted({ batch, n, steps, dtype: 'float64', route }, card);

  test('the route follows the size of the factor, and the batch', () => {
    const plans = [plan(9, 32), plan(9, 33), plan(500, 800, 10), plan(1, 800, 10), plan(500, 800)];
    expect(plans.map(({ route }) => route)).toEqual(['warp', 'block', 'block', 'grid', 'grid']);
  });

  test("'block' is taken only where the factor fits", () => {
    for (let n = 33; n < 300; n++) {
      if (plan(1000, n).route === 'block')
        expect(8 * n * n).toBeLessThan(card.sharedMemoryPerBlock);
      else expect(() => plan(1000, n, n, 'block')).toThrow(/shared memory/);
    }
  });

  test("'grid' shares the card among the matrices", () => {
    expect(plan(1, 50_000).blocks).toBe(card.multiprocessors);
    expect(plan(2, 50_000).blocks).toBe(card.multiprocessors / 2);
    expect(plan(5000, 1000).blocks).toBe(1);
  });
});
