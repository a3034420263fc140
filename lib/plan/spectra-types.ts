// What the planners of eigh, svd, lstsq and pinv take and give. Sizes are at least 1, but for `k`.
import type { MatrixType } from '../dtype.js';

/** In the order of SpectralRoute in native/core/eigh.h. No GPU route has one of these names. */
export const SPECTRAL_CPU_ROUTES = ['interleaved', 'panel'] as const;

export interface SpectralPlan {
  readonly route: string;
  readonly reason: string;
}

export interface SpectralProblem {
  readonly batch: number;
  readonly n: number;
  readonly dtype: MatrixType;
  /** Forces a route. A planner throws ERR_OPTION if it lacks the route or the call does not fit. */
  readonly route?: string;
}

export interface EighProblem extends SpectralProblem {
  readonly vectors: boolean;
}

export interface SvdProblem extends SpectralProblem {
  readonly m: number;
  readonly vectors: boolean;
  readonly full: boolean;
}

export interface PinvProblem extends SpectralProblem {
  readonly m: number;
}

export interface LstsqProblem extends PinvProblem {
  /** The distinct matrices, fewer than `batch` where they are broadcast. */
  readonly matrices: number;
  /** The columns of b. With none, only the ranks are wanted. */
  readonly k: number;
  /** Whether the ridge is more than 0. */
  readonly ridged: boolean;
}
