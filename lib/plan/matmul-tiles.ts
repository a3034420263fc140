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
  /** Thread blocks that a multiprocessor holds at once, and the shared memory of one. */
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
float16: tileSet([1, 0.1, 0.4, 0.1, 500, 0.1, 0.4, 0], [[32, 32, 16, 16, 12, 211.0, 51.2, 20.0, 52.8, 41.0, 495.0], [16, 16, 16, 20, 11, 137.0, 12.8, 7.45, 19.7, 20.5, 300.0], [32, 8, 16, 20, 11, 130.0, 12.8, 10.5, 27.7, 25.6, 300.0], [16, 8, 16, 20, 11, 114.0, 6.4, 5.75, 15.2, 15.4, 300.0]]),
  },
  tiled: {
float16: tileSet([1, 0.1, 0.4, 0.1, 2800, 0.1, 0.4, 0], [[128, 128, 32, 2, 80, 2110.0, 819.0, 124.0, 327.0, 328.0, 766.0], [128, 64, 32, 4, 45, 906.0, 410.0, 65.0, 172.0, 246.0, 612.0], [64, 64, 64, 4, 54, 493.0, 205.0, 77.5, 205.0, 328.0, 698.0], [128, 32, 64, 3, 69, 628.0, 205.0, 64.0, 169.0, 410.0, 746.0], [32, 32, 64, 12, 20, 116.0, 51.2, 55.5, 147.0, 164.0, 587.0], [128, 16, 32, 5, 46, 366.0, 102.0, 33.8, 89.2, 184.0, 611.0], [64, 16, 64, 6, 36, 245.0, 51.2, 43.0, 114.0, 205.0, 590.0], [32, 16, 32, 20, 12, 40.9, 25.6, 17.2, 45.5, 61.4, 625.0], [16, 16, 64, 24, 12, 30.0, 12.8, 39.8, 105.0, 81.9, 361.0]]),
float32: tileSet([0.4, 0.1, 0.4, 0.1, 2800, 0.1, 0.4, 0], [[128, 128, 32, 1, 102, 1140.0, 1640.0, 765.0, 854.0, 655.0, 484.0], [128, 64, 32, 3, 78, 295.0, 819.0, 435.0, 485.0, 492.0, 742.0], [64, 64, 32, 4, 54, 123.0, 410.0, 204.0, 228.0, 328.0, 1200.0], [64, 32, 16, 8, 21, 91.8, 205.0, 62.0, 69.2, 123.0, 682.0], [32, 32, 16, 16, 15, 40.8, 102.0, 35.7, 39.8, 81.9, 889.0], [128, 16, 32, 4, 60, 54.5, 205.0, 180.0, 201.0, 369.0, 608.0], [64, 8, 32, 6, 33, 30.0, 51.2, 90.5, 101.0, 184.0, 300.0], [32, 16, 16, 20, 12, 30.0, 51.2, 25.4, 28.3, 61.4, 876.0], [16, 16, 32, 24, 12, 30.0, 25.6, 33.5, 37.3, 81.9, 1090.0]]),
float64: tileSet([0.4, 0.1, 0.4, 0.1, 2800, 0.1, 0.4, 0], [[128, 128, 32, 1, 198, 2410.0, 3280.0, 710.0, 1190.0, 1310.0, 1390.0], [128, 64, 32, 1, 150, 1690.0, 1640.0, 384.0, 646.0, 983.0, 300.0], [64, 64, 32, 2, 102, 484.0, 819.0, 188.0, 315.0, 655.0, 1030.0], [64, 32, 16, 4, 39, 225.0, 410.0, 56.5, 94.9, 246.0, 438.0], [32, 32, 16, 8, 27, 92.7, 205.0, 34.5, 58.0, 164.0, 463.0], [64, 16, 16, 5, 44, 30.0, 205.0, 58.0, 97.4, 205.0, 300.0], [64, 8, 32, 4, 60, 30.0, 102.0, 90.5, 152.0, 369.0, 300.0], [16, 16, 16, 20, 15, 30.0, 51.2, 21.5, 36.1, 81.9, 425.0]]),
  },
  picked: {
float16: tileSet([1, 0.1, 0.4, 0.1, 500, 0.1, 0.4, 2000], [[128, 128, 64, 1, 217, 1500, 2000, 500, 200, 500, 300], [128, 64, 64, 1, 203, 1200, 1000, 400, 100, 400, 300], [128, 32, 64, 2, 93, 700, 500, 250, 50, 300, 300], [64, 64, 64, 2, 112, 700, 500, 250, 50, 250, 300]]),
float32: tileSet([0.4, 0.1, 0.4, 0.1, 500, 0.1, 0.4, 2000], [[128, 128, 32, 1, 217, 1500, 2500, 1100, 100, 400, 300], [128, 64, 32, 1, 203, 1300, 1200, 700, 50, 300, 300], [128, 32, 32, 1, 209, 1300, 600, 500, 50, 250, 300], [64, 64, 32, 2, 107, 800, 600, 400, 50, 200, 300]]),
  },
  // In float64, its tile may have any smaller sides that are multiples of 8.
  bulk: {
float16: tileSet([1, 0.1, 0.4, 0.1, 500, 0.1, 0.4, 2000], [[256, 128, 64, 1, 227, 500, 2290.0, 50, 546.0, 576.0, 300], [192, 128, 64, 1, 227, 500, 1720.0, 50, 410.0, 480.0, 300], [128, 128, 64, 1, 211, 500, 1150.0, 50, 273.0, 384.0, 300], [128, 64, 64, 1, 203, 500, 573.0, 50, 137.0, 288.0, 300]]),
float64: tileSet([0.4, 0.1, 0.4, 0.1, 500, 0.1, 0.4, 2000], [[128, 128, 32, 1, 224, 1500, 4000, 200, 2400, 900, 300]]),
  },
};

