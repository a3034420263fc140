// The plans of sums over groups, on every card and without one.
import { describe, expect, test } from 'vitest';

import { planSegments, type SegmentProblem } from '../../lib/plan/segments.js';
import { cards } from '../support/cards.js';

const RATINGS: SegmentProblem = {
  groups: 400_000,
  rows: 30_000_000,
  width: 24,
  otherWidth: 24,
  square: true,
  dtype: 'float32',
};

describe.each(Object.values(cards))('on the $name', (card) => {
  const plan = (changes: Partial<SegmentProblem>, tensorCores = true) =>
    planSegments({ ...RATINGS, ...changes }, card, { tensorCores });

  test('a square takes the least tile that holds it, or several of the largest', () => {
    const tiles = [1, 8, 9, 16, 17, 500].map((width) => plan({ width, otherWidth: width }).tile);
    expect(tiles).toEqual([8, 8, 16, 16, 32, 32].map((side) => [side, side]));
    expect(plan({ square: false, otherWidth: 3 }).tile).toEqual([32, 8]);
    expect(plan({}, false)).toMatchObject({ route: 'plain', reason: /tensorCores/ });
  });

  test('one column is a sum of rows, by teams that divide a warp', () => {
    for (const width of [1, 3, 4, 24, 129, 5000]) {
      for (const groups of [1, 1e6, 1e8]) {
        const { route, lanes } = plan({ square: false, otherWidth: 1, width, groups });
        expect([route, 32 % (lanes[0] * lanes[1])]).toEqual(['sum', 0]);
      }
    }
  });

  test('one long group fills the card, with sums far smaller than its rows', () => {
    for (const width of [2, 32, 200]) {
      const { pieceRows, tile } = plan({ groups: 1, width, otherWidth: width });
      const pieces = RATINGS.rows / pieceRows;
      expect(pieces * Math.ceil(width / tile[0]) ** 2).toBeGreaterThan(16 * card.multiprocessors);
      expect(pieces * width).toBeLessThanOrEqual(RATINGS.rows / 16);
    }
  });
});
