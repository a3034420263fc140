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
  /** The shares by which memory is slower to give slabs of lines along k, and of cut lines across. */
  readonly alongK: number;
  readonly acrossK: number;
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
  /** The share by which more loads miss L2 where lines cross those of the cache. */
  readonly crossing: number;
  /** The same again in a mirrored product, whose diagonal tiles then run ahead. */
  readonly mirrored: number;
  /** The shares by which memory is slower to take the result, and lines that end within sectors. */
  readonly written: number;
  readonly parted: number;
  /** Over about so many turns, a multiprocessor's large and small tiles even out. */
  readonly evening: number;
}

const SET_FIELDS = [
  'unaligned',
  'alongTerms',
  'ragged',
  'turned',
  'portionLatency',
  'memory',
  'fewBlocks',
  'missed',
  'unalignedSlab',
  'unalignedMemory',
  'start',
  'crossing',
  'written',
  'parted',
  'evening',
  'mirrored',
] as const;
const TILE_FIELDS = [
  'longer',
  'shorter',
  'depth',
  'resident',
  'kibibytes',
  'perPortion',
  'stored',
  'perSlab',
  'multiplied',
  'loaded',
  'slabLatency',
  'alongK',
  'acrossK',
] as const;

function named<Name extends string>(
  names: readonly Name[],
  values: readonly number[],
): Record<Name, number> {
  return Object.fromEntries(names.map((name, at) => [name, values[at]])) as Record<Name, number>;
}

