// The functions of general square matrices with their Sync twins, and what they and the methods
// take and give.
import { functionsOf } from '../../call/awaited.js';
import type { Beside, DescribedCall, Dtype, HostArray, HostOutput } from '../../call/types.js';
import type { Input, Into, Lease, OutFor, Result, Returned, Ring } from '../../call/types.js';
import type { Shape, Tensor, Widest } from '../../call/types.js';
import type { LuRoute } from '../../plan/lu-types.js';
import type { SolveRoute } from '../../plan/solve-types.js';
import type { SolveCallOptions, SolveOptions, Solver } from '../solve/functions.js';
import { LU_SOLVE } from './lu-solve.js';
import { DET, INV, LU, RCOND, SLOGDET, SOLVE } from './op.js';

export interface LuSettings {
  /** Forces the factorisation's route; an error if the device lacks it or it cannot take n. */
  route?: LuRoute;
}

export interface InvSettings extends LuSettings {
  /** A matrix whose rcond is below this fails, with `info` n + 1. By default 0: none is judged. */
  minRcond?: number;
}

export interface GeneralSolveSettings extends InvSettings {
  /** b is [..., n], a batch of vectors. */
  vector?: boolean;
}

export interface LuSolveSettings {
  /** Solve Aᵀ X = B. */
  transpose?: boolean;
  /** b is [..., n], a batch of vectors. */
  vector?: boolean;
  /** Forces the triangular solves' route; an error if it cannot take the call. */
  route?: SolveRoute;
}

export interface LuResult<Factor = Tensor> {
  /** U, and below the diagonal the unit L. */
  factor: Factor;
  /** Row i of LU is row permutation[i] of A. */
  permutation: Beside<Factor, 'int32'>;
  /** Per matrix: 0, or the first pivot, from 1, that is zero or not finite. */
  info: Beside<Factor, 'int32'>;
}

export interface SolveExResult<Solution = Tensor> {
  /** NaN where the matrix failed. */
  solution: Solution;
  /** Per matrix of a: 0, or as that of `lu`, or n + 1 for an rcond below minRcond. */
  info: Beside<Solution, 'int32'>;
}

export interface InvExResult<Inverse = Tensor> {
  /** NaN where the matrix failed. */
  inverse: Inverse;
  /** Per matrix: 0, or as that of `lu`, or n + 1 for an rcond below minRcond. */
  info: Beside<Inverse, 'int32'>;
}

export interface SlogdetResult<Sign = Tensor<'float64'>> {
  /** 1 or -1; 0 for a zero pivot. */
  sign: Sign;
  /** ln |det A|; -Infinity for a zero pivot. */
  logAbs: Beside<Sign, 'float64'>;
}

/** The places of any of the results. The factor's may be `a` itself. */
export type LuOut<Place = Tensor> = { factor?: Place; permutation?: Place; info?: Place };
export type SolveExOut<Place = Tensor> = Place | { solution?: Place; info?: Place };
export type InvExOut<Place = Tensor> = Place | { inverse?: Place; info?: Place };
export type SlogdetOut<Place = Tensor> = { sign?: Place; logAbs?: Place };

export type LuMethodOptions<Settings = LuSettings, Out = Tensor> = Settings & { out?: Out };

export type LuOptions<Settings = LuSettings, Out = HostOutput | Tensor> = SolveCallOptions &
  LuMethodOptions<Settings, Out>;

export interface ExplainLuOptions extends DescribedCall, GeneralSolveSettings {
  /** b's, by default one vector for each matrix. */
  otherShape?: Shape;
  /** b's, if it differs. */
  otherDtype?: Dtype;
}

/** A ring, or one as the result `Key` among places for the `Rest`. */
type Ringed<Settings, R extends Result, Key extends string, Rest extends string> = Into<
  LuOptions<Settings>,
  Ring<R> | (Record<Key, Ring<R>> & Partial<Record<Rest, OutFor<R>>>)
>;

type Float64Result<A> = A extends Tensor ? Tensor<'float64'> : HostArray<Float64Array>;

/** With a ring as `out`, `factor` is a lease on one of its slots. */
export interface Lu<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: Ringed<LuSettings, R, 'factor', 'permutation' | 'info'>,
  ): Returned<LuResult<Lease<R>>, Mode>;
  <A extends Input>(
    a: A,
    options?: LuOptions<LuSettings, LuOut<OutFor<A>>>,
  ): Returned<LuResult<Widest<A>>, Mode>;
}

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface LuSolver<Mode = 'async'> {
  <R extends Result>(
    factor: Input,
    permutation: Input,
    b: Input,
    options: Into<SolveOptions<LuSolveSettings>, Ring<R>>,
  ): Returned<Lease<R>, Mode>;
  <F extends Input, B extends Input>(
    factor: F,
    permutation: Input,
    b: B,
    options?: SolveOptions<LuSolveSettings>,
  ): Returned<Widest<F | B>, Mode>;
}

