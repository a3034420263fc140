// The four solves, solveSpdEx and their Sync twins, and what they and the methods take and give.
import { functionsOf } from '../../call/awaited.js';
import type { Op } from '../../call/op.js';
import type { Beside, FunctionOptions, HostOutput, Input, Into, Lease } from '../../call/types.js';
import type { OutFor, Result, Returned, Ring, Tensor, Widest } from '../../call/types.js';
import type { SolveRoute, SpdRoute } from '../../plan/solve-types.js';
import type { CholeskySettings } from '../cholesky/functions.js';
import { CHOLESKY_INVERSE, CHOLESKY_SOLVE, SOLVE_SPD, SOLVE_TRIANGULAR } from './op.js';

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
  /**
   * A matrix fails with `info` n + 1 if, scaled to a unit diagonal, its rcond is below this. By
   * default 0: none is judged.
   */
  minRcond?: number;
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

export type SolveOptions<Settings = SolveSettings, Out = HostOutput | Tensor> = SolveCallOptions &
  SolveMethodOptions<Settings, Out>;

type ToRing<Settings, R extends Result> = SolveOptions<Settings, Ring<R>> & { out: Ring<R> };

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Solver<Settings, Mode = 'async'> {
  <R extends Result>(
    matrices: Input,
    b: Input,
    options: ToRing<Settings, R>,
  ): Returned<Lease<R>, Mode>;
  <A extends Input, B extends Input>(
    matrices: A,
    b: B,
    options?: SolveOptions<Settings>,
  ): Returned<Widest<A | B>, Mode>;
}

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Inverter<Mode = 'async'> {
  <R extends Result>(factor: Input, options: ToRing<InverseSettings, R>): Returned<Lease<R>, Mode>;
  <A extends Input>(factor: A, options?: SolveOptions<InverseSettings>): Returned<Widest<A>, Mode>;
}

type SpdRingOut<R extends Result> = Ring<R> | { solution: Ring<R>; info?: OutFor<R> };

/** With a ring as `out`, `solution` is a lease on one of its slots. */
export interface SolverEx<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    b: Input,
    options: Into<SolveOptions<SpdSettings>, SpdRingOut<R>>,
  ): Returned<SpdExResult<Lease<R>>, Mode>;
  <A extends Input, B extends Input>(
    a: A,
    b: B,
    options?: SolveOptions<SpdSettings, SpdExOut<HostOutput | Tensor>>,
  ): Returned<SpdExResult<Widest<A | B>>, Mode>;
}

type Solvers<Settings> = [Solver<Settings>, Solver<Settings, 'sync'>];

const solvers = <Settings>(op: Op): Solvers<Settings> => functionsOf(op);

/** X of A X = B, from the Cholesky factor of A. */
export const [choleskySolve, choleskySolveSync] = solvers<SolveSettings>(CHOLESKY_SOLVE);

/** X of T X = B, where T is one triangle of the first operand. */
export const [solveTriangular, solveTriangularSync] = solvers<TriangularSettings>(SOLVE_TRIANGULAR);

/** X of A X = B. Rejects with NotPositiveDefiniteError if any A has no Cholesky factor. */
export const [solveSpd, solveSpdSync] = solvers<SpdSettings>(SOLVE_SPD);

/** Reports a matrix that has no factor in `info` instead of rejecting. Its solutions are NaN. */
export const [solveSpdEx, solveSpdExSync] = functionsOf<SolverEx, SolverEx<'sync'>>(
  SOLVE_SPD,
  true,
);

/** A⁻¹, exactly symmetric, from the Cholesky factor of A. */
export const [choleskyInverse, choleskyInverseSync] = functionsOf<Inverter, Inverter<'sync'>>(
  CHOLESKY_INVERSE,
);
