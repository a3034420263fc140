// Changes to every plan of a kind, applied in order. Only tests and tuning sweeps add to them.
import type { ExpertsPlan } from '../plan/experts.js';
import type { LinearPlan } from '../plan/linear.js';
import type { MatmulPlan } from '../plan/matmul-types.js';
import type { SolvePlan } from '../plan/solve-types.js';
import type { CholeskyPlan } from '../plan/types.js';

export type PlanEdit<Plan> = (plan: Plan) => Plan;

export const planEdits = {
  cholesky: [] as PlanEdit<CholeskyPlan>[],
  solve: [] as PlanEdit<SolvePlan>[],
  matmul: [] as PlanEdit<MatmulPlan>[],
  linear: [] as PlanEdit<LinearPlan>[],
  experts: [] as PlanEdit<ExpertsPlan>[],
};

export function edited<Plan>(plan: Plan, edits: readonly PlanEdit<Plan>[]): Plan {
  for (const edit of edits) plan = edit(plan);
  return plan;
}
