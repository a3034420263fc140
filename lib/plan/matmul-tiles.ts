// The tiles that the GPU's product kernels have, and what each costs.
//
// Times are nanoseconds of one multiprocessor. They were fitted to Hopper's times for the
// plausible plans of some 2,000 drawn products, and only their ratios decide anything.
import type { MatmulPlan, MatmulProblem } from './matmul-types.js';

export interface ProductTile {
  readonly longer: number;
  readonly shorter: number;
  /** The terms of a slab. */
  readonly depth: number;
  /** Portions that a multiprocessor holds at once, or ½ if two share one, and a block's memory. */
  readonly resident: number;
  readonly kibibytes: number;
  /** Of a busy multiprocessor: for each portion, and more if all of its tile is stored. */
  readonly perPortion: number;
  readonly stored: number;
  /** Likewise for each slab, and more if all of it is multiplied, or loaded. */
  readonly perSlab: number;
  readonly multiplied: number;
  readonly loaded: number;
  /** Of a thread block that has only its own loads to wait for. */
  readonly slabLatency: number;
}

/** A kernel's tiles for one type, and the costs that they share. */
export interface TileSet {
  readonly tiles: readonly ProductTile[];
  /** The shares by which loading costs more if lines are not aligned, or run along k. */
  readonly unaligned: number;
  readonly alongTerms: number;
  /** The same for storing, if the result's rows start within sectors, or the tile is turned. */
  readonly ragged: number;
  readonly turned: number;
  readonly portionLatency: number;
  /** The shares by which memory is slower: always, and when few blocks keep loads in flight. */
  readonly memory: number;
  readonly fewBlocks: number;
  /** Of the loads that repeat another block's over a long k, the share that L2 no longer holds. */
  readonly missed: number;
  /** The shares by which unaligned lines make even an empty slab, and memory, slower. */
  readonly unalignedSlab: number;
  readonly unalignedMemory: number;
  /** Of the whole card. */
  readonly start: number;
}

/** The numbers are the other fields of TileSet, and those of each ProductTile, in their order. */
function tileSet(shared: readonly number[], rows: readonly (readonly number[])[]): TileSet {
  const [
    unaligned,
    alongTerms,
    ragged,
    turned,
    portionLatency,
    memory,
    fewBlocks,
    missed,
    unalignedSlab,
    unalignedMemory,
    start,
  ] = shared;
  const tiles = rows.map(([longer, shorter, depth, resident, kibibytes, ...times]) => {
    const [perPortion, stored, perSlab, multiplied, loaded, slabLatency] = times;
    const sizes = { longer, shorter, depth, resident, kibibytes };
    return { ...sizes, perPortion, stored, perSlab, multiplied, loaded, slabLatency };
  });
  return {
    tiles,
    unaligned,
    alongTerms,
    ragged,
    turned,
    portionLatency,
    memory,
    fewBlocks,
    missed,
    unalignedSlab,
    unalignedMemory,
    start,
  };
}

/** Each is in the files of cuda/matmul that have its name. */
export const TILE_KERNELS = ['small', 'tiled', 'picked', 'bulk'] as const;

export type TileKernel = (typeof TILE_KERNELS)[number];

/** How a plan names each kernel. */
export const KERNEL_PLANS = {
  small: { route: 'small', hopper: false },
  tiled: { route: 'tiled', hopper: false },
  picked: { route: 'tiled', hopper: true },
  bulk: { route: 'bulk', hopper: true },
} as const satisfies Record<TileKernel, Partial<MatmulPlan>>;

