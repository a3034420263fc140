// The routes of qr, and how reflectors are applied, on recorded cards and without an addon.
import { describe, expect, test } from 'vitest';

import { planQr, planReflectors, type QrProblem } from '../../lib/plan/qr.js';
import { cards } from '../support/cards.js';

const COMMON = { batch: 1000, dtype: 'float32', mode: 'reduced', dense: true } as const;

type Change = Partial<QrProblem> & Pick<QrProblem, 'm' | 'n'>;

describe.each(Object.values(cards))('qr on the $name', (card) => {
  const plan = (change: Change) => planQr({ ...COMMON, ...change }, card);

  test.each<[Change, string]>([
    [{ m: 8, n: 8 }, 'tiny'],
    [{ m: 8, n: 8, dense: false }, 'warp'],
    [{ m: 8, n: 8, extra: 1 }, 'warp'],
    [{ m: 64, n: 64 }, 'warp'],
    [{ m: 33, n: 33, dtype: 'float64' }, 'block'],
    [{ m: 1000, n: 4 }, 'block'],
    [{ batch: 10, m: 128, n: 128 }, 'block'],
    [{ m: 128, n: 128 }, 'wave'],
    [{ m: 200, n: 200 }, 'wave'],
    [{ m: 5, n: 1e6 }, 'wave'],
    [{ batch: 1, m: 30_000, n: 30_000 }, 'wave'],
    [{ batch: 1, m: 20_000, n: 10, mode: 'complete' }, 'wave'],
    [{ batch: 1, m: 58_720_256, n: 37, mode: 'r' }, 'tree'],
  ])('routes %j to %s', (change, route) => {
    expect(plan(change).route).toBe(route);
  });

  test('passes the switch tensorCores on to a wave', () => {
    const flags = [true, false].map((tensorCores) => plan({ m: 500, n: 500, tensorCores }));
    expect(flags.map(({ tensorCores }) => tensorCores)).toEqual([true, false]);
  });

  test('keeps the workspace of a large batch to a share of the card', () => {
    const [batch, m] = [4000, 1024];
    const reflectors = planReflectors({ batch, m, count: m, columns: m, dtype: 'float32' }, card);
    for (const { groupSize } of [plan({ batch, m, n: m }), reflectors]) {
      expect(groupSize * m * m * 4).toBeLessThan(card.totalMemory / 16);
    }
  });
});

test('the CPU takes a matrix of over 2^31 elements by runs of rows', () => {
  const cpu = { ...cards.h100, id: 'cpu', kind: 'cpu' } as const;
  expect(planQr({ ...COMMON, batch: 1, m: 58_720_256, n: 37 }, cpu).route).toBe('stacked');
});
