// Estimates the time of a product on a GPU by each route, tile and number of splits.
import { sizeOf } from '../dtype.js';
import { COSTS, PER_ALIGNED_BYTE, SPLIT_LAUNCH, sidesOf, TILES } from './matmul-tiles.js';
import { TENSOR_COSTS, TENSOR_LAUNCHES } from './matmul-tiles.js';
import type { Costs, ProductTile, TileKernel, TileSet } from './matmul-tiles.js';
import type { MatmulProblem, OperandStrides } from './matmul-types.js';
import type { DeviceFacts } from './types.js';

/** The limits of cuda/matmul/splits.cu and bulk_float16.cu. */
const MOST_SPLITS = 4096;
export const BULK_TERMS_OF_A_SPLIT = 2 ** 15;
/** k is split so that the blocks fill the card this many times, unless they already do. */
const SPLIT_WAVES = [0.5, 1, 2, 3, 4];
const LEAST_SLABS_OF_A_SPLIT = 4;
/** With 'float16' precision, route 'tensor' makes one product of three. */
const REDUCED_SHARE = 0.4;
const TENSOR_TILE = 128;
/** Along a side, beyond the fewest that cover it. */
const MORE_TILES = [0, 1, 3];
/** As in cuda/matmul/bulk_float16.cu. */
const PACED_TERMS_FROM = 2048;
/** Blocks that share an operand drift apart over about so many bytes of each row. */
const DRIFT_BYTES = 2 ** 14;
const SECTOR_BYTES = 32;
/** Of a whole tile's products, those that one on a symmetric product's diagonal makes. */
const DIAGONAL_SHARE = 0.7;

/** How a product is cut among thread blocks. */
export interface Cut {
  readonly tileRows: number;
  readonly tileColumns: number;
  readonly splits: number;
}

export interface TimedCut extends Cut {
  readonly nanoseconds: number;
}

export interface Operand {
  readonly elements: number;
  /** The terms of a row are adjacent. Otherwise the rows are. */
  readonly alongRows: boolean;
  /** Each member has its own. */
  readonly own: boolean;
  /** The bytes, as a power of two up to 128, on whose multiples all its lines start. */
  readonly alignment: number;
}

/** Work that goes on side by side takes somewhat longer than its longest part. */
export function overlapped(a: number, b: number, c = 0): number {
  return (a * a * Math.sqrt(a) + b * b * Math.sqrt(b) + c * c * Math.sqrt(c)) ** 0.4;
}

const roundUp = (size: number, unit: number): number => Math.ceil(size / unit) * unit;

/** The rows that cuda/matmul/bulk_float64.cu spends time on, of a side cut into tiles. */
function sharedRows(rows: number, tile: number): number {
  const spent = (own: number): number => roundUp(own, own > 32 ? 64 : 16);
  return Math.floor(rows / tile) * spent(tile) + spent(rows % tile);
}

/** For a product whose operands have one type. */
export class ProductTimes {
  readonly costs: Costs;
  readonly type: MatmulProblem['dtype'];
  readonly a: Operand;
  readonly b: Operand;
  /** The time of moving every byte once. */
  readonly memory: number;

  constructor(
    readonly problem: MatmulProblem,
    readonly facts: DeviceFacts,
  ) {
    const { batch, m, n, k, layout, symmetric } = problem;
    this.type = problem.dtypes?.a ?? problem.dtype;
    this.costs = COSTS[this.type];
    this.a = this.#operand(m, layout?.a ?? { row: k, column: 1, batch: [m * k] });
    const b = this.#operand(n, layout?.b ?? { row: 1, column: n, batch: [n * k] });
    this.b = symmetric ? { ...b, elements: 0 } : b;
    const bytes = (this.a.elements + this.b.elements + batch * m * n) * sizeOf(this.type);
    this.memory = (bytes * this.costs.perByte) / facts.multiprocessors;
  }

  tiny(): number {
    const { batch, m, n, k } = this.problem;
    return this.#linear(this.costs.tiny, [batch * ((m + n) * k + m * n), batch * m * n * k]);
  }

  thin(): number {
    const { batch, m, n, k } = this.problem;
    return this.#linear(this.costs.thin, [batch * m * n * k, batch * m * n]);
  }

