// Chooses the GPU route of eigh.
import { invalid } from '../errors.js';
import type { EighProblem, SpectralPlan } from './spectra-types.js';
import type { DeviceFacts } from './types.js';

/** A route crosses as its index. */
export const EIGH_GPU_ROUTES: readonly string[] = [];

export type EighGpuPlan = SpectralPlan;

export function planGpuEigh(problem: EighProblem, facts: DeviceFacts): EighGpuPlan {
  throw invalid('ERR_OPTION', 'device', `one with a route for n = ${problem.n}`, facts.id);
}

/** As EighPlan::read in native/core/eigh_plan.h. */
export function eighPlanArguments(plan: EighGpuPlan): (number | boolean)[] {
  return [EIGH_GPU_ROUTES.indexOf(plan.route)];
}