const BULK_ROWS = 128;

/** The rows and columns that a tile can have: all but 'bulk' take it either way round. */
export function sidesOf(kernel: TileKernel, { longer, shorter }: ProductTile): [number, number][] {
  const ways: [number, number][] = [[longer, shorter]];
  if (longer !== shorter) ways.push([shorter, longer]);
  return ways.filter(([rows]) => kernel !== 'bulk' || rows === BULK_ROWS);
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
    tiny: [0.297, 0.0272],
    thin: [0.772, 0.593],
    shallow: [0.002, 0.111, 0.261, 94, 0.02],
    whole: [150, 15, 0.02, 3, 0.01, 0.02, 0.5, 0.3, 3000, 60, 0.1],
  },
  float32: {
    perByte: 0.0424,
    perPartByte: 0.0633,
    tiny: [0.27, 0.0246],
    thin: [0.309, 1.86],
    shallow: [0.00208, 0.195, 0.165, 58, 0.02],
    whole: [150, 15, 0.02, 5, 0.03, 0.04, 0.5, 0.3, 3000, 120, 0.1],
  },
  float64: {
    perByte: 0.0424,
    perPartByte: 0.0575,
    tiny: [0.0507, 0.0647],
    thin: [0.357, 1.54],
    shallow: [0.00319, 0.11, 0.398, 39.8, 0.02],
    whole: [150, 15, 0.02, 5, 0.06, 0.08, 0.5, 0.3, 3000, 120, 0.1],
  },
};

/** Likewise, of route 'tensor' on float32. */
export const TENSOR_COSTS = [1800, 11000, 0.65];
/** For each byte of an operand that route 'bulk' must first align. */
export const PER_ALIGNED_BYTE = 0.0933;
/** Of the whole card: the launch that adds a split's parts, and the extra ones of route 'tensor'. */
export const SPLIT_LAUNCH = 3000;
export const TENSOR_LAUNCHES = 13000;
