// The four solves, solveSpdEx, and their Sync twins.
import { functionsOf } from '../../call/awaited.js';
import type { Op } from '../../call/op.js';
import type { Input, OutFor, Result, Returned, Widest } from '../../call/types.js';
import type { HostOutput } from '../../host/types.js';
import type { Lease, Ring } from '../../ring/ring.js';
import type { Tensor } from '../../tensor.js';
import { CHOLESKY_INVERSE, CHOLESKY_SOLVE, SOLVE_SPD, SOLVE_TRIANGULAR } from './op.js';
import type { InverseSettings, SolveCallOptions, SolveMethodOptions } from './types.js';
import type { SolveSettings, SpdExOut, SpdExResult } from './types.js';
import type { SpdSettings, TriangularSettings } from './types.js';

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
export interface SpdSolverEx<Mode = 'async'> {
  <R extends Result>(
    a: Input,
    b: Input,
    options: SolveOptions<SpdSettings, SpdRingOut<R>> & { out: SpdRingOut<R> },
  ): Returned<SpdExResult<Lease<R>>, Mode>;
  <A extends Input, B extends Input>(
    a: A,
    b: B,
    options?: SolveOptions<SpdSettings, SpdExOut<HostOutput | Tensor>>,
  ): Returned<SpdExResult<Widest<A | B>>, Mode>;
}

function solvers<Settings>(op: Op): [Solver<Settings>, Solver<Settings, 'sync'>] {
  return functionsOf(op) as [Solver<Settings>, Solver<Settings, 'sync'>];
}

const factored = solvers<SolveSettings>(CHOLESKY_SOLVE);
const triangular = solvers<TriangularSettings>(SOLVE_TRIANGULAR);
const definite = solvers<SpdSettings>(SOLVE_SPD);
const reporting = functionsOf(SOLVE_SPD, true) as [SpdSolverEx, SpdSolverEx<'sync'>];
const inverse = functionsOf(CHOLESKY_INVERSE) as [Inverter, Inverter<'sync'>];

/** X of A X = B, from the Cholesky factor of A. */
export const choleskySolve = factored[0];
export const choleskySolveSync = factored[1];

/** X of T X = B, where T is one triangle of the first operand. */
export const solveTriangular = triangular[0];
export const solveTriangularSync = triangular[1];

/** X of A X = B. Rejects with NotPositiveDefiniteError if any A has no Cholesky factor. */
export const solveSpd = definite[0];
export const solveSpdSync = definite[1];

/** Reports a matrix that has no factor in `info` instead of rejecting. Its solutions are NaN. */
export const solveSpdEx = reporting[0];
export const solveSpdExSync = reporting[1];

/** A⁻¹, exactly symmetric, from the Cholesky factor of A. */
export const choleskyInverse = inverse[0];
export const choleskyInverseSync = inverse[1];
