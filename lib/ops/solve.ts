// The four solves and their Sync twins, for any mix of host data and tensors.
import { requireSameDevice } from '../devices.js';
import { checkOrder, requireOrder, toSource, type Source } from '../host/source.js';
import type { HostArray, HostInput, HostOutput } from '../host/types.js';
import { checkOptions } from '../options.js';
import type { SolveOp } from '../plan/solve-types.js';
import { Ring, type Lease } from '../ring/ring.js';
import { twins, type Steps } from '../runtime/steps.js';
import { WATCH_NAMES, watchOf } from '../runtime/watch.js';
import { checkTensor, isTensor, type Tensor } from '../tensor.js';
import { toMatrices } from './cholesky-host.js';
import type { MatmulResult } from './matmul-options.js';
import { runOnRing, type RingWork } from './on-ring.js';
import { deviceForRing, hold } from './places.js';
import { solveOnHost } from './solve-host.js';
import { checkSolveTask, planSolveTask, SOLVES } from './solve-options.js';
import type { InverseSettings, SolveCall, SolveCallOptions } from './solve-options.js';
import type { SolveMethodOptions, SolveSettings } from './solve-options.js';
import type { SpdSettings, TriangularSettings } from './solve-options.js';
import { solveOnDevice } from './solve-tensor.js';

/** A bare typed array is one vector, or with `vector` as many as it holds. */
export function toSides(b: unknown, n: number | undefined, vector: unknown, name = 'b'): Source {
  return toSource(b, name, {
    shape: (length) => (vector && n && length !== n && length % n === 0 ? [length / n, n] : [length]),
  });
}

function lease(call: SolveCall<Source | Tensor>, ring: Ring, name: string): Steps<unknown> {
  const { task, watch } = call;
  const device = deviceForRing(ring, call.inputs.find(isTensor)?.device, name, call.device);
  // A route that does not fit is reported now, not after the wait for a slot.
  if (device) planSolveTask(task, device);
  const inputs = call.inputs.map((input) => (isTensor(input) ? hold(input) : input));
  const work: RingWork = {
    shape: task.layout.shape,
    dtype: task.dtype,
    watch,
    inputs,
    onHost: (out, submitted) => solveOnHost(call as SolveCall<Source>, out, submitted),
    onDevice: (where, out) => solveOnDevice({ ...call, inputs }, where, out),
  };
  return runOnRing(work, ring, device);
}

function* solveSteps(op: SolveOp, given: unknown[], options: unknown): Steps<unknown> {
  const { operands, settings } = SOLVES[op];
  const raw = checkOptions(options, [...settings, ...WATCH_NAMES, 'out', 'device', 'n'], op);
  const watch = watchOf(raw);
  const n = checkOrder(raw.n);
  const first = given.find(isTensor);
  const inputs: (Source | Tensor)[] = [];
  given.forEach((input, at) => {
    if (first && isTensor(input)) inputs.push(checkTensor(input, operands[at], first.device));
    else if (at === 0) inputs.push(toMatrices(input, n, operands[at]));
    else inputs.push(toSides(input, inputs[0].shape.at(-1), raw.vector));
  });
  requireOrder(inputs[0].shape, n, operands[0]);
  const call = { task: checkSolveTask(op, inputs, raw), inputs, device: raw.device, watch };
  const name = operands[first ? given.indexOf(first) : 0];
  if (raw.out instanceof Ring) return yield* lease(call, raw.out as Ring, name);
  if (!first) return yield* solveOnHost(call as SolveCall<Source>, raw.out);
  requireSameDevice(raw.device, first.device, name);
  return yield* solveOnDevice(call, first.device, raw.out);
}

type Input = HostInput | Tensor;
type Result = HostArray | Tensor;

export type SolveOptions<Settings = SolveSettings, Out = HostOutput | Tensor> = SolveCallOptions &
  SolveMethodOptions<Settings, Out>;

type ToRing<Settings, R extends Result> = SolveOptions<Settings, Ring<R>> & { out: Ring<R> };
type Given<Value, Mode> = Mode extends 'sync' ? Value : Promise<Value>;

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Solver<Settings, Mode = 'async'> {
  <R extends Result>(matrices: Input, b: Input, options: ToRing<Settings, R>): Given<Lease<R>, Mode>;
  <A extends Input, B extends Input>(
    matrices: A,
    b: B,
    options?: SolveOptions<Settings>,
  ): Given<MatmulResult<A | B>, Mode>;
}

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Inverter<Mode = 'async'> {
  <R extends Result>(factor: Input, options: ToRing<InverseSettings, R>): Given<Lease<R>, Mode>;
  <A extends Input>(factor: A, options?: SolveOptions<InverseSettings>): Given<MatmulResult<A>, Mode>;
}

function solvers<Settings>(op: SolveOp): [Solver<Settings>, Solver<Settings, 'sync'>] {
  const body = (t: unknown, b: unknown, options?: unknown): Steps<unknown> =>
    solveSteps(op, [t, b], options);
  return twins(body) as [Solver<Settings>, Solver<Settings, 'sync'>];
}

const factored = solvers<SolveSettings>('choleskySolve');
const triangular = solvers<TriangularSettings>('solveTriangular');
const definite = solvers<SpdSettings>('solveSpd');
const inverse = twins((factor: unknown, options?: unknown) =>
  solveSteps('choleskyInverse', [factor], options),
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
