// Hands a solve to the planner for its device's kind.
import { sizeOf } from '../dtype.js';
import { DEFAULT_SWITCHES } from '../switches.js';
import { chooseCpuSolve } from './solve-cpu.js';
import { chooseGpuSolve } from './solve-gpu.js';
import type { SolvePlan, SolveProblem } from './solve-types.js';
import type { DeviceFacts } from './types.js';

export function planSolve(
  problem: SolveProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): SolvePlan {
  const { matrices, n, dtype } = problem;
  const choose = facts.kind === 'cuda' ? chooseGpuSolve : chooseCpuSolve;
  const { route, groupBytes, cholesky, reason } = choose(problem, facts, switches);
  const most = Math.max(Math.floor(groupBytes / (n * n * sizeOf(dtype))), 1);
  return {
    route,
    groupSize: Math.ceil(matrices / Math.ceil(matrices / most)),
    cholesky,
    resident: cholesky?.resident ?? false,
    cublasLt: cholesky?.cublasLt ?? false,
    reason,
  };
}
