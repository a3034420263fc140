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
  /** Of the whole card. */
  readonly start: number;
}

/** The numbers are the other fields of TileSet, and those of each ProductTile, in their order. */
function tileSet(shared: readonly number[], rows: readonly (readonly number[])[]): TileSet {
  const [unaligned, alongTerms, ragged, turned, portionLatency, memory, fewBlocks, missed, start] =
    shared;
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
      [0.278, 0.00928, 1.45, 0.104, 2470, 0.0329, 0.404, 6, 0],
      [
        [32, 32, 16, 16, 12, 152, 54.2, 11.4, 72.7, 82.1, 134],
        [16, 16, 16, 20, 11, 82.6, 27, 0.795, 6.81, 42.5, 126],
        [32, 8, 16, 20, 11, 109, 12.4, 13.6, 24.9, 33.2, 352],
        [16, 8, 16, 20, 11, 62.3, 8.09, 0.396, 6.15, 30.6, 120],
      ],
    ),
  },
  tiled: {
    float16: tileSet(
      [14.1, 4.23, 5.11, 0.0505, 358, 0.00754, 0.512, 0.129, 0],
      [
        [128, 128, 32, 2, 80, 1500, 318, 252, 322, 53.7, 591],
        [128, 64, 32, 4, 45, 1030, 114, 206, 44.8, 29, 1010],
        [64, 64, 64, 4, 54, 640, 74.2, 213, 177, 39.7, 306],
        [128, 32, 64, 3, 69, 837, 123, 191, 231, 38.6, 1260],
        [32, 32, 64, 12, 20, 174, 86.4, 108, 26.1, 21.3, 266],
        [128, 16, 32, 5, 46, 710, 7.67, 21.4, 140, 25, 1160],
        [64, 16, 64, 6, 36, 325, 13.9, 231, 49.5, 13.4, 270],
        [32, 16, 32, 20, 12, 147, 15, 13.7, 17.7, 8.93, 1320],
        [16, 16, 64, 24, 12, 31.8, 23.9, 49.1, 105, 20.5, 344],
      ],
    ),
    float32: tileSet(
      [1.83, 0.738, 1.39, 0.0208, 2680, 0.00661, 0.644, 0.753, 0],
      [
        [128, 128, 32, 1, 102, 3130, 742, 1720, 943, 243, 755],
        [128, 64, 32, 3, 78, 556, 274, 952, 541, 187, 1960],
        [64, 64, 32, 4, 54, 298, 255, 412, 255, 130, 1270],
        [64, 32, 16, 8, 21, 206, 110, 138, 34.2, 25.9, 1090],
        [32, 32, 16, 16, 15, 131, 42.7, 114, 8.58, 20.8, 921],
        [128, 16, 32, 4, 60, 97.6, 52.6, 346, 44.8, 97.9, 1340],
        [64, 8, 32, 6, 33, 40.2, 131, 40.1, 51.5, 103, 1230],
        [32, 16, 16, 20, 12, 79.5, 24, 71.9, 10, 14.3, 756],
        [16, 16, 32, 24, 12, 107, 5.41, 76.2, 13, 26.9, 645],
      ],
    ),
    float64: tileSet(
      [0.595, 0.436, 0.479, 0.078, 2420, 0.0183, 0.357, 0.373, 0],
      [
        [128, 128, 32, 1, 198, 5010, 836, 1720, 349, 888, 1270],
        [128, 64, 32, 1, 150, 2920, 928, 983, 478, 42.6, 394],
        [64, 64, 32, 2, 102, 661, 443, 405, 239, 249, 921],
        [64, 32, 16, 4, 39, 63, 344, 132, 116, 26.3, 496],
        [32, 32, 16, 8, 27, 44.2, 145, 51.6, 46.9, 78.8, 497],
        [64, 16, 16, 5, 44, 27.6, 67.3, 98.4, 27.5, 85.4, 524],
        [64, 8, 32, 4, 60, 23.2, 24.3, 282, 31.7, 69.4, 186],
        [16, 16, 16, 20, 15, 43.7, 9.93, 39, 32, 40.5, 330],
      ],
    ),
  },
  picked: {
    float16: tileSet(
      [2.82, 1.13, 2.6, 0.0265, 122, 0.0427, 0.724, 1.04, 700],
      [
        [128, 128, 64, 1, 217, 2000, 316, 644, 187, 104, 261],
        [128, 64, 64, 1, 203, 1810, 297, 180, 213, 113, 530],
        [128, 32, 64, 2, 93, 1030, 20.2, 260, 170, 109, 139],
        [64, 64, 64, 2, 112, 692, 329, 29.3, 253, 103, 600],
      ],
    ),
    float32: tileSet(
      [1.74, 0.37, 0.692, 0.0145, 53.1, 0.00558, 0.13, 0.0597, 700],
      [
        [128, 128, 32, 1, 217, 1760, 814, 1330, 80.2, 63.2, 250],
        [128, 64, 32, 1, 203, 1300, 609, 675, 104, 74.6, 560],
        [128, 32, 32, 1, 209, 1600, 188, 125, 47.4, 131, 704],
        [64, 64, 32, 2, 107, 619, 499, 345, 46.7, 80.9, 643],
      ],
    ),
  },
  // In float64, its tile may have any smaller sides that are multiples of 8.
  bulk: {
    float16: tileSet(
      [0.231, 0.156, 7.19, 0.1, 126, 0.109, 0.246, 0.295, 700],
      [
        [256, 256, 64, 0.5, 227, 1020, 1540, 50.4, 64.9, 497, 307],
        [256, 192, 64, 0.5, 227, 518, 1720, 45.6, 280, 198, 305],
        [256, 128, 64, 1, 227, 2170, 192, 143, 89.1, 368, 538],
        [192, 128, 64, 1, 227, 1770, 214, 22.6, 74.8, 296, 519],
        [128, 128, 64, 1, 211, 1600, 109, 228, 47.5, 199, 122],
        [128, 64, 64, 1, 203, 712, 67.3, 186, 74.8, 291, 106],
      ],
    ),
    float64: tileSet(
      [0.627, 0.0125, 0.964, 0.876, 1550, 0.146, 0.0189, 0.0639, 700],
      [[128, 128, 32, 1, 224, 1050, 1920, 476, 2160, 782, 70.8]],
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
    perPartByte: 0.0807,
    tiny: [1.98, 0.0304],
    thin: [0.772, 0.593],
    shallow: [0.00886, 0.087, 0.000843, 118, 0.178, 0.0405, 0.0438, 0.0228, 0.0556, 0.409],
    whole: [335, 23.5, 0.000777, 1.59, 0.000544, 0.00881, 2.57, 0.977, 1400, 156, 0.00722],
  },
  float32: {
    perByte: 0.0424,
    perPartByte: 0.0633,
    tiny: [0.226, 0.0359],
    thin: [0.456, 1.1],
    shallow: [0.000366, 0.0895, 0.0745, 31.2, 0.29, 0.0063, 0.0618, 0.0842, 0.0868, 0.325],
    whole: [79.9, 7.67, 0.0503, 5.52, 0.0116, 0.0347, 0.917, 0.183, 2880, 181, 0.018],
  },
  float64: {
    perByte: 0.0424,
    perPartByte: 0.0575,
    tiny: [0.0596, 0.148],
    thin: [0.49, 1.25],
    shallow: [0.000288, 0.0111, 0.133, 7.5, 0.442, 0.0495, 0.0772, 0.098, 0.12, 0.272],
    whole: [32.2, 0.567, 0.0456, 2.92, 0.0147, 0.117, 0.119, 0.509, 2000, 149, 0.00242],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1880, 12300, 0.644];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** For each element that is copied to or from a stack of members. */
export const PER_MOVED_ELEMENT = { float16: 0.3, float32: 0.42, float64: 0.78 };
/** Of the whole card: the launch that adds a split's parts, and the extra ones of route 'tensor'. */
export const SPLIT_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
