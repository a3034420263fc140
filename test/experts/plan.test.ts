// The routing of a mixture of experts, on recorded facts of several cards.
import { expect, test } from 'vitest';

import { planExperts, planRouter } from '../../lib/plan/experts.js';
import { cards } from '../support/cards.js';
import { failure, thrownBy } from '../support/samples.js';

const layer = { experts: 128, topK: 8 };

test('choices are taken alone until experts are likely to be shared', () => {
  for (const card of Object.values(cards)) {
    const routes = [1, 9, 10, 4096].map((tokens) => planExperts({ ...layer, tokens }, card).route);
    expect(routes).toEqual(['gemv', 'gemv', 'tensor', 'tensor']);
    expect(planRouter(undefined, card).route).toBe('fused');
  }
});

test('tiles grow with the rows of an expert, to 128 only on Hopper', () => {
  for (const card of Object.values(cards)) {
    const tiles = [160, 161, 1280, 1281].map(
      (tokens) => planExperts({ ...layer, tokens }, card).tokens,
    );
    expect(tiles).toEqual([16, 64, 64, card.hopper ? 128 : 64]);
  }
});

test('groups are of like size, and bound the rows in flight', () => {
  const sizes = [1, 4096, 4097, 1e6].map(
    (tokens) => planExperts({ ...layer, tokens }, cards.h100).groupSize,
  );
  expect(sizes).toEqual([1, 4096, 2049, 4082]);
});

test('any route of the device can be forced, and no other', () => {
  for (const route of ['naive', 'gemv', 'tensor'] as const) {
    for (const tokens of [1, 512]) {
      expect(planExperts({ ...layer, tokens, route }, cards.a100).route).toBe(route);
    }
  }
  const onRows = (): unknown => planExperts({ ...layer, tokens: 1, route: 'rows' }, cards.a100);
  expect(thrownBy(onRows)).toEqual(failure('ERR_OPTION', /on a GPU/));
});
