// The tiles that the GPU's product kernels have, and what each route costs.
//
// Times are nanoseconds of one multiprocessor. They were fitted to Hopper's times for the
// plausible plans of some 1,000 drawn products, and only their ratios decide anything.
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
  /** The share by which a slab costs more if its lines are not aligned; on 'bulk', storing. */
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
    [128, 128, 32, 2, 80, 2110, 248, 766, 1.95],
    [128, 64, 32, 4, 45, 906, 130, 612, 2.67],
    [64, 64, 64, 4, 54, 493, 155, 698, 2.21],
    [128, 32, 64, 3, 69, 628, 128, 746, 4.06],
    [32, 32, 64, 12, 20, 116, 111, 587, 2.27],
    [128, 16, 32, 5, 46, 366, 67.6, 611, 3.63],
    [64, 16, 64, 6, 36, 245, 86, 590, 2.66],
    [32, 16, 32, 20, 12, 40.9, 34.5, 625, 3.68],
    [16, 16, 64, 24, 12, 23.7, 79.6, 361, 2.17],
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
    [128, 128, 32, 1, 198, 2410, 1420, 1390, 0.326],
    [128, 64, 32, 1, 150, 1690, 769, 58, 0.0102],
    [64, 64, 32, 2, 102, 484, 375, 1030, 0.392],
    [64, 32, 16, 4, 39, 225, 113, 438, 0.157],
    [32, 32, 16, 8, 27, 92.7, 69.1, 463, 0.432],
    [64, 16, 16, 5, 44, 27.6, 116, 245, 1.1],
    [64, 8, 32, 4, 60, 3.48, 181, 15.5, 0.336],
    [16, 16, 16, 20, 15, 3.18, 43, 425, 0.218],
  ]),
};

/** Route 'bulk', as in cuda/matmul/bulk_*.cu. */
const BULK_TILES: ByType<readonly ProductTile[]> = {
  float16: tiles([
    [256, 128, 64, 1, 227, 2250, 118, 883, 1.62],
    [192, 128, 64, 1, 227, 1900, 57.4, 701, 1.91],
    [128, 128, 64, 1, 211, 1600, 33.6, 558, 1.3],
    [128, 64, 64, 1, 203, 1150, 27.7, 418, 0.671],
  ]),
  float32: [],
  float64: tiles([[128, 128, 16, 1, 197, 1820, 689, 65, 1.73]]),
};

/** Route 'small', as in cuda/matmul/small.cu, whose stretches count here as slabs of 16 terms. */
const SMALL_TILES: ByType<readonly ProductTile[]> = {
  float16: tiles([
    [32, 32, 16, 16, 12, 211, 40, 495, 0.00419],
    [16, 16, 16, 20, 11, 137, 14.9, 69, 0.505],
    [32, 8, 16, 20, 11, 130, 21, 36.5, 0.328],
    [16, 8, 16, 20, 11, 114, 11.5, 59.7, 0.626],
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
    stored: 0.146,
    multiplied: 1.91,
    unalignedResult: 1.15,
    blockLatency: 2560,
    perByte: 0.0424,
    perPartByte: 0.0807,
    fewBlocks: 0.708,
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
    stored: 1.1,
    multiplied: 1.08,
    unalignedResult: 0.193,
    blockLatency: 2670,
    perByte: 0.0421,
    perPartByte: 0.0575,
    fewBlocks: 0.0811,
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
