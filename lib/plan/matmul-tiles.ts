// The tiles that the GPU's product kernels have, and what each route costs.
//
// Times are nanoseconds of one multiprocessor. They were fitted to an H100's times for every
// plausible plan of some 1,000 drawn products, and only their ratios decide anything.
import type { MatmulProblem } from './matmul-types.js';

export interface ProductTile {
  readonly longer: number;
  readonly shorter: number;
  /** The terms of a slab. */
  readonly depth: number;
  /** Thread blocks that a multiprocessor holds at once, and the shared memory of one. */
  readonly resident: number;
  readonly kibibytes: number;
  /** Of a busy multiprocessor, for each thread block and for each slab. */
  readonly perBlock: number;
  readonly perSlab: number;
  /** Of a thread block that has only its own loads to wait for. */
  readonly slabLatency: number;
  /** The share by which a slab costs more if its lines are not aligned. */
  readonly unaligned: number;
}

/** Each row has the fields of ProductTile in their order. */
function tiles(rows: readonly (readonly number[])[]): ProductTile[] {
  return rows.map(([longer, shorter, depth, resident, kibibytes, ...times]) => {
    const [perBlock, perSlab, slabLatency, unaligned] = times;
    return {
      longer,
      shorter,
      depth,
      resident,
      kibibytes,
      perBlock,
      perSlab,
      slabLatency,
      unaligned,
    };
  });
}

type ByType<T> = Readonly<Record<MatmulProblem['dtype'], T>>;

/** Route 'tiled', as in cuda/matmul/tiled_*.cu. */
const TILED_TILES: ByType<readonly ProductTile[]> = {
  float16: tiles([
    [128, 128, 32, 2, 80, 1930, 274, 717, 1.71],
    [128, 64, 32, 4, 45, 839, 142, 613, 2.3],
    [64, 64, 64, 4, 54, 423, 186, 667, 1.69],
    [128, 32, 64, 3, 69, 541, 164, 791, 2.89],
    [32, 32, 64, 12, 20, 97.3, 119, 511, 2.02],
    [128, 16, 32, 5, 46, 325, 90.7, 527, 2.55],
    [64, 16, 64, 6, 36, 232, 105, 562, 1.97],
    [32, 16, 32, 20, 12, 40.8, 43.5, 353, 2.69],
    [16, 16, 64, 24, 12, 27.9, 96.9, 378, 1.57],
  ]),
  float32: tiles([
    [128, 128, 32, 1, 102, 1140, 1530, 484, 0.17],
    [128, 64, 32, 3, 78, 295, 870, 742, 0.188],
    [64, 64, 32, 4, 54, 123, 408, 1200, 0.315],
    [64, 32, 16, 8, 21, 91.8, 124, 682, 0.286],
    [32, 32, 16, 16, 15, 40.8, 71.4, 889, 0.578],
    [128, 16, 32, 4, 60, 54.5, 360, 608, 0.346],
    [64, 8, 32, 6, 33, 8.05, 181, 251, 0.459],
    [32, 16, 16, 20, 12, 16.5, 50.8, 876, 0.711],
    [16, 16, 32, 24, 12, 2.12, 66.9, 1090, 0.543],
  ]),
  float64: tiles([
    [128, 128, 32, 1, 198, 1790, 1390, 1280, 0.343],
    [128, 64, 32, 1, 150, 1360, 744, 57.5, 0.0102],
    [64, 64, 32, 2, 102, 415, 384, 824, 0.391],
    [64, 32, 16, 4, 39, 169, 95.8, 532, 0.344],
    [32, 32, 16, 8, 27, 78.6, 59.7, 476, 0.566],
    [64, 16, 16, 5, 44, 29.5, 110, 309, 1.21],
    [64, 8, 32, 4, 60, 3.46, 185, 15.2, 0.322],
    [16, 16, 16, 20, 15, 3.18, 39.3, 490, 0.314],
  ]),
};

