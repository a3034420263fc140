// The ways in which a kernel with tiles can cut a product, and an estimate of each one's time.
import { sizeOf } from '../dtype.js';
import {
  BULK_TERMS_OF_A_SPLIT,
  MOST_SPLITS,
  overlapped,
  roundUp,
  SECTOR_BYTES,
} from './matmul-cost.js';
import type { Operand, ProductTimes, TimedCut } from './matmul-cost.js';
import { PER_ALIGNED_BYTE, sidesOf, FURTHER_LAUNCH, TILES } from './matmul-tiles.js';
import type { ProductTile, TileKernel, TileSet } from './matmul-tiles.js';

/** k is split so that the blocks fill the card this many times, unless they already do. */
const SPLIT_WAVES = [0.5, 1, 2, 3, 4];
const LEAST_SLABS_OF_A_SPLIT = 4;
/** Along a side, beyond the fewest that cover it. Narrower ones may fill the last round better. */
const MORE_TILES = [0, 1, 3];
/** As in cuda/matmul/portions.cc and bulk_float16.cu. */
const MOST_MIRRORED_SIDE = 128;
const MOST_PIECES = 4;
const PACED_TERMS_FROM = 2048;
/** Blocks that share an operand drift apart over about so many bytes of each row. */
const DRIFT_BYTES = 2 ** 14;
/** Of a whole tile's products, those that one on a symmetric product's diagonal makes. */
const DIAGONAL_SHARE = 0.7;

/** The rows that cuda/matmul/bulk_float64.cu spends time on, of a side cut into tiles. */
function sharedRows(rows: number, tile: number): number {
  const spent = (own: number): number => roundUp(own, own > 32 ? 64 : 16);
  return Math.floor(rows / tile) * spent(tile) + spent(rows % tile);
}

/** A product in tiles of some rows and columns. */
export class Tiling {
  readonly #set: TileSet;
  readonly #size: number;
  /** Which of the two kernels of route 'bulk' this is, if either. */
  readonly #boxed: boolean;
  readonly #flexible: boolean;
  readonly #turned: boolean;
  readonly #down: number;
  readonly #across: number;
  readonly #tiles: number;
  /** The share of the tiles that lie on a symmetric product's diagonal. */
  readonly #diagonal: number;

