// The rows of the gated layers and the router in the table of operations.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { described } from '../linear/rows.js';
import { countOf } from '../support/elements.js';
import { type LayerSpec, routerScores, SampleLayer } from '../support/layer-oracle.js';
import { breachOfBound } from '../support/linear-oracle.js';
import { type Recipe, type Row, row, type Sample, TOKEN_SIZES } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';
import { mapValues } from '../support/trial.js';

/** Scores are of order 1, and summed in float32. */
const TOLERANCE = 2e-5;

/** Experts whose scores lie within the tolerance may change places. */
export function expectRouting(
  ids: HostArray,
  weights: HostArray,
  scores: number[][],
  topK: number,
): void {
  expect(ids.data).toHaveLength(scores.length * topK);
  const wrong = scores.flatMap((own, token) => {
    const chosen = Array.from(ids.data.subarray(token * topK, (token + 1) * topK));
    const best = [...own].sort((a, b) => b - a);
    const total = own.reduce((sum, score) => sum + Math.exp(score), 0);
    const odds = chosen.map((id) => Math.exp(own[id]) / total);
    const kept = odds.reduce((a, b) => a + b);
    const right = (id: number, at: number): boolean =>
      Math.abs(own[id] - best[at]) <= TOLERANCE &&
      Math.abs((weights.data[token * topK + at] * kept) / odds[at] - 1) <= TOLERANCE;
    return new Set(chosen).size === topK && chosen.every(right) ? [] : token;
  });
  expect(wrong).toEqual([]);
}

const [INPUTS, WIDTH, EXPERTS] = [64, 96, 5];

/** Of gate, up and down; or of gateUp and down. */
const TYPES: LayerSpec['types'][] = [
  ['Q8_0', 'Q8_0', 'Q5_0'],
  ['float32', 'float32', 'float32'],
  ['Q5_0', 'Q8_0'],
  ['Q8_0', 'float16', 'float32'],
];

function gated({ batch, n, variant, seed }: Recipe, experts?: number) {
  const types = TYPES[variant % TYPES.length];
  // The bound is on means, so a row needs several outputs.
  const outputs = n + 7;
  const layer = new SampleLayer({ types, sizes: [INPUTS, WIDTH, outputs], experts });
  return {
    layer,
    x: layer.tokens(batch, 'float32', seed),
    weights: { ...layer.host } as NonNullable<Sample['weights']>,
    settings: { activation: variant % 3 === 1 ? 'gelu' : 'silu' } as const,
    results: { y: { shape: [...batch, outputs], dtype: 'float32' as const } },
  };
}

const common = { dtypes: ['float32'] as const, sizes: TOKEN_SIZES, positive: true };

export const expertsRows: Row[] = [
  row({
    ...common,
    name: 'feedForward',
    inPlace: 'residual',
    sample(recipe) {
      const { x, ...rest } = gated(recipe);
      const residual = sides(rest.results.y.shape, 'float32', recipe.seed, 1e-3);
      return { ...rest, operands: { x, residual } };
    },
    arrange: ({ x, ...options }) => [x, options],
    describe: ({ weights }) => mapValues(weights, described),
    judge({ layer, operands, settings }, { y }) {
      expect(breachOfBound(y, layer.expected({ ...operands, ...settings }))).toBeUndefined();
    },
  }),
  row({
    ...common,
    name: 'moeFeedForward',
    inPlace: 'residual',
    sample(recipe) {
      const { x, ...rest } = gated(recipe, EXPERTS);
      const topK = 1 + ((recipe.variant + 1) % 3);
      const routing = rest.layer.routing(countOf(recipe.batch), topK);
      const shape = [...recipe.batch, topK];
      const ids = { data: routing.ids.data.map((id) => (id + recipe.seed) % EXPERTS), shape };
      const residual = sides(rest.results.y.shape, 'float32', recipe.seed, 1e-3);
      return {
        ...rest,
        topK,
        operands: { x, ids, weights: { ...routing.weights, shape }, residual },
      };
    },
    arrange: ({ x, ids, weights, ...options }) => [x, { ids, weights }, options],
    describe: ({ weights, topK }) => ({ ...mapValues(weights, described), topK }),
    judge({ layer, operands: { x, residual, ...routing }, settings }, { y }) {
      expect(
        breachOfBound(y, layer.expected({ x, routing, residual, ...settings })),
      ).toBeUndefined();
    },
  }),
  row({
    ...common,
    name: 'moeRoute',
    // n counts the experts.
    sample({ batch, n, variant, seed }) {
      const topK = Math.min(n, 2 + (variant % 7));
      const shape = [...batch, topK];
      return {
        operands: {
          x: sides([...batch, INPUTS], 'float32', seed),
          router: sides([n, INPUTS], 'float32', -seed, 2),
        },
        settings: { topK },
        results: { ids: { shape, dtype: 'int32' }, weights: { shape, dtype: 'float32' } },
      };
    },
    arrange: ({ x, router, ...options }) => [x, router, options],
    describe: ({ operands, settings }) => ({ ...settings, router: described(operands.router) }),
    judge({ operands: { x, router }, settings }, { ids, weights }) {
      expectRouting(ids, weights, routerScores(x, router), settings.topK);
    },
  }),
];
