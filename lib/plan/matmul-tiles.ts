// The tiles that the GPU's product kernels have, and what each route costs.
//
// Times are nanoseconds of one multiprocessor. They were fitted to an H100's times for every
// plausible plan of some 600 drawn products, and only their ratios decide anything.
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
    [128, 128, 32, 2, 80, 1360, 318, 700, 0.974],
    [128, 64, 32, 4, 45, 600, 192, 603, 1.4],
    [64, 64, 64, 4, 54, 403, 191, 609, 1.75],
    [128, 32, 64, 3, 69, 307, 232, 637, 1.84],
    [32, 32, 64, 12, 20, 97.6, 122, 539, 1.61],
    [128, 16, 32, 5, 46, 300, 151, 199, 1.31],
    [64, 16, 64, 6, 36, 180, 154, 522, 1.27],
    [32, 16, 32, 20, 12, 39.1, 65.8, 278, 1.39],
    [16, 16, 64, 24, 12, 23.4, 77.8, 354, 1.32],
  ]),
  float32: tiles([
    [128, 128, 32, 1, 102, 1500, 1400, 623, 0.211],
    [128, 64, 32, 3, 78, 380, 799, 844, 0.254],
    [64, 64, 32, 4, 54, 174, 364, 1310, 0.375],
    [64, 32, 16, 8, 21, 127, 113, 737, 0.292],
    [32, 32, 16, 16, 15, 57.5, 62.4, 918, 0.759],
    [64, 8, 32, 6, 33, 13.4, 147, 469, 0.679],
    [32, 16, 16, 20, 12, 29.6, 42.8, 906, 0.891],
    [16, 16, 32, 24, 12, 5.29, 57.5, 1180, 0.662],
  ]),
  float64: tiles([
    [128, 128, 32, 1, 198, 1770, 1450, 1040, 0.45],
    [128, 64, 32, 1, 150, 1150, 783, 58.9, 0.013],
    [64, 64, 32, 2, 102, 367, 419, 587, 0.351],
    [64, 32, 16, 4, 39, 177, 126, 520, 0.344],
    [32, 32, 16, 8, 27, 89, 82.4, 644, 0.554],
    [64, 16, 16, 5, 44, 54.5, 93.3, 376, 0.312],
    [64, 8, 32, 4, 60, 5.45, 183, 25.3, 0.227],
    [16, 16, 16, 20, 15, 5.1, 40.8, 425, 0.34],
  ]),
};

/** Route 'bulk', as in cuda/matmul/bulk.cu. */
export const BULK_TILES = tiles([
  [256, 128, 64, 1, 193, 3390, 386, 480, 0.3],
  [128, 128, 64, 2, 97, 1150, 277, 471, 0.3],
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
    stored: 0.456,
    multiplied: 0.686,
    unalignedResult: 1.08,
    blockLatency: 1690,
    perByte: 0.0465,
    perPartByte: 0.0672,
    tiny: [0.288, 0.0269],
    thin: [0.895, 1.03],
    shallow: [0.0065, 0.03, 0.05, 100],
  },
  float32: {
    stored: 1.39,
    multiplied: 0.793,
    unalignedResult: 0.426,
    blockLatency: 2860,
    perByte: 0.0429,
    perPartByte: 0.0638,
    tiny: [0.294, 0.0199],
    thin: [0.328, 2.46],
    shallow: [0.0065, 0.03, 0.05, 100],
  },
  float64: {
    stored: 1.92,
    multiplied: 0.885,
    unalignedResult: 0.106,
    blockLatency: 2310,
    perByte: 0.0436,
    perPartByte: 0.0562,
    tiny: [0.0227, 0.0676],
    thin: [0.372, 1.42],
    shallow: [0.013, 0.03, 0.05, 100],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1730, 19800, 0.758];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0957;
/** Of the whole card: the launch that adds a split's parts, and the extra ones of route 'tensor'. */
export const SPLIT_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
