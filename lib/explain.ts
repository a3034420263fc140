// The device and route that a call on host data would take, and why.
import type { DeviceOption } from './devices.js';
import { checkDtype, type Dtype } from './dtype.js';
import { describe, invalid } from './errors.js';
import { checkTask, SETTING_NAMES, type CholeskySettings } from './ops/cholesky-options.js';
import { placeTask } from './ops/cholesky-place.js';
import {
  factorOpNamed,
  placeDescribedJob,
  type ExplainSolveOptions,
} from './ops/factor-explain.js';
import type { ExplainFactorOptions, FactorOpName } from './ops/factor-explain.js';
import { isLayerName, placeDescribedLayer } from './ops/layer-explain.js';
import type { ExplainLayerOptions, LayerPlan, LayerPlans } from './ops/layer-explain.js';
import { placeDescribedLinear, type ExplainLinearOptions } from './ops/linear-explain.js';
import { placeDescribedMatmul, type ExplainMatmulOptions } from './ops/matmul-explain.js';
import { reasonOf } from './ops/route-log.js';
import type { Placed } from './ops/sharding.js';
import { placeDescribedTopK, type ExplainTopKOptions } from './ops/top-k.js';
import { checkOptions } from './options.js';
import type { FactorPlan } from './plan/factors.js';
import type { LinearPlan } from './plan/linear.js';
import type { MatmulPlan } from './plan/matmul-types.js';
import type { SolveOp, SolvePlan } from './plan/solve-types.js';
import type { TopKPlan } from './plan/top-k.js';
import type { CholeskyPlan } from './plan/types.js';
import { runAsync, type Steps } from './runtime/steps.js';
import { checkShape, type Shape } from './shape.js';

export interface ExplainOptions extends CholeskySettings {
  shape: Shape;
  /** 'float32' by default. */
  dtype?: Dtype;
  device?: DeviceOption;
}

type AnyPlan =
  CholeskyPlan | MatmulPlan | LinearPlan | SolvePlan | FactorPlan | TopKPlan | LayerPlan;

export interface Explanation<Plan extends AnyPlan = CholeskyPlan> {
  /** The device's id; of a list, the first, for which the plan is made. */
  device: string;
  route: Plan['route'];
  /** Why this route; and first, for 'auto', why this device. */
  reason: string;
  /** The route's tuning, which may change from one version to the next. */
  plan: Plan;
}

function placeDescribed(op: unknown, options: unknown): Steps<Omit<Placed<AnyPlan>, 'queues'>> {
  if (op === 'linear') return placeDescribedLinear(options);
  if (op === 'matmul') return placeDescribedMatmul(options);
  if (op === 'topK') return placeDescribedTopK(options);
  if (isLayerName(op)) return placeDescribedLayer(op, options);
  const onFactors = factorOpNamed(op);
  if (onFactors) return placeDescribedJob(onFactors, options);
  if (op !== 'cholesky' && op !== 'choleskyEx') {
    const expected =
      "'cholesky', 'choleskyEx', 'choleskyLogDet', 'choleskyUpdate', the name of a solve, " +
      "'feedForward', 'moeRoute', 'moeFeedForward', 'topK', 'matmul' or 'linear'";
    throw invalid('ERR_OPTION', 'op', expected, describe(op));
  }
  const raw = checkOptions(options, ['shape', 'dtype', 'device', ...SETTING_NAMES], 'explain');
  const dtype = checkDtype(raw.dtype ?? 'float32', 'dtype');
  const task = checkTask(checkShape(raw.shape, 'shape'), dtype, raw);
  return placeTask(task, raw.device);
}

function* explainSteps(op: unknown, options: unknown): Steps<Explanation<AnyPlan>> {
  const placed = yield* placeDescribed(op, options);
  const { device, plan } = placed;
  return { device: device.id, route: plan.route, reason: reasonOf(placed), plan };
}

/** Asynchronous because it opens the device, as the call would. It rejects where the call would. */
export function explain(
  op: 'matmul',
  options: ExplainMatmulOptions,
): Promise<Explanation<MatmulPlan>>;
export function explain(
  op: 'linear',
  options: ExplainLinearOptions,
): Promise<Explanation<LinearPlan | MatmulPlan>>;
export function explain<Op extends keyof LayerPlans>(
  op: Op,
  options: ExplainLayerOptions[Op],
): Promise<Explanation<LayerPlans[Op]>>;
export function explain(op: SolveOp, options: ExplainSolveOptions): Promise<Explanation<SolvePlan>>;
export function explain(
  op: FactorOpName,
  options: ExplainFactorOptions,
): Promise<Explanation<FactorPlan>>;
export function explain(op: 'topK', options: ExplainTopKOptions): Promise<Explanation<TopKPlan>>;
export function explain(
  op: 'cholesky' | 'choleskyEx',
  options: ExplainOptions,
): Promise<Explanation>;
export function explain(op: unknown, options: unknown): Promise<Explanation<AnyPlan>> {
  return runAsync(explainSteps(op, options));
}
