// Estimates the time of a product in tiles.
import { overlapped, roundUp, type Operand } from './matmul-cost.js';
import { memoryTime, unalignedShare } from './matmul-tile-memory.js';
import { FURTHER_LAUNCH, PER_ALIGNED_BYTE } from './matmul-tiles.js';
import type { Tiling } from './matmul-tiling.js';

/** As in cuda/matmul/portions.cc and bulk_float16.cu. */
const MOST_PIECES = 4;
const PACED_TERMS_FROM = 2048;

/** The rows that cuda/matmul/bulk_float64.cu spends time on, of a side cut into tiles. */
function sharedRows(rows: number, tile: number): number {
  const spent = (own: number): number => roundUp(own, own > 32 ? 64 : 16);
  return Math.floor(rows / tile) * spent(tile) + spent(rows % tile);
}

/** The sums that the kernel spends time on, to make so many rows and columns. */
function spentOn(tiling: Tiling, high: number, wide: number): number {
  const { rows, columns } = tiling;
  const { batch, k } = tiling.times.problem;
  if (tiling.boxed) {
    const paced = k >= PACED_TERMS_FROM && tiling.tiles > 2 * batch;
    return roundUp(high, paced ? rows : rows / 2) * roundUp(wide, paced ? columns : 64);
  }
  if (!tiling.flexible) return high * wide;
  return tiling.turned
    ? sharedRows(wide, columns) * roundUp(high, 16)
    : sharedRows(high, rows) * roundUp(wide, 16);
}

/** For a slab. The fewer turns there are, the more the first tile counts, which is the largest. */
function multiplying(tiling: Tiling, turns: number): number {
  const { batch, m, n } = tiling.times.problem;
  const mean =
    (spentOn(tiling, m, n) / (tiling.down * tiling.across)) *
    (1 - tiling.diagonal * (1 - tiling.set.diagonal));
  const first =
    tiling.tiles === batch
      ? mean
      : spentOn(tiling, Math.min(m, tiling.rows), Math.min(n, tiling.columns));
  const { multiplied, longer, shorter } = tiling.tile;
  const uneven = (first - mean) / (1 + (turns - 1) / tiling.set.evening);
  return (multiplied * (mean + uneven)) / (longer * shorter);
}

/** For a slab. */
function loading(tiling: Tiling): number {
  const { a, b, problem } = tiling.times;
  const { unaligned, alongTerms } = tiling.set;
  // The copy engine gets lines that start on words, and is slowed if they cross those of the cache.
  const effort = ({ alignment, alongRows }: Operand): number =>
    1 + unaligned * Number(alignment < (tiling.boxed ? 128 : 16)) + alongTerms * Number(alongRows);
  const lines = (problem.m / tiling.down) * effort(a) + (problem.n / tiling.across) * effort(b);
  const { loaded, longer, shorter } = tiling.tile;
  return (loaded * lines * (1 - tiling.diagonal / 2)) / (longer + shorter);
}

/** For a portion. */
function storing(tiling: Tiling, splits: number): number {
  const { batch, m, n } = tiling.times.problem;
  const { stored, longer, shorter } = tiling.tile;
  // Hopper's float64 kernel shifts its sums into words only where it neither turns nor overlaps.
  const spared = tiling.flexible && (tiling.turned || tiling.overlaps(splits));
  const ragged = tiling.ragged && !spared ? tiling.set.ragged : 0;
  const effort = 1 + ragged + (tiling.turned ? tiling.set.turned : 0);
  return (stored * effort * batch * m * n) / (tiling.tiles * longer * shorter);
}

/** Into how many cuda/matmul/portions.cc cuts each portion of the last round. */
function lastPieces(tiling: Tiling, portions: number): number {
  const { problem, facts } = tiling.times;
  const rest = portions % facts.multiprocessors;
  if (!tiling.flexible || problem.symmetric || rest === 0) return 1;
  const columns = tiling.turned
    ? Math.min(tiling.rows, problem.m)
    : Math.min(tiling.columns, problem.n);
  const most = Math.min(facts.multiprocessors / rest, columns / 16, MOST_PIECES);
  return Math.max(Math.floor(most), 1);
}

/** Of the other launches, which align operands and add the parts of splits. */
function passes(tiling: Tiling, splits: number): number {
  const { a, b, costs, problem, facts } = tiling.times;
  const copying = ({ alignment, alongRows, elements }: Operand, rows: number): number => {
    if (!tiling.boxed || alignment >= 16 || elements === 0) return 0;
    const line = alongRows ? problem.k : rows;
    const bytes = (tiling.size * elements * (line + roundUp(line, 16))) / (2 * line);
    return FURTHER_LAUNCH + (bytes * PER_ALIGNED_BYTE) / facts.multiprocessors;
  };
  const aligning = copying(a, problem.m) + copying(b, problem.n);
  if (splits === 1) return aligning;
  const partBytes = splits * problem.batch * problem.m * problem.n * Math.max(tiling.size, 4);
  return aligning + FURTHER_LAUNCH + (partBytes * costs.perPartByte) / facts.multiprocessors;
}

/** In nanoseconds. */
export function tilingTime(tiling: Tiling, splits: number): number {
  const { times, tile } = tiling;
  const [set, { k }, { multiprocessors }] = [tiling.set, times.problem, times.facts];
  const allSlabs = Math.max(Math.ceil(k / tile.depth), 1);
  const slabs = Math.ceil(allSlabs / splits);
  const portions = tiling.tiles * Math.ceil(allSlabs / slabs);
  const turns = Math.ceil(portions / (multiprocessors * Math.min(tile.resident, 1)));
  const unaligned = unalignedShare(tiling);
  const perSlab = tile.perSlab * (1 + set.unalignedSlab * unaligned);
  const [ofSums, ofLoads] = [multiplying(tiling, turns), loading(tiling)];
  const terms = tiling.boxed ? roundUp(k, 16) : k;
  const mirroring = tiling.mirrors ? set.mirroring : 0;
  const roundOf = (pieces: number): number => {
    const work = overlapped(ofSums / pieces, (ofLoads * (pieces + 1)) / (2 * pieces));
    const ofSlabs = slabs * (perSlab + (work * terms) / (allSlabs * tile.depth));
    return tile.perPortion + mirroring + storing(tiling, splits) / pieces + ofSlabs;
  };
  const busy = (turns - 1) * roundOf(1) + roundOf(lastPieces(tiling, portions));
  const latency = set.portionLatency + slabs * tile.slabLatency;
  const waiting = Math.ceil(turns / Math.max(tile.resident, 1)) * latency;
  const waves = portions / (multiprocessors * tile.resident);
  const memory = memoryTime(tiling, splits, waves);
  return set.start + overlapped(busy, waiting, memory) + passes(tiling, splits);
}
