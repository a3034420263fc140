// What the solves take and give.
import type { Beside, FunctionOptions } from '../../call/types.js';
import type { SolveRoute, SpdRoute } from '../../plan/solve-types.js';
import type { Tensor } from '../../tensor.js';
import type { CholeskySettings } from '../cholesky/types.js';

export interface InverseSettings {
  /** Read the upper triangle. By default: the lower. */
  upper?: boolean;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: SolveRoute;
}

export interface SolveSettings extends InverseSettings {
  /** b is [..., n], a batch of vectors. */
  vector?: boolean;
}

export interface TriangularSettings extends SolveSettings {
  /** Solve Tᵀ X = B. `upper` still names the triangle of t as it is stored. */
  transpose?: boolean;
}

export interface SpdSettings
  extends Omit<CholeskySettings, 'route'>, Pick<SolveSettings, 'vector'> {
  /** Forces a route; an error if the device lacks it or it cannot take the call. */
  route?: SpdRoute;
}

export type SolveMethodOptions<Settings = SolveSettings, Out = Tensor> = Settings & {
  /** Receives the result: b itself, an inverse's factor itself, or disjoint memory. */
  out?: Out;
};

/** What the functions take beside the options of the methods. */
export interface SolveCallOptions extends FunctionOptions {
  /** The order of the matrices in a bare typed array. */
  n?: number;
}

/** The solution's place; or that and `info`'s, so that a loop allocates nothing. */
export type SpdExOut<Place = Tensor> = Place | { solution?: Place; info?: Place };

export interface SpdExResult<Solution = Tensor> {
  /** NaN where the matrix has no factor. */
  solution: Solution;
  /** Per matrix of a: 0, or the order of the first leading minor that is not positive definite. */
  info: Beside<Solution, 'int32'>;
}
