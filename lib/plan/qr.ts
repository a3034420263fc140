// Routes QR on any device, and says how its plans cross to the addon.
import { planCpuQr } from './qr-cpu.js';
import { planGpuQr } from './qr-gpu.js';
import { QR_ROUTES, type QrPlan, type QrProblem, type ReflectorPlan } from './qr-types.js';
import type { DeviceFacts } from './types.js';

export { planReflectors } from './qr-gpu.js';
export type { QrPlan, QrProblem, ReflectorPlan, ReflectorProblem } from './qr-types.js';

export function planQr(problem: QrProblem, facts: DeviceFacts): QrPlan {
  return facts.kind === 'cpu' ? planCpuQr(problem, facts) : planGpuQr(problem, facts);
}

/** As ReflectorPlan::read in native/core/qr_plan.h. A plan that is not needed may be left out. */
export function reflectorPlanArguments(plan: ReflectorPlan | undefined): number[] {
  return plan ? [plan.panel, plan.threads, plan.groupSize] : [0, 32, 1];
}

/** As QrPlan::read. A plan that is not needed may be left out. */
export function qrPlanArguments(plan: QrPlan | undefined): number[] {
  const head = plan ? [QR_ROUTES.indexOf(plan.route), plan.leafRows] : [0, 0];
  return [...head, ...reflectorPlanArguments(plan)];
}
