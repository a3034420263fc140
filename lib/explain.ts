// The device and route that a call on host data would take, and why.
import { placeDescribed } from './call/explain.js';
import type { Op } from './call/op.js';
import { reasonOf } from './call/route-log.js';
import { describe, invalid } from './errors.js';
import type { ExplainFactorOptions, ExplainLayerOptions } from './explain-types.js';
import type { ExplainLinearOptions, ExplainMatmulOptions } from './explain-types.js';
import type { ExplainOptions, ExplainSolveOptions, FactorOpName } from './explain-types.js';
import type { LayerPlan, LayerPlans } from './explain-types.js';
import type { ExplainPivotedOptions } from './ops/factors/functions.js';
import * as OPS from './ops/index.js';
import type { ExplainQrOptions } from './ops/qr/functions.js';
import type { ExplainSpectralOptions } from './ops/spectra/functions.js';
import type { ExplainLuOptions } from './ops/lu/functions.js';
import type { ExplainTopKOptions } from './ops/top-k/functions.js';
import type { FactorPlan } from './plan/factors.js';
import type { LinearPlan } from './plan/linear.js';
import type { LuOp, LuPlan } from './plan/lu-types.js';
import type { MatmulPlan } from './plan/matmul-types.js';
import type { QrPlan } from './plan/qr-types.js';
import type { PivotedPlan } from './plan/pivoted.js';
import type { SolveOp, SolvePlan } from './plan/solve-types.js';
import type { SpectralPlan } from './plan/spectra-types.js';
import type { TopKPlan } from './plan/top-k.js';
import type { CholeskyPlan } from './plan/types.js';
import { runAsync, type Steps } from './runtime/steps.js';

type AnyPlan =
  | CholeskyPlan
  | MatmulPlan
  | LinearPlan
  | SolvePlan
  | LuPlan
  | FactorPlan
  | QrPlan
  | PivotedPlan
  | TopKPlan
  | LayerPlan
  | SpectralPlan;

export interface Explanation<Plan extends AnyPlan = CholeskyPlan> {
  /** The device's id; of a list, the first, for which the plan is made. */
  device: string;
  route: Plan['route'];
  /** Why this route; and first, for 'auto', why this device. */
  reason: string;
  /** The route's tuning, which may change from one version to the next. */
  plan: Plan;
}

const BY_NAME = new Map<unknown, Op>();
for (const op of Object.values(OPS)) {
  BY_NAME.set(op.name, op);
  if (op.canReject) BY_NAME.set(`${op.name}Ex`, op);
}

function* explainSteps(name: unknown, options: unknown): Steps<Explanation<AnyPlan>> {
  const op = BY_NAME.get(name);
  if (!op) {
    const names = Array.from(BY_NAME.keys(), describe).join(', ');
    throw invalid('ERR_OPTION', 'op', `one of ${names}`, describe(name));
  }
  const placed = yield* placeDescribed(op, options);
  const plan = placed.plan as AnyPlan;
  return { device: placed.device.id, route: plan.route, reason: reasonOf(placed), plan };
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
export function explain(
  op: LuOp | 'solveEx' | 'invEx',
  options: ExplainLuOptions,
): Promise<Explanation<LuPlan>>;
export function explain(
  op: SolveOp | 'solveSpdEx' | 'luSolve',
  options: ExplainSolveOptions,
): Promise<Explanation<SolvePlan>>;
export function explain(
  op: FactorOpName,
  options: ExplainFactorOptions,
): Promise<Explanation<FactorPlan>>;
export function explain<Op extends keyof ExplainSpectralOptions>(
  op: Op,
  options: ExplainSpectralOptions[Op],
): Promise<Explanation<SpectralPlan>>;
export function explain(op: 'qr', options: ExplainQrOptions): Promise<Explanation<QrPlan>>;
export function explain(
  op: 'choleskyPivoted',
  options: ExplainPivotedOptions,
): Promise<Explanation<PivotedPlan>>;
export function explain(op: 'topK', options: ExplainTopKOptions): Promise<Explanation<TopKPlan>>;
export function explain(
  op: 'cholesky' | 'choleskyEx',
  options: ExplainOptions,
): Promise<Explanation>;
export function explain(op: unknown, options: unknown): Promise<Explanation<AnyPlan>> {
  return runAsync(explainSteps(op, options));
}
