// Chooses the CPU's Cholesky route and block width.
//
// Only n, the type and the SIMD form count. The batch size and the thread count never do, so a
// matrix has the same bits alone or in any batch, on any number of cores.

import { invalid } from '../errors.js';
import type { CholeskyPlan, CholeskyProblem, DeviceFacts } from './types.js';

/** The largest n that native/cpu/cholesky_interleaved.cpp takes. */
const INTERLEAVED_LIMIT = 64;
/** The largest n for which a matrix in each lane beats vectors along the rows. */
const INTERLEAVED_BEST = 32;

const TILE = 128;

function panelTiles(n: number): number {
  return n <= 256 || n > 1500 ? 2 : 1;
}

export function planCpuCholesky(problem: CholeskyProblem, facts: DeviceFacts): CholeskyPlan {
  const { n } = problem;
  const route = problem.route ?? (n <= INTERLEAVED_BEST ? 'interleaved' : 'panel');
  const plan = { route, resident: false, hopper: false, cublasLt: false, groupSize: 1 };
  if (route === 'interleaved') {
    if (n > INTERLEAVED_LIMIT) throw invalid('ERR_OPTION', 'n', `at most ${INTERLEAVED_LIMIT} for route 'interleaved'`, `${n}`);
    return { ...plan, panelTiles: 1, reason: `one matrix in each ${facts.simd} lane` };
  }
  if (route !== 'panel') throw invalid('ERR_OPTION', 'route', "'interleaved' or 'panel' on the CPU", `'${route}'`);
  return { ...plan, panelTiles: panelTiles(n), reason: `blocks of ${panelTiles(n) * TILE}` };
}
