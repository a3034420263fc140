// Estimates how long memory takes over a product in tiles, which is more than its bytes need.
import type { Operand } from './matmul-cost.js';
import { KERNEL_PLANS } from './matmul-tiles.js';
import type { Tiling } from './matmul-tiling.js';

/** Blocks that share an operand drift apart over about so many bytes of each row. */
const DRIFT_BYTES = 2 ** 14;
/** As in cuda/matmul/portions.cc: such an operand stays in L1, except in Hopper's kernels. */
const HOT = { bytes: 24 * 1024, readers: 512 };

/** Of a tile's lines, those that do not start on words. */
export function unalignedShare(tiling: Tiling): number {
  const { a, b } = tiling.times;
  const lines = (a.alignment < 16 ? tiling.rows : 0) + (b.alignment < 16 ? tiling.columns : 0);
  return lines / (tiling.rows + tiling.columns);
}

/** The bytes that come from memory again, as a share of all. */
function missed(tiling: Tiling, splits: number): number {
  const { a, b, problem } = tiling.times;
  const { batch, m, n, k } = problem;
  const { crossing, lopsided } = tiling.set;
  // A pair of blocks keeps in step.
  const apart = problem.symmetric === true && tiling.tile.resident >= 1;
  const drift = (alignment: number): number =>
    1 + crossing * Number(alignment < 128) + lopsided * Number(apart && alignment === 16);
  const again = ({ own, alignment }: Operand, rows: number, readers: number): number =>
    own || batch === 1 ? rows * (readers - 1) * drift(alignment) : 0;
  const rows = again(a, m, tiling.across) + again(b, n, tiling.down);
  const elements = (rows * k * tiling.tiles) / (tiling.down * tiling.across);
  const share = tiling.set.missed / (1 + (DRIFT_BYTES * splits) / (k * tiling.size));
  return (share * elements) / (a.elements + b.elements + batch * m * n);
}

/** For the few lines of L2 that hold a small operand. */
function queueing(tiling: Tiling): number {
  const { a, b, problem } = tiling.times;
  const { batch, m, n, k } = problem;
  const of = ({ own, elements, alongRows }: Operand, rows: number, tiles: number): number => {
    const [bytes, readers] = [elements * tiling.size, tiles * (own ? 1 : batch)];
    const inL1 = bytes <= HOT.bytes && !KERNEL_PLANS[tiling.kernel].hopper;
    if (inL1 || readers < HOT.readers || elements === 0) return 0;
    const [lines, length] = alongRows ? [rows, k] : [k, rows];
    const requests = readers * lines * Math.ceil((length * tiling.size) / 128);
    return (tiling.set.hot * requests) / Math.sqrt(bytes / 128 + 1);
  };
  return of(a, m, tiling.across) + of(b, n, tiling.down);
}

/** The share by which memory is slower, as it is read and written in short pieces. */
function scattered(tiling: Tiling, splits: number): number {
  const { a, b, problem } = tiling.times;
  const { batch, m, n, k } = problem;
  const { alongK, acrossK, depth } = tiling.tile;
  const read = ({ elements, alongRows }: Operand, parts: number): number =>
    elements * (alongRows ? alongK * Number(k > depth) : acrossK * Number(parts > 1));
  const endsWithinSectors = tiling.ragged && tiling.across > 1 && !tiling.overlaps(splits);
  const parted = endsWithinSectors ? (tiling.set.parted * 512) / (tiling.columns * tiling.size) : 0;
  const outputs = batch * m * n;
  const written = outputs * (tiling.set.written + parted);
  return (
    (read(a, tiling.down) + read(b, tiling.across) + written) / (a.elements + b.elements + outputs)
  );
}

/** In nanoseconds, where the portions fill the card so many times. */
export function memoryTime(tiling: Tiling, splits: number, waves: number): number {
  const { set, times } = tiling;
  const slower =
    set.memory +
    set.unalignedMemory * unalignedShare(tiling) +
    set.fewBlocks / (1 + waves) +
    missed(tiling, splits) +
    scattered(tiling, splits);
  return times.memory * (1 + slower) + queueing(tiling);
}
