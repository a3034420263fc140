// The routes of the solves on recorded cards, without an addon.
import { describe, expect, test } from 'vitest';

import { planSolve } from '../../lib/plan/solve.js';
import type { SolvePlan, SolveProblem } from '../../lib/plan/solve-types.js';
import { cards } from '../support/cards.js';
import { failure, thrownBy } from '../support/samples.js';

type Change = Partial<SolveProblem>;

describe.each(Object.values(cards))('solves on the $name', (card) => {
  function plan(change: Change): SolvePlan {
    const { batch = 100 } = change;
    const problem: SolveProblem = {
      ...{ op: 'solveSpd', batch, matrices: batch, sides: batch, n: 8, k: 1 },
      ...{ dtype: 'float32', upper: false, precision: 'full', jittered: false },
    };
    return planSolve({ ...problem, ...change }, card);
  }
  const large: Change = { batch: 1, n: 16384, dtype: 'float64', precision: 'float32' };

  test.each<[Change, string]>([
    [{ op: 'choleskySolve', n: 32, k: 500 }, 'small'],
    [{ op: 'solveTriangular', n: 48, k: 100 }, 'small'],
    [{ op: 'solveTriangular', n: 49, k: 100 }, 'vector'],
    [{ op: 'solveTriangular', n: 1000, k: 500 }, 'tiled'],
    [{ op: 'solveTriangular', n: 200, k: 2, batch: 5000 }, 'vector'],
    [{ op: 'solveTriangular', n: 33, k: 2, batch: 3 }, 'vector'],
    [{ op: 'solveTriangular', n: 30, k: 4 }, 'vector'],
    [{ op: 'solveTriangular', n: 8000, k: 50, batch: 1 }, 'vector'],
    [{ op: 'choleskyInverse', n: 64, k: 64, batch: 9000 }, 'vector'],
    [{ op: 'choleskySolve', n: 500, batch: 50000, matrices: 1 }, 'tiled'],
    [{ op: 'choleskyInverse', route: 'tiled' }, 'tiled'],
    [{ n: 40, k: 8 }, 'fused'],
    [{ sides: 1 }, 'fused'],
    [{ k: 500, route: 'fused' }, 'fused'],
    [{ n: 41 }, 'vector'],
    [{ n: 33, dtype: 'float64' }, 'vector'],
    [{ k: 9 }, 'small'],
    [{ matrices: 10 }, 'small'],
    [{ sides: 10 }, 'small'],
    [{ jittered: true }, 'small'],
    [large, 'refined'],
    [{ ...large, n: 65, k: 100, route: 'refined' }, 'refined'],
  ])('%j takes %s', (change, route) => {
    const chosen = plan(change);
    expect(chosen.route).toBe(route);
    if (change.op) expect(chosen.cholesky).toBeUndefined();
    else expect(chosen.cholesky?.precision).toBe(route === 'refined' ? 'float32' : 'full');
  });

  test.each<[Change, RegExp]>([
    [{ n: 500 }, /pays only from/],
    [{ k: 1000 }, /pays only from/],
    [{ jittered: true }, /jitter/],
    [{ batch: 4, matrices: 1 }, /a is broadcast/],
    [{ dtype: 'float32' }, /reduces nothing/],
    [{ route: 'tiled' }, /not 'refined'/],
  ])('with %j the factor is in full, and the plan says why', (change, why) => {
    const { route, cholesky, reason } = plan({ ...large, ...change });
    const tiles = change.route || (change.k && card.float64Slowdown <= 2);
    expect(route).toBe(tiles ? 'tiled' : 'vector');
    expect(cholesky?.precision).toBe('full');
    expect(reason).toMatch(why);
  });

  test.each<[Change, RegExp]>([
    [{ route: 'small', n: 49 }, /at most 48/],
    [{ route: 'panel' }, /GPU's route/],
    [{ route: 'fused', n: 41 }, /above 40/],
    [{ route: 'fused', matrices: 1 }, /a is broadcast/],
    [{ route: 'refined', n: 64, precision: 'float16' }, /at most 64/],
    [{ route: 'refined', n: 1000 }, /reduces nothing/],
  ])('%j is refused', (change, message) => {
    expect(thrownBy(() => plan(change))).toEqual(failure('ERR_OPTION', message));
  });

  test('the factors held at once are a small share of the card, and at least one', () => {
    const { groupSize } = plan({ batch: 257, n: 4096 });
    expect(groupSize * 4096 * 4096 * 4).toBeLessThanOrEqual(card.totalMemory / 32);
    expect(plan({ batch: 2, n: 50000 }).groupSize).toBe(1);
  });
});
