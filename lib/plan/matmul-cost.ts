// Estimates the time of a product on a GPU by each route, tile and number of splits.
import { sizeOf } from '../dtype.js';
import { COSTS, PER_ALIGNED_BYTE, SPLIT_LAUNCH } from './matmul-tiles.js';
import { TENSOR_COSTS, TENSOR_LAUNCHES, sidesOf, TILES } from './matmul-tiles.js';
import type { Costs, ProductTile, TiledRoute } from './matmul-tiles.js';
import type { MatmulProblem, OperandStrides } from './matmul-types.js';
import type { DeviceFacts } from './types.js';

/** The limits of cuda/matmul/splits.cu and bulk_float16.cu. */
const MOST_SPLITS = 4096;
export const BULK_TERMS_OF_A_SPLIT = 2 ** 15;
/** k is split so that the blocks fill the card this many times, unless they already do. */
const SPLIT_WAVES = [0.5, 1, 2, 4];
const LEAST_SLABS_OF_A_SPLIT = 4;
/** With 'float16' precision, route 'tensor' makes one product of three. */
const REDUCED_SHARE = 0.4;
const TENSOR_TILE = 128;

/** How a product is cut among thread blocks. */
export interface Cut {
  readonly tileRows: number;
  readonly tileColumns: number;
  readonly splits: number;
}

export interface TimedCut extends Cut {
  readonly nanoseconds: number;
}

interface Operand {
  readonly elements: number;
  /** 1 if some line of it starts within a 16-byte word, or else 0. */
  readonly unaligned: number;
}

/** Work that goes on side by side takes somewhat longer than its longest part. */
function overlapped(a: number, b: number, c = 0): number {
  return (a * a * Math.sqrt(a) + b * b * Math.sqrt(b) + c * c * Math.sqrt(c)) ** 0.4;
}

/** For a product whose operands have one type. */
export class ProductTimes {
  readonly #costs: Costs;
  readonly #type: MatmulProblem['dtype'];
  readonly #a: Operand;
  readonly #b: Operand;
  /** The time of moving every byte once. */
  readonly #memory: number;