/** With a ring as `out`, `solution` is a lease on one of its slots. */
export interface GeneralSolverEx<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    b: Input,
    options: Ringed<GeneralSolveSettings, R, 'solution', 'info'>,
  ): Returned<SolveExResult<Lease<R>>, Mode>;
  <A extends Input, B extends Input>(
    a: A,
    b: B,
    options?: LuOptions<GeneralSolveSettings, SolveExOut<HostOutput | Tensor>>,
  ): Returned<SolveExResult<Widest<A | B>>, Mode>;
}

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Inv<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: Into<LuOptions<InvSettings>, Ring<R>>,
  ): Returned<Lease<R>, Mode>;
  <A extends Input>(a: A, options?: LuOptions<InvSettings, OutFor<A>>): Returned<Widest<A>, Mode>;
}

/** With a ring as `out`, `inverse` is a lease on one of its slots. */
export interface InvEx<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: Ringed<InvSettings, R, 'inverse', 'info'>,
  ): Returned<InvExResult<Lease<R>>, Mode>;
  <A extends Input>(
    a: A,
    options?: LuOptions<InvSettings, InvExOut<OutFor<A>>>,
  ): Returned<InvExResult<Widest<A>>, Mode>;
}

/** One float64 for each matrix. With a ring as `out`, it is a lease on one of its slots. */
export interface MatrixMeasure<Mode = 'async'> {
  <R extends Result>(a: Input, options: Into<LuOptions, Ring<R>>): Returned<Lease<R>, Mode>;
  <A extends Input>(
    a: A,
    options?: LuOptions<LuSettings, OutFor<A>>,
  ): Returned<Float64Result<A>, Mode>;
}

/** With a ring as `out`, `sign` is a lease on one of its slots. */
export interface Slogdet<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    options: Ringed<LuSettings, R, 'sign', 'logAbs'>,
  ): Returned<SlogdetResult<Lease<R>>, Mode>;
  <A extends Input>(
    a: A,
    options?: LuOptions<LuSettings, SlogdetOut<OutFor<A>>>,
  ): Returned<SlogdetResult<Float64Result<A>>, Mode>;
}

type GeneralSolver<Mode = 'async'> = Solver<GeneralSolveSettings, Mode>;

/** P A = L U, by partial pivoting. It never rejects a matrix: see `info`. */
export const [lu, luSync] = functionsOf<Lu, Lu<'sync'>>(LU);

/** X of A X = B, or of Aᵀ X = B, from what `lu` gave for A. */
export const [luSolve, luSolveSync] = functionsOf<LuSolver, LuSolver<'sync'>>(LU_SOLVE);

/**
 * X of A X = B. Rejects with SingularMatrixError for a zero pivot. A nearly singular A seldom has
 * one: minRcond catches those.
 */
export const [solve, solveSync] = functionsOf<GeneralSolver, GeneralSolver<'sync'>>(SOLVE);

/** Reports a matrix that fails in `info` instead of rejecting. Its solutions are NaN. */
export const [solveEx, solveExSync] = functionsOf<GeneralSolverEx, GeneralSolverEx<'sync'>>(
  SOLVE,
  true,
);

/** A⁻¹. It rejects as `solve` does. */
export const [inv, invSync] = functionsOf<Inv, Inv<'sync'>>(INV);

/** Reports a matrix that fails in `info` instead of rejecting. Its inverse is NaN. */
export const [invEx, invExSync] = functionsOf<InvEx, InvEx<'sync'>>(INV, true);

/** The determinant, in float64. */
export const [det, detSync] = functionsOf<MatrixMeasure, MatrixMeasure<'sync'>>(DET);

/** The determinant's sign and the logarithm of its magnitude, which cannot overflow. */
export const [slogdet, slogdetSync] = functionsOf<Slogdet, Slogdet<'sync'>>(SLOGDET);

/** An estimate of 1 / (‖A‖₁ ‖A⁻¹‖₁), in float64. 0 for a zero pivot. */
export const [rcond, rcondSync] = functionsOf<MatrixMeasure, MatrixMeasure<'sync'>>(RCOND);
