// Hands a dense product to the planner for its device's kind.
import { DEFAULT_SWITCHES } from '../switches.js';
import { planCpuMatmul } from './matmul-cpu.js';
import { planGpuMatmul } from './matmul-gpu.js';
import type { MatmulPlan, MatmulProblem } from './matmul-types.js';
import type { DeviceFacts } from './types.js';

export function planMatmul(
  problem: MatmulProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): MatmulPlan {
  if (facts.kind === 'cpu') return planCpuMatmul(problem, facts);
  return planGpuMatmul(problem, facts, switches);
}