  constructor(
    readonly problem: MatmulProblem,
    readonly facts: DeviceFacts,
  ) {
    const { batch, m, n, k, layout, symmetric } = problem;
    this.#type = problem.dtypes?.a ?? problem.dtype;
    this.#costs = COSTS[this.#type];
    this.#a = this.#operand(m, layout?.a ?? { row: k, column: 1, batch: [m * k] });
    const b = this.#operand(n, layout?.b ?? { row: 1, column: n, batch: [n * k] });
    this.#b = symmetric ? { ...b, elements: 0 } : b;
    const bytes = (this.#a.elements + this.#b.elements + batch * m * n) * sizeOf(this.#type);
    this.#memory = (bytes * this.#costs.perByte) / facts.multiprocessors;
  }

  tiny(): number {
    const { batch, m, n, k } = this.problem;
    return this.#linear(this.#costs.tiny, [batch * ((m + n) * k + m * n), batch * m * n * k]);
  }

  thin(): number {
    const { batch, m, n, k } = this.problem;
    return this.#linear(this.#costs.thin, [batch * m * n * k, batch * m * n]);
  }

  shallow(): number {
    const { batch, m, n, k } = this.problem;
    const outputs = batch * m * n;
    const scattered = n % (this.#type === 'float64' ? 2 : 4) === 0 ? 0 : outputs;
    const loads = batch * (m + Math.ceil(m / 16) * n) * k;
    const depth = k <= 4 ? 4 : k <= 8 ? 8 : 16;
    return this.#linear(this.#costs.shallow, [outputs * depth, scattered, loads, batch]);
  }

  tensor(): number {
    const { multiprocessors } = this.facts;
    const tiles = this.#tileCount(TENSOR_TILE, TENSOR_TILE);
    const places = Math.ceil(tiles / multiprocessors) * multiprocessors;
    const share = this.problem.precision === 'float16' ? REDUCED_SHARE : 1;
    const steps = places * Math.ceil(this.problem.k / TENSOR_TILE) * share;
    const narrowed = this.#a.elements + this.#b.elements;
    return TENSOR_LAUNCHES + this.#linear(TENSOR_COSTS, [steps, places, narrowed]);
  }

  /** Every plausible cut on the route. There is always one. */
  cuts(route: TiledRoute): TimedCut[] {
    const { n, symmetric } = this.problem;
    const cuts: TimedCut[] = [];
    for (const tile of TILES[route][this.#type]) {
      const { longer, shorter } = tile;
      if (tile.kibibytes * 1024 > this.facts.sharedMemoryPerBlock) continue;
      if (symmetric && this.#type !== 'float16' && longer !== shorter && n > shorter) continue;
      for (const [rows, columns] of sidesOf(route, tile).slice(0, symmetric ? 1 : 2)) {
        this.#addCuts(cuts, route, tile, rows, columns);
      }
    }
    return cuts;
  }

  bestCut(route: TiledRoute): TimedCut {
    return this.cuts(route).reduce((a, b) => (b.nanoseconds < a.nanoseconds ? b : a));
  }

  #operand(rows: number, { row, column, batch }: OperandStrides): Operand {
    const { k } = this.problem;
    const alongRows = column === 1 && (row !== 1 || rows === 1);
    const pitch = (alongRows ? rows : k) === 1 ? 0 : alongRows ? row : column;
    const isOdd = (stride: number): boolean => (stride * sizeOf(this.#type)) % 16 !== 0;
    const copies = batch.some((stride) => stride !== 0) ? this.problem.batch : 1;
    return { elements: copies * rows * k, unaligned: Number(isOdd(pitch) || batch.some(isOdd)) };
  }

  #linear(costs: readonly number[], amounts: readonly number[]): number {
    const total = amounts.reduce((sum, amount, at) => sum + amount * costs[at], 0);
    return overlapped(total / this.facts.multiprocessors, this.#memory);
  }

  #tileCount(rows: number, columns: number): number {
    const { batch, m, n, symmetric } = this.problem;
    const down = Math.ceil(m / rows);
    return batch * down * (symmetric && rows === columns ? (down + 1) / 2 : Math.ceil(n / columns));
  }

  #addCuts(
    cuts: TimedCut[],
    route: TiledRoute,
    tile: ProductTile,
    rows: number,
    columns: number,
  ): void {
    const { batch, m, n, k } = this.problem;
    const { multiprocessors } = this.facts;
    const [costs, a, b, size] = [this.#costs, this.#a, this.#b, sizeOf(this.#type)];
    const bulk = route === 'bulk' && this.#type === 'float16';
    const tiles = this.#tileCount(rows, columns);
    const fill = (m * n) / (Math.ceil(m / rows) * rows * Math.ceil(n / columns) * columns);
    const ragged = costs.unalignedResult + (route === 'bulk' ? tile.unaligned : 0);
    const storing = costs.stored * fill * ((n * size) % 16 === 0 ? 1 : 1 + ragged);
    const unaligned =
      route === 'bulk' ? 0 : (rows * a.unaligned + columns * b.unaligned) / (rows + columns);
    const alignedBytes = bulk ? size * (a.elements * a.unaligned + b.elements * b.unaligned) : 0;
    // On the other routes a block stays, and fetches its next portion ahead.
    const blockLatency = route === 'tiled' ? costs.blockLatency : 0;
    const allSlabs = Math.max(Math.ceil(k / tile.depth), 1);

    const add = (splits: number): void => {
      const slabs = Math.ceil(allSlabs / splits);
      const turns = Math.ceil((tiles * splits) / multiprocessors);
      const multiplying = (costs.multiplied * fill * k) / (splits * slabs * tile.depth);
      const perSlab = tile.perSlab * (1 + multiplying + tile.unaligned * unaligned);
      const busy = turns * (tile.perBlock * (1 + storing) + slabs * perSlab);
      const waiting = Math.ceil(turns / tile.resident) * (blockLatency + slabs * tile.slabLatency);
      const waves = (tiles * splits) / (multiprocessors * tile.resident);
      const memory = this.#memory * (1 + costs.fewBlocks / (1 + waves));
      const partBytes = splits > 1 ? splits * batch * m * n * Math.max(size, 4) : 0;
      const passes = partBytes * costs.perPartByte + alignedBytes * PER_ALIGNED_BYTE;
      const nanoseconds =
        overlapped(busy, waiting, memory) +
        passes / multiprocessors +
        (splits > 1 ? SPLIT_LAUNCH : 0);
      cuts.push({ tileRows: rows, tileColumns: columns, splits, nanoseconds });
    };

    let splits = bulk ? Math.ceil(k / BULK_TERMS_OF_A_SPLIT) : 1;
    add(splits);
    const most = Math.min(allSlabs / LEAST_SLABS_OF_A_SPLIT, MOST_SPLITS);
    for (const waves of SPLIT_WAVES) {
      const next = Math.floor(Math.min((waves * multiprocessors * tile.resident) / tiles, most));
      if (next > splits) add((splits = next));
    }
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
