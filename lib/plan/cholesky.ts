// Hands a Cholesky problem to the planner for its device's kind.
import { planCpuCholesky } from './cholesky-cpu.js';
import { planGpuCholesky } from './cholesky-gpu.js';
import type { CholeskyPlan, CholeskyProblem, DeviceFacts } from './types.js';

export function planCholesky(problem: CholeskyProblem, facts: DeviceFacts): CholeskyPlan {
  return facts.kind === 'cuda' ? planGpuCholesky(problem, facts) : planCpuCholesky(problem, facts);
}
