// Cuts a product with quantised weights into the tiles of the tensor route.
import type { DeviceFacts } from './types.js';

interface Sizes {
  readonly m: number;
  readonly n: number;
  readonly k: number;
}

interface Tiling {
  readonly tokens: number;
  readonly splits: number;
}

/** A thread block takes this many rows of the weights, a slab of k at a time. */
const TILE_ROWS = 128;
const SLAB = 256;
export const SMALL_TOKENS = 16;
const MEDIUM_TOKENS = 64;
const LARGE_TOKENS = 128;

const MOST_SPLITS = 16;
const LEAST_SLABS_PER_SPLIT = 2;
/** In the time of one slab: a thread block's start and end, and the pass that sums the splits. */
const BLOCK_COST = 2;
const SUM_COST = 2;

/** Microseconds on an H100: a slab, a tile's two ends, joining splits, and each split of that. */
const HOPPER_COSTS = [
  { tokens: SMALL_TOKENS, slab: 0.85, ends: 0.2, join: 1.36, split: 0.11 },
  { tokens: MEDIUM_TOKENS, slab: 1.05, ends: 1.18, join: 1.68, split: 0.28 },
  { tokens: LARGE_TOKENS, slab: 1.43, ends: 2.36, join: 2.27, split: 0.5 },
];
/** What a last wave of large tiles saves where cuda/linear/gemm_units.cuh halves them. */
const HALVES_SAVE = 0.35;
/** Hopper's kernel counts the splits of each 16 rows, in the 2048 words of Context::counters. */
const MOST_SPLIT_TILES = 256;

function tilesOf({ m, n }: Sizes, tokens: number): number {
  return Math.ceil(n / TILE_ROWS) * Math.ceil(m / tokens);
}

/** The fewest splits among those of least cost. */
function cheapestSplits(most: number, cost: (splits: number) => number): number {
  let best = 1;
  for (let splits = 2; splits <= Math.min(most, MOST_SPLITS); splits++) {
    if (cost(splits) < cost(best)) best = splits;
  }
  return best;
}

function portableTiling(sizes: Sizes, slabs: number, wave: number): Tiling {
  const tokens = sizes.m <= SMALL_TOKENS ? SMALL_TOKENS : MEDIUM_TOKENS;
  const tiles = tilesOf(sizes, tokens);
  const cost = (splits: number): number =>
    Math.ceil((tiles * splits) / wave) * (Math.ceil(slabs / splits) + BLOCK_COST) +
    (splits > 1 ? SUM_COST : 0);
  return { tokens, splits: cheapestSplits(slabs / LEAST_SLABS_PER_SPLIT, cost) };
}

function hopperTiling(sizes: Sizes, slabs: number, wave: number): Tiling {
  const choices = HOPPER_COSTS.map(({ tokens, slab, ends, join, split }) => {
    const tiles = tilesOf(sizes, tokens);
    const halved = tokens === LARGE_TOKENS && tiles % wave > 0 && tiles % wave <= wave / 2;
    const cost = (splits: number): number => {
      const waves = Math.ceil((tiles * splits) / wave);
      const each = Math.ceil(slabs / splits) * slab + ends;
      if (splits > 1) return waves * (each + join + splits * split);
      return waves * each - (halved ? HALVES_SAVE * slabs * slab : 0);
    };
    const splits = cheapestSplits(tiles > MOST_SPLIT_TILES ? 1 : slabs, cost);
    return { tokens, splits, cost: cost(splits) };
  });
  return choices.reduce((best, each) => (each.cost < best.cost ? each : best));
}

export function tilingOf(sizes: Sizes, { hopper, multiprocessors }: DeviceFacts): Tiling {
  const slabs = Math.ceil(sizes.k / SLAB);
  return (hopper ? hopperTiling : portableTiling)(sizes, slabs, multiprocessors);
}
