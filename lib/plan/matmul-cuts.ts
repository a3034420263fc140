// The ways in which a kernel with tiles can cut a product.
import { BULK_TERMS_OF_A_SPLIT, MOST_SPLITS, roundUp } from './matmul-cost.js';
import type { ProductTimes, TimedCut } from './matmul-cost.js';
import { tilingTime } from './matmul-tile-time.js';
import { sidesOf, TILES, type ProductTile, type TileKernel } from './matmul-tiles.js';
import { Tiling } from './matmul-tiling.js';

/** k is split so that the blocks fill the card this many times, unless they already do. */
const SPLIT_WAVES = [0.5, 1, 2, 3, 4];
const LEAST_SLABS_OF_A_SPLIT = 4;
/** Along a side, beyond the fewest that cover it. Narrower ones may fill the last round better. */
const MORE_TILES = [0, 1, 3];

function plausibleSplits(tiling: Tiling): number[] {
  const { problem, facts } = tiling.times;
  const all = [tiling.boxed ? Math.ceil(problem.k / BULK_TERMS_OF_A_SPLIT) : 1];
  const most = Math.min(
    Math.ceil(problem.k / tiling.tile.depth) / LEAST_SLABS_OF_A_SPLIT,
    MOST_SPLITS,
  );
  for (const waves of SPLIT_WAVES) {
    const places = waves * facts.multiprocessors * tiling.tile.resident;
    const next = Math.floor(Math.min(places / tiling.tiles, most));
    if (next > all[all.length - 1]) all.push(next);
  }
  return all;
}

function waysOf(
  { problem, type }: ProductTimes,
  kernel: TileKernel,
  tile: ProductTile,
): [number, number][] {
  const { longer, shorter } = tile;
  const ways = sidesOf(kernel, tile);
  if (problem.symmetric) {
    return type === 'float16' || longer === shorter || problem.n <= shorter ? ways.slice(0, 1) : [];
  }
  if (kernel !== 'bulk' || type !== 'float64') return ways;
  const evenParts = (side: number): Set<number> =>
    new Set(MORE_TILES.map((more) => roundUp(side / (Math.ceil(side / longer) + more), 8)));
  for (const columns of evenParts(problem.n)) if (columns < longer) ways.push([longer, columns]);
  for (const rows of evenParts(problem.m)) if (rows < longer) ways.push([rows, longer]);
  return ways;
}

/** Every plausible cut by the kernel. */
export function cutsOf(times: ProductTimes, kernel: TileKernel): TimedCut[] {
  const cuts: TimedCut[] = [];
  for (const tile of TILES[kernel][times.type]?.tiles ?? []) {
    if (tile.kibibytes * 1024 > times.facts.sharedMemoryPerBlock) continue;
    for (const [tileRows, tileColumns] of waysOf(times, kernel, tile)) {
      const tiling = new Tiling(times, kernel, tile, tileRows, tileColumns);
      for (const splits of plausibleSplits(tiling)) {
        cuts.push({ tileRows, tileColumns, splits, nanoseconds: tilingTime(tiling, splits) });
      }
    }
  }
  return cuts;
}
