// What routing takes and gives. Planners are pure functions of these, and need no addon.

/** All that a planner may know of a device. Fields of the other kind are 0, '' or false. */
export interface DeviceFacts {
  /** 'cpu', 'cuda:0', 'cuda:1', ... */
  readonly id: string;
  readonly kind: 'cpu' | 'cuda';
  readonly name: string;
  /** Bytes. */
  readonly totalMemory: number;

  readonly threads: number;
  /** 'avx512', 'avx2', 'neon' or 'portable'. */
  readonly simd: string;

  /** major * 10 + minor. */
  readonly computeCapability: number;
  readonly multiprocessors: number;
  /** The most bytes that a block can opt in to. */
  readonly sharedMemoryPerBlock: number;
  /** The card has wgmma and this binary has code for it. */
  readonly hopper: boolean;
  /** Its rate in float32, over that in float64: 2 on an H100, and 32 or 64 on most cards. */
  readonly float64Slowdown: number;
  /** The system kills a kernel that runs for about two seconds, as on a display's card or in WSL2. */
  readonly timeLimit: boolean;
  /** There is a copy that loads, and knows this card. */
  readonly cublasLt: boolean;
  /** Of a copy that loads: 120103 for 12.1.3. */
  readonly cublasLtVersion: number;
  /** Why a copy that was found cannot be used; otherwise empty. */
  readonly cublasLtFault: string;
  /** Why this card cannot be opened, with the remedy; empty if it can. */
  readonly unusable: string;
}

/** In the order of CholeskyRoute in native/core/params.h: a route crosses as its index. */
export const CHOLESKY_ROUTES = [
  'interleaved',
  'panel',
  'warp',
  'block',
  'mcta',
  'blocked',
] as const;

export type CholeskyRoute = (typeof CHOLESKY_ROUTES)[number];

/** The narrowest arithmetic that a caller allows. */
export const PRECISIONS = ['full', 'float32', 'float16', 'float8'] as const;

export type Precision = (typeof PRECISIONS)[number];

/** In the order of Precision in native/core/params.h. */
export const PLANNED_PRECISIONS = ['full', 'float16', 'float8', 'float32'] as const;

export type PlannedPrecision = (typeof PLANNED_PRECISIONS)[number];

export interface CholeskyProblem {
  /** At least 1. */
  readonly batch: number;
  /** At least 1. */
  readonly n: number;
  readonly dtype: 'float32' | 'float64';
  readonly upper: boolean;
  readonly precision: Precision;
  /** Forces a route. A planner throws ERR_OPTION if it lacks the route or the shape does not fit. */
  readonly route?: CholeskyRoute;
}

/** CholeskyPlan of native/core/params.h, and the reason for it. */
export interface CholeskyPlan {
  readonly route: CholeskyRoute;
  /** Of the first try. Never narrower than the caller allows. */
  readonly precision: PlannedPrecision;
  /** Block: the whole matrix stays in shared memory. */
  readonly resident: boolean;
  /** Products use wgmma and bulk copies. */
  readonly hopper: boolean;
  /** Blocked: cuBLASLt does the trailing updates. */
  readonly cublasLt: boolean;
  /** Without them, block and mcta work by tiles of 64 in ordinary arithmetic, at full precision. */
  readonly tensorCores: boolean;
  /** Width of a block column, in tiles of 128. */
  readonly panelTiles: number;
  /** Matrices in flight at once, which bounds the workspace. */
  readonly groupSize: number;
  /** float64: the width of block columns that INT8 products update, in tiles; 0 for FP64 products. */
  readonly int8Tiles: number;
  readonly reason: string;
}