/** Route 'bulk', as in cuda/matmul/bulk_*.cu. */
const BULK_TILES: ByType<readonly ProductTile[]> = {
  float16: tiles([
    [256, 128, 64, 1, 227, 2310, 122, 911, 0],
    [192, 128, 64, 1, 227, 1980, 62.2, 726, 0],
    [128, 128, 64, 1, 211, 1580, 34.9, 561, 0],
    [128, 64, 64, 1, 203, 1080, 56.6, 407, 0],
  ]),
  float32: [],
  float64: tiles([[128, 128, 16, 1, 197, 1050, 665, 91, 0]]),
};

/** Route 'small', as in cuda/matmul/small.cu, whose stretches count here as slabs of 16 terms. */
const SMALL_TILES: ByType<readonly ProductTile[]> = {
  float16: tiles([
    [32, 32, 16, 16, 12, 192, 42.4, 471, 0.00822],
    [16, 16, 16, 20, 11, 123, 16.5, 108, 0.482],
    [32, 8, 16, 20, 11, 114, 23, 49.2, 0.23],
    [16, 8, 16, 20, 11, 105, 12, 119, 0.617],
  ]),
  float32: [],
  float64: [],
};

export const TILED_ROUTES = ['small', 'tiled', 'bulk'] as const;

export type TiledRoute = (typeof TILED_ROUTES)[number];

export const TILES: Record<TiledRoute, ByType<readonly ProductTile[]>> = {
  small: SMALL_TILES,
  tiled: TILED_TILES,
  bulk: BULK_TILES,
};

const BULK_ROWS = 128;

/** The rows and columns that a tile can have: all but 'bulk' take it either way round. */
export function sidesOf(route: TiledRoute, { longer, shorter }: ProductTile): [number, number][] {
  const ways: [number, number][] = [[longer, shorter]];
  if (longer !== shorter) ways.push([shorter, longer]);
  return ways.filter(([rows]) => route !== 'bulk' || rows === BULK_ROWS);
}

export interface Costs {
  /** The shares by which a full tile costs more than an empty one, to store and to multiply. */
  readonly stored: number;
  readonly multiplied: number;
  /** The share by which storing costs more if the result's rows are not aligned. */
  readonly unalignedResult: number;
  readonly blockLatency: number;
  /** For each byte of the operands and the result, and for each byte of a split's parts. */
  readonly perByte: number;
  readonly perPartByte: number;
  /** The most, as a share, by which memory is slower when few blocks keep loads in flight. */
  readonly fewBlocks: number;
  /** For each of the amounts that matmul-cost.ts counts for the route. */
  readonly tiny: readonly number[];
  readonly thin: readonly number[];
  readonly shallow: readonly number[];
}

export const COSTS: ByType<Costs> = {
  float16: {
    stored: 0.24,
    multiplied: 1.76,
    unalignedResult: 1.08,
    blockLatency: 2490,
    perByte: 0.0424,
    perPartByte: 0.0807,
    fewBlocks: 0.324,
    tiny: [0.297, 0.0272],
    thin: [0.772, 0.593],
    shallow: [0, 0.111, 0.261, 94],
  },
  float32: {
    stored: 2.29,
    multiplied: 0.628,
    unalignedResult: 0.385,
    blockLatency: 3070,
    perByte: 0.0371,
    perPartByte: 0.0633,
    fewBlocks: 0.595,
    tiny: [0.27, 0.0246],
    thin: [0.309, 1.86],
    shallow: [0.00208, 0.195, 0.165, 58],
  },
  float64: {
    stored: 1.68,
    multiplied: 1.14,
    unalignedResult: 0.191,
    blockLatency: 2610,
    perByte: 0.0421,
    perPartByte: 0.0575,
    fewBlocks: 0.0767,
    tiny: [0.0507, 0.0647],
    thin: [0.357, 1.54],
    shallow: [0.00319, 0.11, 0.398, 39.8],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1800, 11000, 0.65];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** Of the whole card: the launch that adds a split's parts, and the extra ones of route 'tensor'. */
export const SPLIT_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
