// Routes QR on any device, and says how its plans cross to the addon.
import { planCpuQr } from './qr-cpu.js';
import { planGpuQr } from './qr-gpu.js';
import { BARE_QR_PLAN, QR_ROUTES } from './qr-types.js';
import type { QrPlan, QrProblem, ReflectorPlan } from './qr-types.js';
import { LAUNCH_MICROSECONDS } from './transfer.js';
import type { DeviceFacts } from './types.js';

export { planReflectors } from './qr-reflectors.js';
export type { QrPlan, QrProblem, ReflectorPlan, ReflectorProblem } from './qr-types.js';

/** An estimate: a column's reflector is made, and then applied to Q. */
const MICROSECONDS_PER_COLUMN = 0.5;

export function planQr(problem: QrProblem, facts: DeviceFacts): QrPlan {
  return facts.kind === 'cpu' ? planCpuQr(problem, facts) : planGpuQr(problem, facts);
}

export function qrFlops({ batch, m, n, mode }: QrProblem): number {
  const k = Math.min(m, n);
  const applied = (columns: number): number =>
    4 * k * (m * columns - ((m + columns) * k) / 2 + (k * k) / 3);
  return batch * (applied(n) + (mode === 'r' ? 0 : applied(mode === 'complete' ? m : k)));
}

/** The microseconds on a GPU, however few the matrices. */
export function qrLatency({ m, n }: QrProblem): number {
  return LAUNCH_MICROSECONDS + MICROSECONDS_PER_COLUMN * Math.min(m, n);
}

/** As ReflectorPlan::read in native/core/qr_plan.h. A plan that is not needed may be left out. */
export function reflectorPlanArguments(plan: ReflectorPlan | undefined): number[] {
  return plan ? [plan.panel, plan.groupSize] : [0, 1];
}

/** As QrPlan::read. A plan that is not needed may be left out. */
export function qrPlanArguments(plan: QrPlan = BARE_QR_PLAN): number[] {
  const { route, leafRows, groupSize, strips, tensorCores } = plan;
  return [QR_ROUTES.indexOf(route), leafRows, groupSize, strips, Number(tensorCores)];
}
