// Changes to every plan of a kind, applied in order. Only tests and tuning sweeps add to them.

export type PlanEdit<Plan> = (plan: Plan) => Plan;

export const planEdits = {
  cholesky: [],
  spectral: [],
  solve: [],
  qr: [],
  lu: [],
  matmul: [],
  linear: [],
  experts: [],
};

export function edited<Plan>(plan: Plan, edits: readonly PlanEdit<Plan>[]): Plan {
  for (const edit of edits) plan = edit(plan);
  return plan;
}
