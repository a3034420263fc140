// What the planners of the solves take and give.
import type { CholeskyPlan, Precision } from './types.js';

/** In the order of SolveRoute in native/core/solve.h: a route crosses as its index. */
export const SOLVE_ROUTES = ['interleaved', 'panel', 'small', 'tiled', 'vector'] as const;

export type SolveRoute = (typeof SOLVE_ROUTES)[number];

/** On one of SOLVE_ROUTES, solveSpd is a factorisation and then a solve on that route. */
export const SPD_ROUTES = [...SOLVE_ROUTES, 'fused', 'refined'] as const;

export type SpdRoute = (typeof SPD_ROUTES)[number];

export type SolveOp = 'choleskySolve' | 'solveTriangular' | 'choleskyInverse' | 'solveSpd';

/** Every size is at least 1. */
export interface SolveProblem {
  readonly op: SolveOp;
  /** The systems. */
  readonly batch: number;
  /** The distinct matrices, fewer than `batch` where they are broadcast. */
  readonly matrices: number;
  /** The distinct right-hand sides, likewise. */
  readonly sides: number;
  readonly n: number;
  /** For an inverse, n. */
  readonly k: number;
  readonly dtype: 'float32' | 'float64';
  readonly upper: boolean;
  readonly precision: Precision;
  readonly jittered: boolean;
  /** There is a minRcond. */
  readonly judged?: boolean;
  /** Forces a route. A planner throws ERR_OPTION if it lacks the route or the call does not fit. */
  readonly route?: SpdRoute;
}

export interface SolvePlan {
  readonly route: SpdRoute;
  /** The most factors that workspace holds at once: of solveSpd, or of an inverse in place. */
  readonly groupSize: number;
  /** Of solveSpd's factorisation; on route 'refined', of the first. */
  readonly cholesky?: CholeskyPlan;
  /** These two are those of `cholesky`. */
  readonly resident: boolean;
  readonly cublasLt: boolean;
  readonly reason: string;
}

/** What the planner of one kind of device decides. */
export interface SolveChoice {
  readonly route: SpdRoute;
  /** The workspace that `groupSize` should stay within. */
  readonly groupBytes: number;
  readonly cholesky?: CholeskyPlan;
  readonly reason: string;
}
