// Hands a dense product to the planner for its device's kind.
import { planCpuMatmul } from './matmul-cpu.js';
import { planGpuMatmul } from './matmul-gpu.js';
import type { MatmulPlan, MatmulProblem } from './matmul-types.js';
import type { DeviceFacts } from './types.js';

export function planMatmul(problem: MatmulProblem, facts: DeviceFacts): MatmulPlan {
  return facts.kind === 'cuda' ? planGpuMatmul(problem, facts) : planCpuMatmul(problem, facts);
}
