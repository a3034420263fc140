// What the planners of LU, and of the calls that rest on it, take and give.
import type { SolveRoute } from './solve-types.js';

/** In the order of LuRoute in native/core/lu.h: a route crosses as its index. */
export const LU_ROUTES = ['interleaved', 'panel', 'thread', 'warp', 'block', 'blocked'] as const;

export type LuRoute = (typeof LU_ROUTES)[number];

export type LuOp = 'lu' | 'solve' | 'inv' | 'det' | 'slogdet' | 'rcond';

export interface LuProblem {
  readonly op: LuOp;
  /** The systems; the distinct matrices; and the distinct right-hand sides. */
  readonly batch: number;
  readonly matrices: number;
  readonly sides: number;
  readonly n: number;
  /** For an inverse n, and 0 where nothing is solved. */
  readonly k: number;
  readonly dtype: 'float32' | 'float64';
  /** There is a minRcond. */
  readonly judged: boolean;
  /** Forces a route. A planner throws ERR_OPTION if it lacks the route or the call does not fit. */
  readonly route?: LuRoute;
}

/** How route 'blocked' cuts a matrix. native/core/lu.h describes each. */
export interface LuBlocking {
  readonly stripRows: number;
  readonly stripThreads: number;
  readonly sharedRows: number;
  readonly mostBlocks: number;
  readonly panelWidth: number;
  readonly outerWidth: number;
  readonly batch: number;
  readonly tensorCores: boolean;
  readonly looksAhead: boolean;
}

export interface LuPlan extends LuBlocking {
  readonly route: LuRoute;
  /** One kernel factors and finishes, and never stores the factor. */
  readonly fused: boolean;
  /** Otherwise, of the triangular solves. */
  readonly solveRoute: SolveRoute;
  /** The most factors that workspace holds at once. */
  readonly groupSize: number;
  readonly reason: string;
}

/** What the planner of one kind of device decides. */
export interface LuChoice {
  readonly route: LuRoute;
  readonly blocking?: LuBlocking;
  readonly reason: string;
}
