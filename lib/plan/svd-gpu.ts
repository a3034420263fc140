// Chooses the GPU route of svd.
import { invalid } from '../errors.js';
import type { SvdProblem, SpectralPlan } from './spectra-types.js';
import type { DeviceFacts } from './types.js';

/** A route crosses as its index. */
export const SVD_GPU_ROUTES: readonly string[] = [];

export type SvdGpuPlan = SpectralPlan;

export function planGpuSvd(problem: SvdProblem, facts: DeviceFacts): SvdGpuPlan {
  throw invalid('ERR_OPTION', 'device', `one with a route for n = ${problem.n}`, facts.id);
}

/** As SvdPlan::read in native/core/svd_plan.h. */
export function svdPlanArguments(plan: SvdGpuPlan): (number | boolean)[] {
  return [SVD_GPU_ROUTES.indexOf(plan.route)];
}