export const TILES: Record<TileKernel, Partial<Record<MatmulProblem['dtype'], TileSet>>> = {
  // Its stretches count here as slabs of 16 terms.
  small: {
    float16: tileSet(
      [0.238, 0.00191, 2.31, 0.107, 3540, 0.0032, 0.461, 5.75, 0.0541, 0.00684, 0],
      [
        [32, 32, 16, 16, 12, 107, 39.2, 2.35, 15.7, 98.9, 271],
        [16, 16, 16, 20, 11, 8.5, 35.9, 0.0725, 2.48, 43.7, 154],
        [32, 8, 16, 20, 11, 75.9, 7.28, 2.84, 6.64, 46.8, 301],
        [16, 8, 16, 20, 11, 4.97, 5.78, 0.0271, 2.94, 32.7, 124],
      ],
    ),
  },
  tiled: {
    float16: tileSet(
      [14.5, 14.5, 8.04, 0.0563, 2910, 0.00212, 0.639, 0.0563, 1.76, 0.00199, 0],
      [
        [128, 128, 32, 2, 80, 1800, 132, 96.1, 578, 31.8, 865],
        [128, 64, 32, 4, 45, 764, 85.1, 92, 37.9, 19.5, 1180],
        [64, 64, 64, 4, 54, 132, 69.1, 56, 421, 32.8, 992],
        [128, 32, 64, 3, 69, 163, 120, 161, 292, 14.8, 1130],
        [32, 32, 64, 12, 20, 44.5, 45.5, 96.9, 55.3, 4.98, 987],
        [128, 16, 32, 5, 46, 348, 12.1, 60, 209, 14.1, 548],
        [64, 16, 64, 6, 36, 82.8, 3.63, 107, 152, 5.32, 976],
        [32, 16, 32, 20, 12, 45.2, 7.17, 59.8, 30.4, 0.384, 156],
        [16, 16, 64, 24, 12, 8.59, 2.76, 50, 95.1, 5.46, 658],
      ],
    ),
    float32: tileSet(
      [2.17, 1.09, 2.89, 0.0151, 2540, 0.000912, 0.614, 0.644, 0.00502, 0.0538, 0],
      [
        [128, 128, 32, 1, 102, 3500, 380, 1690, 929, 195, 1010],
        [128, 64, 32, 3, 78, 695, 153, 842, 595, 178, 2310],
        [64, 64, 32, 4, 54, 464, 118, 359, 313, 125, 1330],
        [64, 32, 16, 8, 21, 246, 60.4, 130, 6.61, 21.2, 1170],
        [32, 32, 16, 16, 15, 144, 24.9, 111, 4.64, 19.4, 986],
        [128, 16, 32, 4, 60, 203, 9.99, 334, 23.1, 79.6, 1380],
        [64, 8, 32, 6, 33, 82.8, 57.8, 15.6, 25.4, 93.9, 1370],
        [32, 16, 16, 20, 12, 80.9, 7.11, 69.2, 4.28, 14.6, 859],
        [16, 16, 32, 24, 12, 113, 2.72, 73.8, 5.23, 22, 898],
      ],
    ),
    float64: tileSet(
      [0.716, 0.363, 1.24, 0.225, 2270, 0.0244, 0.358, 0.361, 0.00212, 0.0466, 0],
      [
        [128, 128, 32, 1, 198, 6490, 139, 1740, 454, 860, 935],
        [128, 64, 32, 1, 150, 3370, 350, 916, 530, 13, 511],
        [64, 64, 32, 2, 102, 670, 346, 268, 298, 283, 1090],
        [64, 32, 16, 4, 39, 200, 185, 89.4, 146, 22.2, 583],
        [32, 32, 16, 8, 27, 108, 74.6, 48.8, 56.3, 76.5, 495],
        [64, 16, 16, 5, 44, 50.2, 53.7, 8.77, 23.7, 147, 670],
        [64, 8, 32, 4, 60, 9.51, 4.81, 279, 10.9, 32.5, 530],
        [16, 16, 16, 20, 15, 57.7, 2.99, 38, 41.1, 32.5, 405],
      ],
    ),
  },
  picked: {
    float16: tileSet(
      [1.76, 0.62, 0.416, 0.0168, 25.9, 0.00806, 0.543, 1.02, 0.0127, 0.0362, 2850],
      [
        [128, 128, 64, 1, 217, 2550, 654, 283, 180, 214, 728],
        [128, 64, 64, 1, 203, 1820, 126, 32.4, 140, 261, 489],
        [128, 32, 64, 2, 93, 754, 161, 236, 260, 181, 467],
        [64, 64, 64, 2, 112, 724, 153, 12.3, 403, 175, 564],
      ],
    ),
    float32: tileSet(
      [3.42, 1.09, 1.29, 0.00623, 11.3, 0.000477, 0.0151, 0.0109, 0.00579, 0.00217, 2260],
      [
        [128, 128, 32, 1, 217, 1980, 495, 1300, 113, 34.7, 142],
        [128, 64, 32, 1, 203, 1560, 365, 586, 185, 51.3, 603],
        [128, 32, 32, 1, 209, 1580, 135, 158, 67.9, 71.3, 702],
        [64, 64, 32, 2, 107, 867, 170, 311, 122, 54.2, 669],
      ],
    ),
  },
  // In float64, its tile may have any smaller sides that are multiples of 8.
  bulk: {
    float16: tileSet(
      [0.0174, 0.136, 8.98, 0.1, 31.3, 0.133, 0.176, 0.219, 0.082, 0.0609, 1380],
      [
        [256, 256, 64, 0.5, 227, 1850, 484, 162, 244, 398, 349],
        [256, 192, 64, 0.5, 227, 1000, 389, 248, 152, 229, 113],
        [256, 128, 64, 1, 227, 2180, 165, 428, 48.9, 146, 472],
        [192, 128, 64, 1, 227, 1750, 211, 149, 70.1, 184, 519],
        [128, 128, 64, 1, 211, 1690, 84.3, 160, 211, 202, 53.5],
        [128, 64, 64, 1, 203, 520, 170, 5.9, 467, 124, 33.8],
      ],
    ),
    float64: tileSet(
      [0.143, 0.00182, 0.924, 0.686, 1920, 0.144, 0.00288, 0.00566, 0.32, 0.0368, 2450],
      [[128, 128, 32, 1, 224, 808, 2010, 437, 2120, 974, 12.3]],
    ),
  },
};

