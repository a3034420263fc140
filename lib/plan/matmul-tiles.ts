// The tiles that the GPU's product kernels have, and what each costs.
//
// Times are nanoseconds of one multiprocessor. They were fitted to Hopper's times for the
// plausible plans of some 10,000 drawn products, and only their ratios decide anything.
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
  /** More in a symmetric product whose lines start on half sectors: its diagonal tiles run ahead. */
  readonly lopsided: number;
  /** The shares by which memory is slower to take the result, and lines that end within sectors. */
  readonly written: number;
  readonly parted: number;
  /** Over about so many turns, a multiprocessor's large and small tiles even out. */
  readonly evening: number;
  /** Of a whole tile's products, those that one on a symmetric product's diagonal makes. */
  readonly diagonal: number;
  /** For each portion that is stored twice. */
  readonly mirroring: number;
  /** Of the whole card, for each request to a small operand that all blocks read from L2. */
  readonly hot: number;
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
  'lopsided',
  'diagonal',
  'mirroring',
  'hot',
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
        1.01, 0.00244, 2.5, 0.108, 4230, 0.00147, 0.655, 2.63, 0.0485, 0.003, 0, 0.181, 0.0221,
        0.515, 3920, 17.4, 0.312, 19.3, 0.0979,
      ],
      [
        [32, 32, 16, 16, 12, 20.2, 65, 0.676, 129, 20.9, 513, 0.447, 0.851],
        [16, 16, 16, 20, 11, 6.06, 10.2, 0.0604, 2.86, 20.7, 194, 0.143, 1.03],
        [32, 8, 16, 20, 11, 168, 3.89, 0.382, 40.7, 21.4, 221, 0.215, 0.464],
        [16, 8, 16, 20, 11, 4.46, 5.14, 0.0245, 13.6, 15, 161, 0.143, 0.906],
      ],
    ),
  },
  tiled: {
    float16: tileSet(
      [
        0.679, 28.7, 9.59, 2.17, 2570, 0.00284, 0.569, 0.138, 8.55, 0.00113, 0, 0.827, 0.00764,
        0.325, 2.61, 0.297, 0.043, 10.3, 0.386,
      ],
      [
        [128, 128, 32, 2, 80, 1610, 96.2, 60.5, 455, 16.3, 950, 0.0286, 0.379],
        [128, 64, 32, 4, 45, 468, 63.4, 47.7, 69.9, 9.15, 1480, 0.0137, 0.00849],
        [64, 64, 64, 4, 54, 418, 6.07, 45.6, 484, 9, 1060, 0.0496, 0.158],
        [128, 32, 64, 3, 69, 375, 71.5, 69.1, 124, 4.35, 1270, 0.0136, 0.00471],
        [32, 32, 64, 12, 20, 26.9, 4.56, 25.8, 280, 1.61, 1270, 0.17, 0.644],
        [128, 16, 32, 5, 46, 639, 6.08, 32.5, 22.6, 7.04, 800, 0.0119, 0.00973],
        [64, 16, 64, 6, 36, 217, 2.15, 32.2, 90.5, 0.912, 1090, 0.0359, 0.147],
        [32, 16, 32, 20, 12, 56.9, 1.84, 15.7, 6.65, 0.13, 1100, 0.0186, 0.0872],
        [16, 16, 64, 24, 12, 35, 38.4, 13.7, 50.8, 0.654, 1430, 0.0435, 0.644],
      ],
    ),
    float32: tileSet(
      [
        11.1, 5.09, 8.72, 0.0134, 2710, 0.000498, 0.492, 0.0853, 0.00589, 0.00412, 0, 0.169,
        0.00942, 0.192, 16.6, 6.45, 0.322, 13.8, 0.0383,
      ],
      [
        [128, 128, 32, 1, 102, 4110, 443, 1420, 1110, 76.4, 1040, 0.03, 0.0302],
        [128, 64, 32, 3, 78, 978, 50, 488, 1000, 68.1, 1730, 0.0311, 0.131],
        [64, 64, 32, 4, 54, 564, 42.1, 166, 496, 45.1, 1700, 0.0221, 0.0336],
        [64, 32, 16, 8, 21, 273, 17.3, 95.8, 43.4, 7.92, 1260, 0.016, 0.00149],
        [32, 32, 16, 16, 15, 141, 6.51, 92.5, 30.9, 5.88, 916, 0.381, 0.0973],
        [128, 16, 32, 4, 60, 241, 12.6, 455, 51.3, 20.5, 859, 0.0418, 0.00491],
        [64, 8, 32, 6, 33, 91.5, 58.4, 37.9, 24.5, 23.2, 1240, 0.0969, 0.137],
        [32, 16, 16, 20, 12, 41.3, 2.32, 53.3, 23.4, 6.06, 979, 0.063, 0.0104],
        [16, 16, 32, 24, 12, 156, 4.31, 79.5, 10.4, 5.48, 917, 0.0134, 0.0753],
      ],
    ),
    float64: tileSet(
      [
        0.712, 0.00813, 7.91, 0.248, 2280, 0.000362, 0.217, 0.00734, 0.000525, 0.00417, 0, 63.3,
        0.0215, 0.179, 11.7, 8.3, 1.06, 5.67, 0.115,
      ],
      [
        [128, 128, 32, 1, 198, 4900, 246, 1400, 860, 1190, 1480, 0.016, 0.0123],
        [128, 64, 32, 1, 150, 3290, 95.6, 867, 586, 5.46, 539, 0.000667, 0.000671],
        [64, 64, 32, 2, 102, 714, 86.1, 347, 217, 349, 963, 0.00772, 0.00255],
        [64, 32, 16, 4, 39, 358, 28.3, 131, 112, 34.6, 436, 0.0624, 0.0191],
        [32, 32, 16, 8, 27, 43.4, 28, 26.8, 33, 94.4, 730, 0.113, 0.0202],
        [64, 16, 16, 5, 44, 5.71, 18, 2.3, 10.8, 181, 577, 0.141, 0.0802],
        [64, 8, 32, 4, 60, 8.49, 6.32, 115, 199, 88.7, 563, 0.122, 0.086],
        [16, 16, 16, 20, 15, 1.58, 10.6, 53.1, 3.44, 18.9, 368, 0.104, 0.291],
      ],
    ),
  },
  picked: {
    float16: tileSet(
      [
        16, 5.99, 4.57, 0.0191, 21, 0.00101, 0.307, 0.219, 0.347, 0.00378, 2750, 2.41, 0.00962,
        0.425, 1090, 0.0503, 0.499, 180, 0.41,
      ],
      [
        [128, 128, 64, 1, 217, 2000, 193, 357, 353, 24.3, 646, 0.00644, 0.00336],
        [128, 64, 64, 1, 203, 2020, 55.8, 24.1, 303, 33, 625, 0.00362, 0.00577],
        [128, 32, 64, 2, 93, 903, 57.8, 95.8, 237, 28, 701, 0.0167, 0.0974],
        [64, 64, 64, 2, 112, 888, 14.3, 31.4, 276, 25.4, 670, 0.0185, 0.319],
      ],
    ),
    float32: tileSet(
      [
        4.71, 1.1, 2.45, 0.00538, 10.9, 0.000355, 0.0159, 0.0111, 0.0494, 0.00155, 2510, 0.32,
        0.0211, 0.108, 8.54, 0.553, 0.2, 83.8, 0.113,
      ],
      [
        [128, 128, 32, 1, 217, 2050, 249, 1250, 159, 20.6, 155, 0.0197, 0.0156],
        [128, 64, 32, 1, 203, 1530, 164, 706, 161, 25.8, 352, 0.00624, 0.00676],
        [128, 32, 32, 1, 209, 1440, 117, 252, 40.7, 55.7, 649, 0.0123, 0.00678],
        [64, 64, 32, 2, 107, 751, 96.2, 288, 124, 43.5, 692, 0.0123, 0.0286],
      ],
    ),
  },
  // In float64, its tile may have any smaller sides that are multiples of 8.
  bulk: {
    float16: tileSet(
      [
        0.0527, 0.168, 46.3, 0.1, 4.66, 0.00857, 0.104, 0.0799, 0.517, 0.00636, 2040, 2.49, 0.14,
        0.123, 6.78, 4, 1.43, 2950, 0.162,
      ],
      [
        [256, 256, 64, 0.5, 227, 1510, 36.3, 101, 376, 503, 50.8, 0.026, 0.00221],
        [256, 192, 64, 0.5, 227, 1100, 47.3, 44.8, 290, 374, 281, 0.018, 0.00631],
        [256, 128, 64, 1, 227, 1630, 32.5, 5.45, 540, 521, 283, 0.0647, 0.025],
        [192, 128, 64, 1, 227, 1190, 40.2, 3.17, 390, 420, 238, 0.0684, 0.0413],
        [128, 128, 64, 1, 211, 741, 28.4, 1.26, 207, 376, 213, 0.0925, 0.182],
        [128, 64, 64, 1, 203, 589, 16.9, 15.6, 114, 265, 215, 0.0943, 0.155],
      ],
    ),
    float64: tileSet(
      [
        0.0652, 0.00127, 4.01, 1.24, 2340, 0.0589, 0.00111, 0.00252, 2.3, 0.00204, 2810, 0.282,
        0.223, 1.85, 4.55, 0.536, 0.964, 2070, 0.00782,
      ],
      [[128, 128, 32, 1, 224, 177, 733, 93.7, 2110, 1510, 9.51, 0.00684, 0.0227]],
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
    perPartByte: 0.122,
    tiny: [2.06, 0.0304],
    thin: [0.991, 0.601],
    shallow: [0.00295, 0.0972, 0.000132, 46.6, 0.169, 0.00743, 0.151, 0.0157, 0.0995, 0.463, 0.174],
    whole: [
      240, 32.2, 0.000117, 0.377, 0.0128, 0.00585, 1.48, 0.348, 1.15, 0.224, 0.00128, 1960, 157,
      0.000398, 0.334, 0.000655, 0.615, 0.00753,
    ],
    moved: [0.196, 0.237],
  },
  float32: {
    perByte: 0.0424,
    perPartByte: 0.0895,
    tiny: [0.348, 0.0101],
    thin: [0.493, 0.483],
    shallow: [0.0000211, 0.0722, 0.137, 36.1, 0.143, 0.125, 0.0266, 0.0887, 0.054, 0.236, 0.228],
    whole: [
      19.5, 13, 0.04, 4.92, 0.0124, 0.00771, 3.1, 0.632, 0.0696, 0.0258, 0.000619, 3090, 222,
      0.000789, 0.00593, 0.00242, 0.258, 0.00468,
    ],
    moved: [0.451, 0.0368],
  },
  float64: {
    perByte: 0.0424,
    perPartByte: 0.0652,
    tiny: [0.262, 0.0404],
    thin: [0.429, 4.26],
    shallow: [
      0.0000287, 0.000509, 0.178, 20.4, 0.429, 0.0054, 0.0705, 0.133, 0.0424, 0.205, 0.00131,
    ],
    whole: [
      1.09, 0.0604, 0.0476, 2.13, 0.0195, 0.0651, 1.85, 0.16, 0.718, 0.527, 0.000537, 2170, 152,
      0.000166, 0.00523, 0.000459, 0.0251, 0.00152,
    ],
    moved: [0.622, 0.69],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1650, 12900, 0.984];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** Of the whole card: a launch that copies or adds, and the extra ones of route 'tensor'. */
export const FURTHER_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
