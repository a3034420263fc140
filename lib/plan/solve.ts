// Hands a solve to the planner for its device's kind.
import { sizeOf } from '../dtype.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import { chooseCpuSolve } from './solve-cpu.js';
import { chooseGpuSolve } from './solve-gpu.js';
import type { SolvePlan, SolveProblem, SolveRoute } from './solve-types.js';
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

/** For the triangular solves within another operation. Any size may be 0. */
export function planTriangular(
  sizes: Pick<SolveProblem, 'batch' | 'matrices' | 'sides' | 'n' | 'k' | 'dtype'>,
  facts: DeviceFacts,
  switches: Switches,
  route?: SolveRoute,
): SolvePlan & { route: SolveRoute } {
  const problem: SolveProblem = {
    op: 'solveTriangular',
    batch: sizes.batch || 1,
    matrices: sizes.matrices || 1,
    sides: sizes.sides || 1,
    n: sizes.n || 1,
    k: sizes.k || 1,
    dtype: sizes.dtype,
    upper: false,
    precision: 'full',
    jittered: false,
    route,
  };
  return planSolve(problem, facts, switches) as SolvePlan & { route: SolveRoute };
}
