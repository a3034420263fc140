// What the planners of QR and of its reflectors take and give.
import type { MatrixType } from '../dtype.js';

export const QR_CPU_ROUTES = ['interleaved', 'panel', 'stacked'] as const;
export const QR_GPU_ROUTES = ['tiny', 'warp', 'block', 'wave', 'tree'] as const;
/** In the order of QrRoute in native/core/qr_plan.h: a route crosses as its index. */
export const QR_ROUTES = [...QR_CPU_ROUTES, ...QR_GPU_ROUTES] as const;

export type QrRoute = (typeof QR_ROUTES)[number];

/** In the order of QrMode in native/core/qr.h. */
export const QR_MODES = ['reduced', 'complete', 'r'] as const;

export type QrMode = (typeof QR_MODES)[number];

/** As QrJob in native/core/qr_job.h. Sizes are at least 1. */
export interface QrProblem {
  readonly batch: number;
  readonly m: number;
  readonly n: number;
  readonly dtype: MatrixType;
  readonly mode: QrMode;
  /** The columns of a B that is reflected beside A. None by default. */
  readonly extra?: number;
  /** A is dense and row-major, which the routes for tiny matrices need. False by default. */
  readonly dense?: boolean;
  /** The switch of that name. True by default. */
  readonly tensorCores?: boolean;
  /** Forces a route. A planner throws ERR_OPTION if it lacks the route or the call does not fit. */
  readonly route?: QrRoute;
}

/** As ReflectorJob in native/core/qr_job.h. */
export interface ReflectorProblem {
  readonly batch: number;
  readonly m: number;
  readonly count: number;
  readonly columns: number;
  readonly dtype: MatrixType;
}

/** ReflectorPlan of native/core/qr_plan.h. */
export interface ReflectorPlan {
  /** Reflectors to each update by products. With 0 they act one at a time. */
  readonly panel: number;
  /** Members in flight at once, which bounds the workspace. */
  readonly groupSize: number;
}

/** QrPlan of native/core/qr_plan.h, and the reason for it. */
export interface QrPlan {
  readonly route: QrRoute;
  /** 'stacked' and 'tree': the rows of each run that is factored by itself. */
  readonly leafRows: number;
  /** GPU: members in flight at once, which bounds the workspace. */
  readonly groupSize: number;
  /** GPU: the warps of a wave's block. With 0, a block holds a whole matrix or run. */
  readonly strips: number;
  readonly tensorCores: boolean;
  readonly reason: string;
}

/** What a plan has where its route needs nothing more. */
export const BARE_QR_PLAN: QrPlan = {
  route: 'interleaved',
  leafRows: 0,
  groupSize: 1,
  strips: 0,
  tensorCores: false,
  reason: 'it is not needed',
};