  constructor(
    readonly times: ProductTimes,
    kernel: TileKernel,
    readonly tile: ProductTile,
    readonly rows: number,
    readonly columns: number,
  ) {
    const { batch, m, n, symmetric } = times.problem;
    this.#set = TILES[kernel][times.type] as TileSet;
    this.#size = sizeOf(times.type);
    this.#boxed = kernel === 'bulk' && times.type === 'float16';
    this.#flexible = kernel === 'bulk' && !this.#boxed;
    this.#turned = this.#flexible
      ? rows % 64 !== 0 && columns % 64 === 0
      : !this.#boxed && rows < columns;
    this.#down = Math.ceil(m / rows);
    this.#across = Math.ceil(n / columns);
    const mirrors = symmetric && rows === columns && rows <= MOST_MIRRORED_SIDE;
    this.#tiles = batch * this.#down * (mirrors ? (this.#down + 1) / 2 : this.#across);
    this.#diagonal =
      mirrors || (symmetric && this.#tiles === batch) ? (batch * this.#down) / this.#tiles : 0;
  }

  plausibleSplits(): number[] {
    const { problem, facts } = this.times;
    const all = [this.#boxed ? Math.ceil(problem.k / BULK_TERMS_OF_A_SPLIT) : 1];
    const most = Math.min(
      Math.ceil(problem.k / this.tile.depth) / LEAST_SLABS_OF_A_SPLIT,
      MOST_SPLITS,
    );
    for (const waves of SPLIT_WAVES) {
      const places = waves * facts.multiprocessors * this.tile.resident;
      const next = Math.floor(Math.min(places / this.#tiles, most));
      if (next > all[all.length - 1]) all.push(next);
    }
    return all;
  }

  nanoseconds(splits: number): number {
    const { times, tile } = this;
    const [set, { k }, { multiprocessors }] = [this.#set, times.problem, times.facts];
    const allSlabs = Math.max(Math.ceil(k / tile.depth), 1);
    const slabs = Math.ceil(allSlabs / splits);
    const portions = this.#tiles * Math.ceil(allSlabs / slabs);
    const turns = Math.ceil(portions / (multiprocessors * Math.min(tile.resident, 1)));
    const unaligned = this.#unalignedShare();
    const perSlab = tile.perSlab * (1 + set.unalignedSlab * unaligned);
    const [multiplying, loading] = [this.#multiplying(turns), this.#loading()];
    const terms = this.#boxed ? roundUp(k, 16) : k;
    const roundOf = (pieces: number): number => {
      const work = overlapped(multiplying / pieces, (loading * (pieces + 1)) / (2 * pieces));
      const ofSlabs = slabs * (perSlab + (work * terms) / (allSlabs * tile.depth));
      return tile.perPortion + this.#storing() / pieces + ofSlabs;
    };
    const busy = (turns - 1) * roundOf(1) + roundOf(this.#lastPieces(portions));
    const latency = set.portionLatency + slabs * tile.slabLatency;
    const waiting = Math.ceil(turns / Math.max(tile.resident, 1)) * latency;
    const waves = portions / (multiprocessors * tile.resident);
    const slower =
      set.memory +
      set.unalignedMemory * unaligned +
      set.fewBlocks / (1 + waves) +
      this.#missed(splits) +
      this.#scattered(splits);
    return (
      set.start + overlapped(busy, waiting, times.memory * (1 + slower)) + this.#passes(splits)
    );
  }

  /** Into how many cuda/matmul/portions.cc cuts each portion of the last round. */
  #lastPieces(portions: number): number {
    const { problem, facts } = this.times;
    const rest = portions % facts.multiprocessors;
    if (!this.#flexible || problem.symmetric || rest === 0) return 1;
    const columns = this.#turned
      ? Math.min(this.rows, problem.m)
      : Math.min(this.columns, problem.n);
    const most = Math.min(facts.multiprocessors / rest, columns / 16, MOST_PIECES);
    return Math.max(Math.floor(most), 1);
  }

  /** Of a tile's lines, those that do not start on words. */
  #unalignedShare(): number {
    const { a, b } = this.times;
    const lines = (a.alignment < 16 ? this.rows : 0) + (b.alignment < 16 ? this.columns : 0);
    return lines / (this.rows + this.columns);
  }

  /** For a slab. The fewer turns there are, the more the first tile counts, which is the largest. */
  #multiplying(turns: number): number {
    const { batch, m, n } = this.times.problem;
    const mean =
      (this.#spentOn(m, n) / (this.#down * this.#across)) *
      (1 - this.#diagonal * (1 - DIAGONAL_SHARE));
    const first =
      this.#tiles === batch
        ? mean
        : this.#spentOn(Math.min(m, this.rows), Math.min(n, this.columns));
    const { multiplied, longer, shorter } = this.tile;
    const uneven = (first - mean) / (1 + (turns - 1) / this.#set.evening);
    return (multiplied * (mean + uneven)) / (longer * shorter);
  }

  /** The sums that the kernel spends time on, to make so many rows and columns. */
  #spentOn(high: number, wide: number): number {
    const { rows, columns } = this;
    const { batch, k } = this.times.problem;
    if (this.#boxed) {
      const paced = k >= PACED_TERMS_FROM && this.#tiles > 2 * batch;
      return roundUp(high, paced ? rows : rows / 2) * roundUp(wide, paced ? columns : 64);
    }
    if (!this.#flexible) return high * wide;
    return this.#turned
      ? sharedRows(wide, columns) * roundUp(high, 16)
      : sharedRows(high, rows) * roundUp(wide, 16);
  }

  /** For a slab. */
  #loading(): number {
    const { a, b, problem } = this.times;
    const { unaligned, alongTerms } = this.#set;
    // The copy engine gets lines that start on words, and is slowed if they cross those of the cache.
    const effort = ({ alignment, alongRows }: Operand): number =>
      1 + unaligned * Number(alignment < (this.#boxed ? 128 : 16)) + alongTerms * Number(alongRows);
    const lines = (problem.m / this.#down) * effort(a) + (problem.n / this.#across) * effort(b);
    const { loaded, longer, shorter } = this.tile;
    return (loaded * lines * (1 - this.#diagonal / 2)) / (longer + shorter);
  }

  /** For a portion. */
  #storing(): number {
    const { batch, m, n } = this.times.problem;
    const { stored, longer, shorter } = this.tile;
    const ragged = (n * this.#size) % SECTOR_BYTES === 0 ? 0 : this.#set.ragged;
    const effort = 1 + ragged + (this.#turned ? this.#set.turned : 0);
    return (stored * effort * batch * m * n) / (this.#tiles * longer * shorter);
  }

  /** The bytes that come from memory again, as a share of all. */
  #missed(splits: number): number {
    const { a, b, problem } = this.times;
    const { batch, m, n, k } = problem;
    const crossing = this.#set.crossing + this.#set.mirrored * Number(this.#diagonal > 0);
    const again = ({ own, alignment }: Operand, rows: number, readers: number): number =>
      own || batch === 1 ? rows * (readers - 1) * (1 + crossing * Number(alignment < 128)) : 0;
    const rows = again(a, m, this.#across) + again(b, n, this.#down);
    const elements = (rows * k * this.#tiles) / (this.#down * this.#across);
    const share = this.#set.missed / (1 + (DRIFT_BYTES * splits) / (k * this.#size));
    return (share * elements) / (a.elements + b.elements + batch * m * n);
  }

  /** The share by which memory is slower, as it is read and written in short pieces. */
  #scattered(splits: number): number {
    const { a, b, problem } = this.times;
    const { batch, m, n, k } = problem;
    const { alongK, acrossK, depth } = this.tile;
    const read = ({ elements, alongRows }: Operand, parts: number): number =>
      elements * (alongRows ? alongK * Number(k > depth) : acrossK * Number(parts > 1));
    const parted = this.#endsWithinSectors(splits)
      ? (this.#set.parted * 512) / (this.columns * this.#size)
      : 0;
    const outputs = batch * m * n;
    const written = outputs * (this.#set.written + parted);
    return (
      (read(a, this.#down) + read(b, this.#across) + written) / (a.elements + b.elements + outputs)
    );
  }

  /** Whether tiles part the result's rows there. In cuda/matmul/portions.cc, some overlap instead. */
  #endsWithinSectors(splits: number): boolean {
    const { n, k, symmetric } = this.times.problem;
    const [size, across] = [this.#size, this.#across];
    if (across === 1 || (n * size) % SECTOR_BYTES === 0) return false;
    const cheap = across >= 6 || across * this.columns - ((across - 1) * SECTOR_BYTES) / size >= n;
    const able = splits === 1 && !symmetric && !(this.#flexible && this.#turned);
    return !(able && cheap && k * size <= 768 && this.columns * size >= 256);
  }

  /** Of the other launches, which align operands and add the parts of splits. */
  #passes(splits: number): number {
    const { a, b, costs, problem, facts } = this.times;
    const copying = ({ alignment, alongRows, elements }: Operand, rows: number): number => {
      if (!this.#boxed || alignment >= 16 || elements === 0) return 0;
      const line = alongRows ? problem.k : rows;
      const bytes = (this.#size * elements * (line + roundUp(line, 16))) / (2 * line);
      return FURTHER_LAUNCH + (bytes * PER_ALIGNED_BYTE) / facts.multiprocessors;
    };
    const aligning = copying(a, problem.m) + copying(b, problem.n);
    if (splits === 1) return aligning;
    const partBytes = splits * problem.batch * problem.m * problem.n * Math.max(this.#size, 4);
    return aligning + FURTHER_LAUNCH + (partBytes * costs.perPartByte) / facts.multiprocessors;
  }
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
      for (const splits of tiling.plausibleSplits()) {
        cuts.push({ tileRows, tileColumns, splits, nanoseconds: tiling.nanoseconds(splits) });
      }
    }
  }
  return cuts;
}
