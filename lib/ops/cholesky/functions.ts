// cholesky, choleskyEx and their Sync twins, and what they and the method take and give.
import { functionsOf } from '../../call/awaited.js';
import type { FunctionOptions, HostArray, HostOutput, Input, Into } from '../../call/types.js';
import type { Lease, OutFor, Result, Returned, Ring, Tensor } from '../../call/types.js';
import type { HostResult } from '../../host/types.js';
import type { CholeskyRoute, Precision } from '../../plan/types.js';
import type { JitterOptions } from './jitter.js';
import { CHOLESKY } from './op.js';

export interface CholeskySettings {
  /** Read the upper triangle and give U with A = UᵀU. By default: the lower, and L with A = LLᵀ. */
  upper?: boolean;
  /** The narrowest arithmetic allowed. */
  precision?: Precision;
  /** Try each matrix that has no factor again, with ever more added to its diagonal. */
  jitter?: boolean | JitterOptions;
  /** Fail with ERR_NOT_SYMMETRIC, before anything is written, if the two triangles differ. */
  checkSymmetric?: boolean;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: CholeskyRoute;
}

/** The factor's place; or that and `info`'s, so that a loop allocates nothing. */
export type ExOut<Place> = Place | { factor?: Place; info?: Place };

/** The ring; or that and a plain place for `info`, of the same kind as the ring's results. */
export type RingExOut<R extends Result> =
  Ring<R> | { factor: Ring<R>; info?: R extends Tensor ? Tensor : HostArray | Int32Array };

export interface CholeskyMethodOptions extends CholeskySettings {
  out?: ExOut<Tensor>;
}

export interface CholeskyOptions<Out = Tensor | HostOutput>
  extends CholeskySettings, FunctionOptions {
  /** The order of the matrices in a bare typed array. */
  n?: number;
  /** Receives the factor: the input itself, or memory disjoint from it. */
  out?: Out;
}

export type CholeskyResult<Input> = Input extends Tensor<infer D> ? Tensor<D> : HostResult<Input>;

export interface CholeskyExResult<Factor = Tensor | HostArray> {
  factor: Factor;
  /** Per matrix: 0, or the order of the first leading minor that is not positive definite. */
  info: Factor extends Tensor ? Tensor<'int32'> : HostArray<Int32Array>;
  /** Per matrix: what was added to its diagonal. Without the option, 0. */
  jitter: Factor extends Tensor ? Tensor<'float64'> : HostArray<Float64Array>;
}

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Cholesky<Mode = 'async'> {
  <R extends Result>(a: Input, options: Into<CholeskyOptions, Ring<R>>): Returned<Lease<R>, Mode>;
  <A extends Input>(a: A, options?: CholeskyOptions<OutFor<A>>): Returned<CholeskyResult<A>, Mode>;
}

type Reported<Factor, Mode> = Returned<CholeskyExResult<Factor>, Mode>;

/** With a ring as `out`, `factor` is a lease on one of its slots. */
export interface CholeskyEx<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: Into<CholeskyOptions, RingExOut<R>>,
  ): Reported<Lease<R>, Mode>;
  <A extends Input>(
    a: A,
    options?: CholeskyOptions<ExOut<OutFor<A>>>,
  ): Reported<CholeskyResult<A>, Mode>;
}

/** The Cholesky factor of each matrix. Rejects with NotPositiveDefiniteError if any has none. */
export const [cholesky, choleskySync] = functionsOf<Cholesky, Cholesky<'sync'>>(CHOLESKY);

/** Reports a matrix that has no factor in `info` instead of rejecting, and fills it with NaN. */
export const [choleskyEx, choleskyExSync] = functionsOf<CholeskyEx, CholeskyEx<'sync'>>(
  CHOLESKY,
  true,
);
