// Hands a Cholesky problem to the planner for its device's kind.
import { DEFAULT_SWITCHES } from '../switches.js';
import { planCpuCholesky } from './cholesky-cpu.js';
import { planGpuCholesky } from './cholesky-gpu.js';
import type { CholeskyPlan, CholeskyProblem, DeviceFacts } from './types.js';

export function planCholesky(
  problem: CholeskyProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): CholeskyPlan {
  if (facts.kind === 'cpu') return planCpuCholesky(problem, facts);
  return planGpuCholesky(problem, facts, switches);
}
