// The four solves and their Sync twins, for any mix of host data and tensors.
import type { HostOutput } from '../host/types.js';
import { requirePaired } from '../labels.js';
import type { SolveOp } from '../plan/solve-types.js';
import type { Lease, Ring } from '../ring/ring.js';
import { twins, type Steps } from '../runtime/steps.js';
import type { Tensor } from '../tensor.js';
import { factorSteps } from './factor-run.js';
import type { MatmulResult } from './matmul-options.js';
import { solveOp } from './solve-job.js';
import type { InverseSettings, SolveCallOptions } from './solve-options.js';
import type { SolveMethodOptions, SolveSettings } from './solve-options.js';
import type { SpdSettings, TriangularSettings } from './solve-options.js';
import type { Input, Result, Returned } from './types.js';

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
  ): Returned<MatmulResult<A | B>, Mode>;
}

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Inverter<Mode = 'async'> {
  <R extends Result>(factor: Input, options: ToRing<InverseSettings, R>): Returned<Lease<R>, Mode>;
  <A extends Input>(
    factor: A,
    options?: SolveOptions<InverseSettings>,
  ): Returned<MatmulResult<A>, Mode>;
}

function solvers<Settings>(op: SolveOp): [Solver<Settings>, Solver<Settings, 'sync'>] {
  function* body(t: unknown, b: unknown, options?: unknown): Steps<unknown> {
    requirePaired(t, b, options);
    return yield* factorSteps(solveOp(op), [t, b], options);
  }
  return twins(body) as [Solver<Settings>, Solver<Settings, 'sync'>];
}

const factored = solvers<SolveSettings>('choleskySolve');
const triangular = solvers<TriangularSettings>('solveTriangular');
const definite = solvers<SpdSettings>('solveSpd');
const inverse = twins((factor: unknown, options?: unknown) =>
  factorSteps(solveOp('choleskyInverse'), [factor], options),
) as [Inverter, Inverter<'sync'>];

/** X of A X = B, from the Cholesky factor of A. */
export const choleskySolve = factored[0];
export const choleskySolveSync = factored[1];

/** X of T X = B, where T is one triangle of the first operand. */
export const solveTriangular = triangular[0];
export const solveTriangularSync = triangular[1];

/** X of A X = B. Rejects with NotPositiveDefiniteError if any A has no Cholesky factor. */
export const solveSpd = definite[0];
export const solveSpdSync = definite[1];

/** A⁻¹, exactly symmetric, from the Cholesky factor of A. */
export const choleskyInverse = inverse[0];
export const choleskyInverseSync = inverse[1];
