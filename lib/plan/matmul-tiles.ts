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
  /** Of the whole card. */
  readonly start: number;
}

/** The numbers are the other fields of TileSet, and those of each ProductTile, in their order. */
function tileSet(shared: readonly number[], rows: readonly (readonly number[])[]): TileSet {
  const [unaligned, alongTerms, ragged, turned, portionLatency, memory, fewBlocks, start] = shared;
  const tiles = rows.map(([longer, shorter, depth, resident, kibibytes, ...times]) => {
    const [perPortion, stored, perSlab, multiplied, loaded, slabLatency] = times;
    const sizes = { longer, shorter, depth, resident, kibibytes };
    return { ...sizes, perPortion, stored, perSlab, multiplied, loaded, slabLatency };
  });
  return { tiles, unaligned, alongTerms, ragged, turned, portionLatency, memory, fewBlocks, start };
}

/** Each is in the file of cuda/matmul that has its name. */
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
      [0.364, 0.0555, 0.727, 0.102, 1300, 0.17, 0.696, 0],
      [
        [32, 32, 16, 16, 12, 65.1, 187, 4.22, 38.7, 55.3, 117],
        [16, 16, 16, 20, 11, 214, 13.9, 3.77, 16.6, 13.5, 180],
        [32, 8, 16, 20, 11, 138, 12.2, 21.5, 20, 19.3, 463],
        [16, 8, 16, 20, 11, 176, 6.98, 2.26, 8.1, 13.2, 143],
      ],
    ),
  },
  tiled: {
    float16: tileSet(
      [10.5, 1.74, 3.41, 0.0505, 585, 0.013, 0.397, 0],
      [
        [128, 128, 32, 2, 80, 1760, 413, 288, 181, 77.6, 934],
        [128, 64, 32, 4, 45, 922, 177, 272, 51.7, 36.2, 885],
        [64, 64, 64, 4, 54, 550, 143, 326, 51.9, 42.9, 313],
        [128, 32, 64, 3, 69, 712, 152, 262, 236, 51.9, 1130],
        [32, 32, 64, 12, 20, 256, 42.2, 94.2, 43.9, 37.9, 335],
        [128, 16, 32, 5, 46, 697, 9.83, 24.8, 139, 34.7, 1130],
        [64, 16, 64, 6, 36, 380, 15.4, 182, 41.2, 24.5, 243],
        [32, 16, 32, 20, 12, 150, 18.2, 14, 18.8, 12, 1280],
        [16, 16, 64, 24, 12, 48.1, 29, 56.5, 39.8, 22.2, 401],
      ],
    ),
    float32: tileSet(
      [1.59, 0.6, 1.3, 0.0244, 3130, 0.00988, 0.321, 0],
      [
        [128, 128, 32, 1, 102, 3010, 843, 1780, 895, 277, 733],
        [128, 64, 32, 3, 78, 446, 279, 977, 560, 211, 1760],
        [64, 64, 32, 4, 54, 160, 288, 432, 224, 141, 1380],
        [64, 32, 16, 8, 21, 157, 118, 155, 74.3, 30.5, 780],
        [32, 32, 16, 16, 15, 104, 45.6, 114, 10.6, 24.5, 983],
        [128, 16, 32, 4, 60, 75.9, 77, 453, 53.7, 90, 870],
        [64, 8, 32, 6, 33, 37.1, 125, 57, 62, 121, 1000],
        [32, 16, 16, 20, 12, 19.1, 31.1, 49.7, 12.8, 23.3, 1280],
        [16, 16, 32, 24, 12, 89.5, 5.91, 74.4, 16.1, 34.3, 839],
      ],
    ),
    float64: tileSet(
      [0.563, 0.398, 0.351, 0.0751, 2460, 0.00785, 0.266, 0],
      [
        [128, 128, 32, 1, 198, 4480, 1110, 1640, 477, 949, 1360],
        [128, 64, 32, 1, 150, 2830, 835, 976, 538, 57.6, 343],
        [64, 64, 32, 2, 102, 832, 165, 546, 175, 242, 664],
        [64, 32, 16, 4, 39, 72.8, 353, 142, 119, 24.3, 463],
        [32, 32, 16, 8, 27, 34.8, 157, 60.3, 54.5, 78.9, 480],
        [64, 16, 16, 5, 44, 26.9, 97.4, 119, 30.2, 59.3, 479],
        [64, 8, 32, 4, 60, 21.4, 28, 279, 42.5, 68.8, 203],
        [16, 16, 16, 20, 15, 24.3, 14.2, 38.8, 24.8, 46.6, 441],
      ],
    ),
  },
  picked: {
    float16: tileSet(
      [5.08, 0.181, 2.81, 0.0309, 184, 0.0386, 0.654, 2000],
      [
        [128, 128, 64, 1, 217, 1890, 306, 763, 137, 86, 339],
        [128, 64, 64, 1, 203, 1710, 282, 304, 166, 87, 507],
        [128, 32, 64, 2, 93, 991, 20, 328, 204, 61.4, 200],
        [64, 64, 64, 2, 112, 599, 409, 49, 61.9, 60.6, 862],
      ],
    ),
    float32: tileSet(
      [1.91, 0.15, 0.571, 0.0187, 89.3, 0.0191, 0.391, 2000],
      [
        [128, 128, 32, 1, 217, 1680, 986, 1340, 55.4, 81.3, 296],
        [128, 64, 32, 1, 203, 1230, 675, 728, 49.6, 67.1, 531],
        [128, 32, 32, 1, 209, 1540, 203, 171, 45.6, 135, 705],
        [64, 64, 32, 2, 107, 563, 673, 342, 37.5, 81.1, 669],
      ],
    ),
  },
  // In float64, its tile may have any smaller sides that are multiples of 8.
  bulk: {
    float16: tileSet(
      [0.183, 0.354, 10.8, 0.1, 131, 0.0211, 0.625, 2000],
      [
        [256, 256, 64, 0.5, 227, 500, 2300, 50, 560, 450, 300],
        [256, 192, 64, 0.5, 227, 500, 1750, 50, 420, 400, 300],
        [256, 128, 64, 1, 227, 2580, 138, 95.1, 91, 113, 710],
        [192, 128, 64, 1, 227, 2380, 107, 22.1, 68.3, 177, 507],
        [128, 128, 64, 1, 211, 2090, 33.1, 139, 53.6, 189, 220],
        [128, 64, 64, 1, 203, 1120, 188, 218, 57.1, 97.9, 120],
      ],
    ),
    float64: tileSet(
      [0.475, 0.0187, 0.657, 0.878, 1160, 0.0278, 0.033, 2000],
      [[128, 128, 32, 1, 224, 1260, 2250, 422, 2140, 960, 120]],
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
    tiny: [2.05, 0.0305],
    thin: [0.772, 0.593],
    shallow: [0.00854, 0.0861, 0.00166, 106, 0.136, 0.0679, 0.0613, 0.0345],
    whole: [332, 21.5, 0.00112, 1.66, 0.00101, 0.0103, 2.61, 1.1, 1360, 156, 0.0161],
  },
  float32: {
    perByte: 0.0424,
    perPartByte: 0.0633,
    tiny: [0.228, 0.0365],
    thin: [0.478, 1.07],
    shallow: [0.00123, 0.107, 0.0696, 35.8, 0.28, 0.011, 0.0649, 0.0662],
    whole: [110, 10.6, 0.0457, 5.29, 0.0122, 0.0336, 0.372, 0.278, 2670, 194, 0.0989],
  },
  float64: {
    perByte: 0.0424,
    perPartByte: 0.0575,
    tiny: [0.0602, 0.155],
    thin: [0.498, 1.19],
    shallow: [0.000467, 0.0771, 0.159, 14.3, 0.412, 0.0898, 0.06, 0.0602],
    whole: [61.1, 0.973, 0.0404, 2.54, 0.0137, 0.127, 0.156, 0.584, 1880, 162, 0.00599],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1830, 13000, 0.608];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** For each element that is copied to or from a stack of members. */
export const PER_MOVED_ELEMENT = { float16: 0.3, float32: 0.42, float64: 0.78 };
/** Of the whole card: the launch that adds a split's parts, and the extra ones of route 'tensor'. */
export const SPLIT_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
