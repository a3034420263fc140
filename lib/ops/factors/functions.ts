// choleskyLogDet, choleskyUpdate and choleskyPivoted in all their forms, and their options.
import { functionsOf } from '../../call/awaited.js';
import type { Beside, HostArray, HostOutput, Input, Into, Lease } from '../../call/types.js';
import type { DescribedCall } from '../../call/types.js';
import type { OutFor, Result, Returned, Ring, Tensor, Widest } from '../../call/types.js';
import type { UpdateRoute } from '../../plan/factors.js';
import type { PivotedRoute } from '../../plan/pivoted.js';
import type { ExOut, RingExOut } from '../cholesky/functions.js';
import type { SolveCallOptions, Solver } from '../solve/functions.js';
import { LOG_DET } from './log-det.js';
import { PIVOTED } from './pivoted.js';
import { UPDATE } from './update.js';

export interface LogDetMethodOptions<Out = Tensor> {
  /** Changes nothing, as both triangles share the diagonal. */
  upper?: boolean;
  /** Receives the result. It is float64, and disjoint from the factor. */
  out?: Out;
}

export type LogDetOptions<Out> = LogDetMethodOptions<Out> & SolveCallOptions;

type LogDetResult<A> = A extends Tensor ? Tensor<'float64'> : HostArray<Float64Array>;

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface LogDet<Mode = 'async'> {
  <R extends Result>(
    factor: Input,
    options: LogDetOptions<Ring<R>> & { out: Ring<R> },
  ): Returned<Lease<R>, Mode>;
  <A extends Input>(factor: A, options?: LogDetOptions<OutFor<A>>): Returned<LogDetResult<A>, Mode>;
}

export interface UpdateSettings {
  /** Subtract X Xᵀ. By default it is added. */
  downdate?: boolean;
  /** The factor is U, with A = UᵀU, and so is the result. By default both are L. */
  upper?: boolean;
  /** x is [..., n], a batch of vectors. */
  vector?: boolean;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: UpdateRoute;
}

export interface UpdateMethodOptions extends UpdateSettings {
  /** The new factor may go to the old one itself, or to memory disjoint from both operands. */
  out?: ExOut<Tensor>;
}

export interface UpdateOptions<Out = HostOutput | Tensor> extends UpdateSettings, SolveCallOptions {
  /** Receives the new factor: the old one itself, or memory disjoint from both operands. */
  out?: Out;
}

export interface UpdateExResult<Factor = Tensor> {
  /** NaN where the changed matrix has no factor. */
  factor: Factor;
  /** Per matrix: 0, or the order of the first leading minor that is not positive definite. */
  info: Beside<Factor, 'int32'>;
}

/** With a ring as `out`, `factor` is a lease on one of its slots. */
export interface UpdaterEx<Mode = 'async'> {
  <R extends Result>(
    factor: Input,
    x: Input,
    options: Into<UpdateOptions, RingExOut<R>>,
  ): Returned<UpdateExResult<Lease<R>>, Mode>;
  <A extends Input, X extends Input>(
    factor: A,
    x: X,
    options?: UpdateOptions<ExOut<HostOutput | Tensor>>,
  ): Returned<UpdateExResult<Widest<A | X>>, Mode>;
}

type Updater<Mode = 'async'> = Solver<UpdateSettings, Mode>;

export interface PivotedSettings {
  /** The columns of the factor, and so the most steps. n by default. */
  maxRank?: number;
  /** It stops at a pivot of at most this times the largest diagonal entry. n ε by default. */
  tolerance?: number;
  /** Take the values from the upper triangle. By default they come from the lower. */
  upper?: boolean;
  /** With `false`, only the diagonal and the pivots' columns are read, and looked at for NaN and Inf. */
  checkFinite?: boolean;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: PivotedRoute;
}

export interface PivotedResult<Factor = Tensor> {
  /** [..., n, maxRank], in A's own row order, so A ≈ F Fᵀ. Columns past `rank` are zeros. */
  factor: Factor;
  /** [..., n]: the pivots' rows in turn, and then the other rows, rising. */
  permutation: Beside<Factor, 'int32'>;
  /** Per matrix: the columns that were formed, or -1 if it has NaN or Inf. */
  rank: Beside<Factor, 'int32'>;
}

export interface PivotedMethodOptions<Out = Tensor> extends PivotedSettings {
  /** Any of the three. They are disjoint from each other and from the input. */
  out?: Partial<Record<keyof PivotedResult, Out>>;
}

export type PivotedOptions<Out> = PivotedMethodOptions<Out> & SolveCallOptions;

export interface ExplainPivotedOptions extends DescribedCall, PivotedSettings {}

/** With a ring as `out`, `factor` is a lease on one of its slots. */
export interface Pivoted<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: Into<PivotedOptions<never>, Ring<R>>,
  ): Returned<PivotedResult<Lease<R>>, Mode>;
  <A extends Input>(
    a: A,
    options?: PivotedOptions<OutFor<A>>,
  ): Returned<PivotedResult<Widest<A>>, Mode>;
}

/** ln det A in float64, from the Cholesky factor of A. NaN for a factor that failed. */
export const [choleskyLogDet, choleskyLogDetSync] = functionsOf<LogDet, LogDet<'sync'>>(LOG_DET);

/** The factor of A ± X Xᵀ, from that of A. Rejects with NotPositiveDefiniteError if it has none. */
export const [choleskyUpdate, choleskyUpdateSync] = functionsOf<Updater, Updater<'sync'>>(UPDATE);

/** Reports a matrix that has no factor in `info` instead of rejecting, and fills it with NaN. */
export const [choleskyUpdateEx, choleskyUpdateExSync] = functionsOf<UpdaterEx, UpdaterEx<'sync'>>(
  UPDATE,
  true,
);

/** F with A ≈ F Fᵀ, for a positive semidefinite A. It takes O(n · rank²) operations. */
export const [choleskyPivoted, choleskyPivotedSync] = functionsOf<Pivoted, Pivoted<'sync'>>(
  PIVOTED,
);