const BULK_ROWS = 128;

/** The rows and columns that a tile can have: all but 'bulk' take it either way round. */
export function sidesOf(
  kernel: TileKernel,
  { longer, shorter, resident }: ProductTile,
): [number, number][] {
  const ways: [number, number][] = [[longer, shorter]];
  if (longer !== shorter) ways.push([shorter, longer]);
  const only = resident < 1 ? 2 * BULK_ROWS : BULK_ROWS;
  return ways.filter(([rows]) => kernel !== 'bulk' || rows === only);
}

export interface Costs {
  /** For each byte of the operands and the result, and for each byte of a split's parts. */
  readonly perByte: number;
  readonly perPartByte: number;
  /** For each of the amounts that matmul-cost.ts or matmul-whole.ts counts for the route. */
  readonly tiny: readonly number[];
  readonly thin: readonly number[];
  readonly shallow: readonly number[];
  readonly whole: readonly number[];
}

export const COSTS: Readonly<Record<MatmulProblem['dtype'], Costs>> = {
  float16: {
    perByte: 0.0424,
    perPartByte: 0.119,
    tiny: [2.06, 0.0304],
    thin: [0.902, 0.676],
    shallow: [0.00895, 0.0712, 0.000181, 105, 0.0529, 0.128, 0.0664, 0.0115, 0.0722, 0.519, 0.332],
    whole: [
      266, 28.5, 0.000202, 1.65, 0.0000586, 0.00291, 2.94, 0.816, 1950, 145, 0.000672, 0.0339,
      0.000786,
    ],
  },
  float32: {
    perByte: 0.0424,
    perPartByte: 0.0899,
    tiny: [0.27, 0.0239],
    thin: [0.455, 1.23],
    shallow: [0.0000315, 0.0991, 0.122, 40.2, 0.139, 0.0758, 0.0527, 0.0758, 0.045, 0.0435, 0.212],
    whole: [
      11.2, 12.9, 0.0435, 5.83, 0.0101, 0.017, 3.51, 0.113, 3110, 186, 0.00115, 0.0162, 0.0904,
    ],
  },
  float64: {
    perByte: 0.0424,
    perPartByte: 0.0901,
    tiny: [0.322, 0.0231],
    thin: [0.535, 1.03],
    shallow: [
      0.0000485, 0.000631, 0.148, 3.07, 0.475, 0.00905, 0.0658, 0.116, 0.105, 0.284, 0.000598,
    ],
    whole: [
      2.29, 0.0878, 0.0493, 3.69, 0.014, 0.111, 0.0362, 0.459, 2090, 145, 0.000273, 0.00669,
      0.000983,
    ],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1820, 12700, 0.747];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** For each element that is copied to or from a stack of members. */
export const PER_MOVED_ELEMENT = { float16: 0.3, float32: 0.42, float64: 0.78 };
/** Of the whole card: a launch that copies or adds, and the extra ones of route 'tensor'. */
export const FURTHER_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
