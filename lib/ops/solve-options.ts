// What the solves take and give, and the step from their arguments to their plan.
import type { Device } from '../device.js';
import type { DeviceOption } from '../devices.js';
import { checkMatrixType } from '../dtype.js';
import { invalid } from '../errors.js';
import { checkChoice, checkFlag, type RawOptions } from '../options.js';
import { planSolve } from '../plan/solve.js';
import { SOLVE_ROUTES, SPD_ROUTES, type SolveRoute, type SpdRoute } from '../plan/solve-types.js';
import type { SolveOp, SolvePlan, SolveProblem } from '../plan/solve-types.js';
import type { WatchOptions } from '../runtime/watch.js';
import { elementsOf } from '../shape.js';
import { switches } from '../switches.js';
import type { Tensor } from '../tensor.js';
import { checkTask, SETTING_NAMES, type CholeskySettings, type Task } from './cholesky-options.js';
import { layOutSolve, type SolveLayout } from './solve-layout.js';
import type { Described } from './types.js';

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
export interface SolveCallOptions extends WatchOptions {
  device?: DeviceOption;
  /** The order of the matrices in a bare typed array. */
  n?: number;
}

/** The solution's place; or that and `info`'s, so that a loop allocates nothing. */
export type SpdExOut = Tensor | { solution?: Tensor; info?: Tensor };

export interface SpdExResult {
  /** NaN where the matrix has no factor. */
  solution: Tensor;
  /** Per matrix of a: 0, or the order of the first leading minor that is not positive definite. */
  info: Tensor<'int32'>;
}

/** The names of each solve's operands, and of its options that are not data. */
export const SOLVES: Readonly<Record<SolveOp, { operands: string[]; settings: string[] }>> = {
  choleskySolve: { operands: ['factor', 'b'], settings: ['upper', 'vector', 'route'] },
  solveTriangular: { operands: ['t', 'b'], settings: ['upper', 'transpose', 'vector', 'route'] },
  choleskyInverse: { operands: ['factor'], settings: ['upper', 'route'] },
  solveSpd: { operands: ['a', 'b'], settings: [...SETTING_NAMES, 'vector'] },
};

/** Unlike a planner's, its sizes may be 0. */
export interface SolveTask extends SolveProblem {
  readonly layout: SolveLayout;
  readonly transpose: boolean;
  /** solveSpd's factorisation. */
  readonly factoring: Task | undefined;
}

export function checkSolveTask(
  op: SolveOp,
  inputs: readonly Described[],
  options: RawOptions,
): SolveTask {
  const [t, b] = [inputs[0], inputs.at(1)];
  const [name] = SOLVES[op].operands;
  const matrixType = checkMatrixType(t.dtype, name);
  if (b?.dtype === 'int32') throw invalid('ERR_DTYPE', 'b', 'float32, float64 or float16', b.dtype);
  const dtype = b?.dtype === 'float64' ? b.dtype : matrixType;
  const layout = layOutSolve(name, t.shape, b?.shape, checkFlag(options.vector, 'vector'));
  // The rounding in `a` is that of its own type, so that sets the tolerances.
  const own = op === 'solveSpd' && checkTask(t.shape, t.dtype, { ...options, route: undefined });
  const [matrices, sides = matrices] = layout.varies.map((varies) =>
    elementsOf(layout.batchSizes.filter((_, axis) => varies[axis])),
  );
  return {
    op,
    batch: elementsOf(layout.batchSizes),
    matrices,
    sides,
    n: layout.n,
    k: layout.k,
    dtype,
    upper: checkFlag(options.upper, 'upper'),
    precision: own ? own.precision : 'full',
    jittered: own && own.jitter !== undefined,
    route: checkChoice(options.route, own ? SPD_ROUTES : SOLVE_ROUTES, 'route'),
    layout,
    transpose: checkFlag(options.transpose, 'transpose'),
    factoring: own ? { ...own, dtype } : undefined,
  };
}

/** Whether a device has anything to compute. solveSpd judges its matrices even for no solution. */
export function hasWork({ matrices, n, k, factoring }: SolveTask): boolean {
  return k > 0 || (factoring !== undefined && matrices > 0 && n > 0);
}

export type SolvePlanEdit = (plan: SolvePlan) => SolvePlan;

/** Applied to every plan, in order. Only tests and tuning sweeps add to it. */
export const solvePlanEdits: SolvePlanEdit[] = [];

export function planSolveTask(task: SolveTask, device: Device): SolvePlan {
  const batch = task.batch || 1;
  const problem =
    task.k > 0 ? task : { ...task, batch, matrices: batch, sides: batch, n: task.n || 1, k: 1 };
  let plan = planSolve(problem, device.facts, switches());
  for (const edit of solvePlanEdits) plan = edit(plan);
  return plan;
}
