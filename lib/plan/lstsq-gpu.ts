// Chooses the GPU route of lstsq.
import { invalid } from '../errors.js';
import type { LstsqProblem, PinvProblem, SpectralPlan } from './spectra-types.js';
import type { DeviceFacts } from './types.js';

/** A route crosses as its index. */
export const LSTSQ_GPU_ROUTES: readonly string[] = [];

export type LstsqGpuPlan = SpectralPlan;

export function planGpuLstsq(problem: LstsqProblem, facts: DeviceFacts): LstsqGpuPlan {
  throw invalid('ERR_OPTION', 'device', `one with a route for n = ${problem.n}`, facts.id);
}

/** As LstsqPlan::read in native/core/lstsq_plan.h. */
export function lstsqPlanArguments(plan: LstsqGpuPlan): (number | boolean)[] {
  return [LSTSQ_GPU_ROUTES.indexOf(plan.route)];
}

export type PinvGpuPlan = SpectralPlan;

export function planGpuPinv(problem: PinvProblem, facts: DeviceFacts): PinvGpuPlan {
  throw invalid('ERR_OPTION', 'device', `one with a route for n = ${problem.n}`, facts.id);
}

/** As PinvPlan::read in native/core/lstsq_plan.h. */
export function pinvPlanArguments(plan: PinvGpuPlan): (number | boolean)[] {
  return [LSTSQ_GPU_ROUTES.indexOf(plan.route)];
}