  shallow(): number {
    const { batch, m, n, k } = this.problem;
    const outputs = batch * m * n;
    const scattered = n % (this.type === 'float64' ? 2 : 4) === 0 ? 0 : outputs;
    const depth = k <= 4 ? 4 : k <= 8 ? 8 : 16;
    const across = Math.ceil(n / (this.type === 'float64' ? 256 : 512));
    const staged = batch * m * across * depth;
    const held = batch * Math.ceil(m / 16) * n * k;
    const blocks = batch * across * Math.ceil((m * Math.min(n, 512)) / 2 ** 14);
    const { a, b } = this;
    const loads = [staged, staged * Number(!a.alongRows), held, held * Number(b.alongRows)];
    const amounts = [outputs * depth, scattered, outputs, blocks, ...loads];
    // Memory is slow to take parts of sectors.
    const [ofWords, ofElements] = this.costs.shallow.slice(amounts.length);
    const ragged = (n * sizeOf(this.type)) % SECTOR_BYTES !== 0;
    return this.#linear(
      this.costs.shallow,
      amounts,
      scattered ? ofElements : Number(ragged) * ofWords,
    );
  }

  tensor(): number {
    const { multiprocessors } = this.facts;
    const tiles = this.#tileCount(TENSOR_TILE, TENSOR_TILE);
    const places = Math.ceil(tiles / multiprocessors) * multiprocessors;
    const share = this.problem.precision === 'float16' ? REDUCED_SHARE : 1;
    const steps = places * Math.ceil(this.problem.k / TENSOR_TILE) * share;
    const narrowed = this.a.elements + this.b.elements;
    return TENSOR_LAUNCHES + this.#linear(TENSOR_COSTS, [steps, places, narrowed]);
  }

  /** Every plausible cut by the kernel, which must take the type. There is always one. */
  cuts(kernel: TileKernel): TimedCut[] {
    const { n, symmetric } = this.problem;
    const cuts: TimedCut[] = [];
    for (const tile of TILES[kernel][this.type]?.tiles ?? []) {
      const { longer, shorter } = tile;
      if (tile.kibibytes * 1024 > this.facts.sharedMemoryPerBlock) continue;
      if (symmetric && this.type !== 'float16' && longer !== shorter && n > shorter) continue;
      for (const [rows, columns] of this.#sidesOf(kernel, tile)) {
        const timeOf = this.timer(kernel, tile, rows, columns);
        for (const splits of this.#splitsOf(kernel, tile, this.#tileCount(rows, columns))) {
          cuts.push({ tileRows: rows, tileColumns: columns, splits, nanoseconds: timeOf(splits) });
        }
      }
    }
    return cuts;
  }

  /** Gives the time for a number of splits. */
  timer(
    kernel: TileKernel,
    tile: ProductTile,
    rows: number,
    columns: number,
  ): (splits: number) => number {
    const { batch, m, n, k, symmetric } = this.problem;
    const { multiprocessors } = this.facts;
    const [set, a, b, size] = [
      TILES[kernel][this.type] as TileSet,
      this.a,
      this.b,
      sizeOf(this.type),
    ];
    const boxed = kernel === 'bulk' && size === 2;
    const flexible = kernel === 'bulk' && size === 8;
    const turned = flexible ? rows % 64 !== 0 && columns % 64 === 0 : !boxed && rows < columns;
    const [down, across] = [Math.ceil(m / rows), Math.ceil(n / columns)];
    const tiles = this.#tileCount(rows, columns);
    const paced = boxed && k >= PACED_TERMS_FROM && tiles > 2 * batch;
    const area = tile.longer * tile.shorter;

    // The shares of a whole tile, in the mean one and in the first.
    const multipliedOf = (high: number, wide: number): number => {
      if (paced) return roundUp(high, rows) * roundUp(wide, columns);
      if (!flexible) return boxed ? roundUp(high, rows / 2) * roundUp(wide, 64) : high * wide;
      return turned
        ? sharedRows(wide, columns) * roundUp(high, 16)
        : sharedRows(high, rows) * roundUp(wide, 16);
    };
    const diagonal =
      symmetric && (this.#mirrors(rows, columns) || tiles === batch) ? (batch * down) / tiles : 0;
    const mean =
      (multipliedOf(m, n) / (down * across * area)) * (1 - diagonal * (1 - DIAGONAL_SHARE));
    const first =
      tiles === batch ? mean : multipliedOf(Math.min(m, rows), Math.min(n, columns)) / area;
    // The copy engine takes any other operand as an aligned copy, and is slowed by less.
    const effort = ({ alignment, alongRows }: Operand): number =>
      1 +
      set.unaligned * Number(alignment < (boxed ? 128 : 16)) +
      set.alongTerms * Number(alongRows);
    const lines = ((m / down) * effort(a) + (n / across) * effort(b)) * (1 - diagonal / 2);
    const loading = (tile.loaded * lines) / (tile.longer + tile.shorter);
    const ragged = (n * size) % SECTOR_BYTES !== 0;
    const storing =
      ((tile.stored * batch * m * n) / (tiles * area)) *
      (1 + set.ragged * Number(ragged) + set.turned * Number(turned));
    const copied = (one: Operand): number => (boxed && one.alignment < 16 ? one.elements : 0);
    const aligning = size * (copied(a) + copied(b)) * PER_ALIGNED_BYTE;
    const operands =
      (a.own || batch === 1 ? m * (across - 1) : 0) + (b.own || batch === 1 ? n * (down - 1) : 0);
    const readAgain =
      (operands * k * tiles) / (down * across) / (a.elements + b.elements + batch * m * n);
    const allSlabs = Math.max(Math.ceil(k / tile.depth), 1);

    return (splits) => {
      const slabs = Math.ceil(allSlabs / splits);
      const portions = tiles * Math.ceil(allSlabs / slabs);
      const turns = Math.ceil(portions / (multiprocessors * Math.min(tile.resident, 1)));
      const multiplying = tile.multiplied * (mean + (first - mean) / turns);
      const work = (overlapped(multiplying, loading) * k * slabs) / (allSlabs * tile.depth);
      const busy = turns * (tile.perPortion + storing + slabs * tile.perSlab + work);
      const waiting =
        Math.ceil(turns / Math.max(tile.resident, 1)) *
        (set.portionLatency + slabs * tile.slabLatency);
      const waves = portions / (multiprocessors * tile.resident);
      const missed = (set.missed * readAgain) / (1 + (DRIFT_BYTES * splits) / (k * size));
      const memory = this.memory * (1 + set.memory + set.fewBlocks / (1 + waves) + missed);
      const partBytes = splits > 1 ? splits * batch * m * n * Math.max(size, 4) : 0;
      const passes = (partBytes * this.costs.perPartByte + aligning) / multiprocessors;
      return (
        set.start + overlapped(busy, waiting, memory) + passes + (splits > 1 ? SPLIT_LAUNCH : 0)
      );
    };
  }

  #sidesOf(kernel: TileKernel, tile: ProductTile): [number, number][] {
    const { m, n, symmetric } = this.problem;
    const ways = sidesOf(kernel, tile);
    if (symmetric) return ways.slice(0, 1);
    if (kernel !== 'bulk' || this.type !== 'float64') return ways;
    const { longer } = tile;
    // Narrower tiles may fill the card's last round better.
    const evenParts = (side: number): Set<number> =>
      new Set(MORE_TILES.map((more) => roundUp(side / (Math.ceil(side / longer) + more), 8)));
    for (const columns of evenParts(n)) if (columns < longer) ways.push([longer, columns]);
    for (const rows of evenParts(m)) if (rows < longer) ways.push([rows, longer]);
    return ways;
  }

  #splitsOf(kernel: TileKernel, tile: ProductTile, tiles: number): number[] {
    const { k } = this.problem;
    const limited = kernel === 'bulk' && this.type === 'float16';
    const all = [limited ? Math.ceil(k / BULK_TERMS_OF_A_SPLIT) : 1];
    const most = Math.min(Math.ceil(k / tile.depth) / LEAST_SLABS_OF_A_SPLIT, MOST_SPLITS);
    for (const waves of SPLIT_WAVES) {
      const places = waves * this.facts.multiprocessors * tile.resident;
      const next = Math.floor(Math.min(places / tiles, most));
      if (next > all[all.length - 1]) all.push(next);
    }
    return all;
  }

  #operand(rows: number, { row, column, batch }: OperandStrides): Operand {
    const { k } = this.problem;
    const alongRows = column === 1 && (row !== 1 || rows === 1);
    const pitch = (alongRows ? rows : k) === 1 ? 0 : alongRows ? row : column;
    const own = batch.some((stride) => stride !== 0);
    const bits = (batch.reduce((all, stride) => all | stride, pitch) * sizeOf(this.type)) | 128;
    const elements = (own ? this.problem.batch : 1) * rows * k;
    return { elements, alongRows, own, alignment: bits & -bits };
  }

  #linear(costs: readonly number[], amounts: readonly number[], slower = 0): number {
    const total = amounts.reduce((sum, amount, at) => sum + amount * costs[at], 0);
    return overlapped(total / this.facts.multiprocessors, this.memory * (1 + slower));
  }

  /** Only the lower tiles are made. */
  #mirrors(rows: number, columns: number): boolean {
    return this.problem.symmetric === true && rows === columns && rows <= TENSOR_TILE;
  }

  #tileCount(rows: number, columns: number): number {
    const { batch, m, n } = this.problem;
    const down = Math.ceil(m / rows);
    return batch * down * (this.#mirrors(rows, columns) ? (down + 1) / 2 : Math.ceil(n / columns));
  }
}

/** Route 'thin' gives each split at least this many terms, and each multiprocessor this many sums. */
const THIN_TERMS_OF_A_SPLIT = 2048;
const THIN_SUMS_PER_MULTIPROCESSOR = 16;

export function thinCut({ batch, m, n, k, layout }: MatmulProblem, facts: DeviceFacts): Cut {
  // Up to 32 sums share a thread block where the larger operand's rows are adjacent.
  const larger = m > n ? layout?.a : layout?.b;
  const together = larger && larger.column !== 1 ? Math.min(Math.max(m, n), 32) : 1;
  const wanted =
    (THIN_SUMS_PER_MULTIPROCESSOR * facts.multiprocessors * together) / (batch * m * n);
  const splits = Math.floor(Math.min(wanted, k / THIN_TERMS_OF_A_SPLIT, MOST_SPLITS));
  return { tileRows: 0, tileColumns: 0, splits: Math.max(splits, 1) };
}

/** The longest k of route 'bulk'. */
export const BULK_DEPTH_LIMIT = MOST_SPLITS * BULK_TERMS_OF_A_SPLIT;
