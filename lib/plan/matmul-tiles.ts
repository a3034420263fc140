// The tiles that the GPU's product kernels have, and what each route costs.
//
// Times are nanoseconds of one multiprocessor. They were fitted to an H100's times for every
// plausible plan of some 1,000 drawn products, and only their ratios decide anything.
import type { MatmulProblem } from './matmul-types.js';

export interface ProductTile {
  /** A kernel takes a tile either way round. */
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
export const TILED_TILES: ByType<readonly ProductTile[]> = {
  float16: tiles([
    [128, 128, 32, 2, 80, 1500, 304, 735, 1],
    [128, 64, 32, 4, 45, 633, 170, 753, 1.69],
    [64, 64, 64, 4, 54, 447, 189, 769, 1.66],
    [128, 32, 64, 3, 69, 342, 238, 711, 1.76],
    [32, 32, 64, 12, 20, 112, 129, 461, 1.31],
    [128, 16, 32, 5, 46, 322, 141, 427, 1.47],
    [64, 16, 64, 6, 36, 216, 151, 598, 1.27],
    [32, 16, 32, 20, 12, 48.7, 65.5, 390, 1.32],
    [16, 16, 64, 24, 12, 35.7, 76.1, 421, 1.12],
  ]),
  float32: tiles([
    [128, 128, 32, 1, 102, 1330, 1480, 409, 0.168],
    [128, 64, 32, 3, 78, 327, 836, 658, 0.21],
    [64, 64, 32, 4, 54, 132, 383, 1240, 0.387],
    [64, 32, 16, 8, 21, 101, 118, 706, 0.327],
    [32, 32, 16, 16, 15, 44.8, 66.6, 932, 0.665],
    [128, 16, 32, 4, 60, 41.7, 328, 835, 0.42],
    [64, 8, 32, 6, 33, 8.05, 170, 315, 0.517],
    [32, 16, 16, 20, 12, 19, 46.4, 919, 0.823],
    [16, 16, 32, 24, 12, 2.76, 61.2, 1160, 0.663],
  ]),
  float64: tiles([
    [128, 128, 32, 1, 198, 2000, 1360, 1180, 0.477],
    [128, 64, 32, 1, 150, 1320, 745, 59.6, 0.00863],
    [64, 64, 32, 2, 102, 377, 388, 683, 0.404],
    [64, 32, 16, 4, 39, 203, 118, 523, 0.451],
    [32, 32, 16, 8, 27, 96.5, 77.4, 700, 0.654],
    [64, 16, 16, 5, 44, 38.9, 85.7, 424, 0.579],
    [64, 8, 32, 4, 60, 4.5, 172, 16.4, 0.384],
    [16, 16, 16, 20, 15, 4.04, 38.3, 436, 0.423],
  ]),
};

/** Route 'bulk', as in cuda/matmul/bulk.cu. */
export const BULK_TILES = tiles([
  [256, 128, 64, 1, 193, 3660, 379, 518, 0.3],
  [128, 128, 64, 2, 97, 1310, 266, 504, 0.3],
]);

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
  /** For each of the amounts that matmul-cost.ts counts for the route. */
  readonly tiny: readonly number[];
  readonly thin: readonly number[];
  readonly shallow: readonly number[];
}

export const COSTS: ByType<Costs> = {
  float16: {
    stored: 0.396,
    multiplied: 0.753,
    unalignedResult: 1.12,
    blockLatency: 1350,
    perByte: 0.0456,
    perPartByte: 0.0742,
    tiny: [0.291, 0.0281],
    thin: [0.776, 0.572],
    shallow: [0, 0.114, 0.244, 95],
  },
  float32: {
    stored: 1.83,
    multiplied: 0.709,
    unalignedResult: 0.397,
    blockLatency: 2960,
    perByte: 0.0427,
    perPartByte: 0.0586,
    tiny: [0.275, 0.0233],
    thin: [0.309, 1.73],
    shallow: [0, 0.165, 0.221, 50.7],
  },
  float64: {
    stored: 1.53,
    multiplied: 1.02,
    unalignedResult: 0.155,
    blockLatency: 2340,
    perByte: 0.0433,
    perPartByte: 0.0586,
    tiny: [0.0281, 0.067],
    thin: [0.358, 1.54],
    shallow: [0.00612, 0.0787, 0.323, 44.2],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1750, 10000, 0.749];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0935;
/** Of the whole card: the launch that adds a split's parts, and the extra ones of route 'tensor'. */
export const SPLIT_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
