// Estimates the time of a product on a GPU by the routes that have no choice of tiles.
import { sizeOf } from '../dtype.js';
import { COSTS, TENSOR_COSTS, TENSOR_LAUNCHES, type Costs } from './matmul-tiles.js';
import type { MatmulProblem, OperandStrides } from './matmul-types.js';
import type { DeviceFacts } from './types.js';

/** The limits of cuda/matmul/splits.cu and bulk_float16.cu. */
export const MOST_SPLITS = 4096;
export const BULK_TERMS_OF_A_SPLIT = 2 ** 15;
/** With 'float16' precision, route 'tensor' makes one product of three. */
const REDUCED_SHARE = 0.4;
const TENSOR_TILE = 128;
export const SECTOR_BYTES = 32;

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

export const roundUp = (size: number, unit: number): number => Math.ceil(size / unit) * unit;

/** Work that goes on side by side takes somewhat longer than its longest part. */
export function overlapped(a: number, b: number, c = 0): number {
  return (a * a * Math.sqrt(a) + b * b * Math.sqrt(b) + c * c * Math.sqrt(c)) ** 0.4;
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
    const [ofWords, ofElements, ofShortRows] = this.costs.shallow.slice(amounts.length);
    const ragged = (n * sizeOf(this.type)) % SECTOR_BYTES !== 0;
    const slower = scattered
      ? ofElements + (ofShortRows * 128) / (n + 16)
      : Number(ragged) * ofWords;
    return this.#linear(this.costs.shallow, amounts, slower);
  }

  tensor(): number {
    const { multiprocessors } = this.facts;
    const { batch, m, n, symmetric } = this.problem;
    const down = Math.ceil(m / TENSOR_TILE);
    const tiles = batch * down * (symmetric ? (down + 1) / 2 : Math.ceil(n / TENSOR_TILE));
    const places = Math.ceil(tiles / multiprocessors) * multiprocessors;
    const share = this.problem.precision === 'float16' ? REDUCED_SHARE : 1;
    const steps = places * Math.ceil(this.problem.k / TENSOR_TILE) * share;
    const narrowed = this.a.elements + this.b.elements;
    return TENSOR_LAUNCHES + this.#linear(TENSOR_COSTS, [steps, places, narrowed]);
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