function tileSet(shared: readonly number[], rows: readonly (readonly number[])[]): TileSet {
  return { tiles: rows.map((row) => named(TILE_FIELDS, row)), ...named(SET_FIELDS, shared) };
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
      [
        0.134, 0.00196, 0.911, 0.107, 4440, 0.00284, 0.656, 8.53, 0.0514, 0.00619, 0, 0.36, 0.0289,
        0.58, 1.5, 0.5,
      ],
      [
        [32, 32, 16, 16, 12, 80.2, 88.9, 1.23, 15.8, 99.1, 483, 0.0261, 0.032],
        [16, 16, 16, 20, 11, 8.42, 63.4, 0.0692, 2.47, 43.1, 192, 0.0284, 0.0562],
        [32, 8, 16, 20, 11, 83.6, 7.32, 1.74, 6.68, 53.4, 159, 0.0298, 0.307],
        [16, 8, 16, 20, 11, 4.66, 5.06, 0.0267, 2.9, 30.2, 160, 0.0255, 0.103],
      ],
    ),
  },
  tiled: {
    float16: tileSet(
      [
        15.8, 6.63, 7.99, 0.0569, 2950, 0.00209, 0.832, 0.0685, 1.74, 0.00187, 0, 0.317, 0.0248,
        0.135, 1.77, 0.5,
      ],
      [
        [128, 128, 32, 2, 80, 1780, 92.9, 78.5, 326, 48.6, 977, 0.0304, 0.0282],
        [128, 64, 32, 4, 45, 573, 107, 76.6, 42.6, 21.8, 1340, 0.0288, 0.0222],
        [64, 64, 64, 4, 54, 133, 52.9, 88.1, 333, 37.3, 993, 0.0293, 0.0426],
        [128, 32, 64, 3, 69, 127, 116, 232, 228, 6.52, 954, 0.0338, 0.018],
        [32, 32, 64, 12, 20, 43.4, 22.1, 72.2, 142, 13.3, 1130, 0.036, 0.0707],
        [128, 16, 32, 5, 46, 751, 12.4, 78.7, 144, 6.09, 580, 0.0461, 0.0231],
        [64, 16, 64, 6, 36, 72.5, 3.64, 103, 130, 4.59, 1010, 0.0316, 0.0833],
        [32, 16, 32, 20, 12, 49.3, 5.43, 43.4, 67.6, 0.382, 223, 0.0234, 0.0332],
        [16, 16, 64, 24, 12, 12.9, 3.18, 46.6, 101, 3.1, 1080, 0.029, 0.0312],
      ],
    ),
    float32: tileSet(
      [
        4.15, 1.86, 3.87, 0.0147, 2720, 0.000804, 0.582, 0.254, 0.00508, 0.0212, 0, 0.259, 0.0224,
        0.189, 8.63, 0.5,
      ],
      [
        [128, 128, 32, 1, 102, 3790, 385, 1610, 946, 176, 1010, 0.03, 0.03],
        [128, 64, 32, 3, 78, 907, 117, 573, 893, 157, 1620, 0.0296, 0.0334],
        [64, 64, 32, 4, 54, 566, 86, 172, 490, 108, 1600, 0.0273, 0.0327],
        [64, 32, 16, 8, 21, 250, 39.7, 92, 6.98, 19, 1260, 0.0262, 0.0112],
        [32, 32, 16, 16, 15, 132, 14.8, 82.9, 5.69, 17.4, 1130, 0.103, 0.0287],
        [128, 16, 32, 4, 60, 242, 12.7, 401, 23.5, 56.8, 981, 0.0297, 0.0158],
        [64, 8, 32, 6, 33, 90.3, 80.3, 16.3, 25.5, 61.1, 1310, 0.0389, 0.0844],
        [32, 16, 16, 20, 12, 50, 5.2, 49.8, 4.45, 14.8, 956, 0.0385, 0.0185],
        [16, 16, 32, 24, 12, 161, 3.2, 81.6, 4.83, 11.3, 913, 0.0222, 0.0331],
      ],
    ),
    float64: tileSet(
      [
        0.884, 0.0697, 1.34, 0.237, 1970, 0.00698, 0.346, 0.106, 0.00192, 0.0277, 0, 3.43, 0.0269,
        0.159, 3.15, 0.5,
      ],
      [
        [128, 128, 32, 1, 198, 6580, 322, 1480, 1010, 978, 664, 0.0289, 0.0256],
        [128, 64, 32, 1, 150, 3170, 552, 805, 645, 11.6, 501, 0.00996, 0.00912],
        [64, 64, 32, 2, 102, 806, 449, 128, 449, 338, 1100, 0.0189, 0.025],
        [64, 32, 16, 4, 39, 422, 124, 65.6, 138, 42.4, 611, 0.0454, 0.0153],
        [32, 32, 16, 8, 27, 156, 71.1, 31.2, 44.5, 81.7, 613, 0.14, 0.0725],
        [64, 16, 16, 5, 44, 68.6, 76.3, 8.32, 22.7, 156, 614, 0.0923, 0.0538],
        [64, 8, 32, 4, 60, 9.78, 5.08, 223, 11.8, 61.1, 591, 0.0813, 0.0526],
        [16, 16, 16, 20, 15, 36.1, 3.18, 44.1, 13, 27.4, 486, 0.101, 0.0488],
      ],
    ),
  },
  picked: {
    float16: tileSet(
      [
        3.94, 1.01, 2.12, 0.0169, 29.3, 0.00558, 0.366, 0.561, 0.0144, 0.0177, 2700, 0.289, 0.0278,
        0.176, 1.85, 0.5,
      ],
      [
        [128, 128, 64, 1, 217, 1960, 425, 355, 239, 123, 697, 0.0203, 0.0163],
        [128, 64, 64, 1, 203, 2180, 75.6, 32.2, 194, 134, 605, 0.0181, 0.0327],
        [128, 32, 64, 2, 93, 972, 124, 184, 101, 97.5, 642, 0.0781, 0.182],
        [64, 64, 64, 2, 112, 906, 129, 15.4, 264, 114, 686, 0.0222, 0.184],
      ],
    ),
    float32: tileSet(
      [
        4.27, 0.928, 1.54, 0.00605, 11.3, 0.000452, 0.0145, 0.0109, 0.00708, 0.00204, 2470, 0.303,
        0.0255, 0.103, 2.08, 0.5,
      ],
      [
        [128, 128, 32, 1, 217, 1990, 403, 1250, 157, 37.8, 141, 0.0279, 0.0265],
        [128, 64, 32, 1, 203, 1590, 245, 634, 172, 40.3, 507, 0.0173, 0.0199],
        [128, 32, 32, 1, 209, 1510, 143, 217, 57.7, 68.8, 659, 0.0246, 0.0187],
        [64, 64, 32, 2, 107, 780, 133, 283, 118, 50.6, 706, 0.0233, 0.0334],
      ],
    ),
  },
  // In float64, its tile may have any smaller sides that are multiples of 8.
  bulk: {
    float16: tileSet(
      [
        0.0252, 0.232, 5.41, 0.1, 23.9, 0.0977, 0.0835, 0.142, 0.045, 0.108, 1940, 0.731, 0.161,
        0.178, 2.2, 0.5,
      ],
      [
        [256, 256, 64, 0.5, 227, 961, 409, 344, 178, 296, 222, 0.0211, 0.0125],
        [256, 192, 64, 0.5, 227, 760, 420, 242, 221, 199, 109, 0.0235, 0.0142],
        [256, 128, 64, 1, 227, 1060, 404, 222, 52, 445, 203, 0.0784, 0.0196],
        [192, 128, 64, 1, 227, 735, 399, 160, 97.2, 314, 335, 0.0564, 0.0241],
        [128, 128, 64, 1, 211, 560, 238, 166, 245, 211, 54.9, 0.066, 0.127],
        [128, 64, 64, 1, 203, 618, 103, 5.31, 227, 81.6, 209, 0.125, 0.125],
      ],
    ),
    float64: tileSet(
      [
        0.287, 0.00175, 2.3, 0.634, 2240, 0.0972, 0.00251, 0.00483, 0.244, 0.0172, 2900, 0.297,
        0.274, 1.43, 3.13, 0.5,
      ],
      [[128, 128, 32, 1, 224, 491, 757, 365, 2180, 1230, 15.2, 0.0152, 0.0208]],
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
  /** For each element, and each row of a member, that is copied to or from a stack. */
  readonly moved: readonly number[];
}

export const COSTS: Readonly<Record<MatmulProblem['dtype'], Costs>> = {
  float16: {
    perByte: 0.0424,
    perPartByte: 0.11,
    tiny: [2.06, 0.0304],
    thin: [0.927, 0.676],
    shallow: [0.00403, 0.0932, 0.00018, 71.4, 0.11, 0.0473, 0.148, 0.0203, 0.171, 0.508, 0.151],
    whole: [
      168, 30, 0.000179, 0.767, 0.0000618, 0.00139, 0.775, 0.813, 1.46, 0.259, 0.00211, 2580, 149,
      0.000652, 0.302, 0.000772, 0.407, 0.0145,
    ],
    moved: [0.167, 0.386],
  },
  float32: {
    perByte: 0.0424,
    perPartByte: 0.0929,
    tiny: [0.334, 0.0189],
    thin: [0.494, 0.688],
    shallow: [0.0000294, 0.0924, 0.137, 36.4, 0.144, 0.111, 0.0302, 0.0781, 0.0499, 0.057, 0.263],
    whole: [
      10.8, 11.6, 0.0389, 5.04, 0.0126, 0.0139, 1.83, 0.539, 0.179, 0.102, 0.00188, 3070, 221,
      0.00107, 0.0118, 0.0227, 0.246, 0.015,
    ],
    moved: [0.432, 0.132],
  },
  float64: {
    perByte: 0.0424,
    perPartByte: 0.0617,
    tiny: [0.296, 0.0307],
    thin: [0.478, 1.05],
    shallow: [
      0.0000455, 0.00062, 0.205, 12.4, 0.466, 0.0075, 0.0626, 0.119, 0.0502, 0.236, 0.000611,
    ],
    whole: [
      2.09, 0.0853, 0.0617, 2.09, 0.0171, 0.102, 0.0387, 0.23, 0.599, 0.291, 0.00236, 2130, 157,
      0.00026, 0.00705, 0.000937, 0.0326, 0.0103,
    ],
    moved: [0.759, 0.565],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1660, 12900, 0.976];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** Of the whole card: a launch that copies or adds, and the extra ones of route 'tensor'. */
export const FURTHER_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
