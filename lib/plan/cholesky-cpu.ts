// Chooses the CPU's Cholesky route and block width.
//
// Only n and the type count. The batch size and the thread count never do, so a matrix has the
// same bits alone or in any batch, on any number of cores.
import { invalid } from '../errors.js';
import type { CholeskyPlan, CholeskyProblem, CholeskyRoute, DeviceFacts } from './types.js';

/** The largest n that native/cpu/cholesky/interleaved.cc takes. */
const INTERLEAVED_LIMIT = 64;

/** Past these, rows are long enough that vectors along them beat vectors across the batch. */
const INTERLEAVED_UP_TO = { float32: 56, float64: 44 };

/** The unit of `panelTiles`. */
const TILE = 128;

/**
 * Wider blocks pass over the matrix less often; narrower ones give threads more to share. A matrix
 * too small to share is a single block.
 */
function panelTilesFor(n: number): number {
  if (n <= 2 * TILE) return 2;
  if (n <= 12 * TILE) return 1;
  return n <= 64 * TILE ? 2 : 3;
}

function plan(
  { precision: asked }: CholeskyProblem,
  route: CholeskyRoute,
  panelTiles: number,
  reason: string,
): CholeskyPlan {
  return {
    route,
    precision: 'full',
    resident: false,
    hopper: false,
    cublasLt: false,
    tensorCores: false,
    panelTiles,
    groupSize: 1,
    int8Tiles: 0,
    reason: asked === 'full' ? reason : `${reason}; '${asked}' runs as 'full' on the CPU`,
  };
}

export function planCpuCholesky(problem: CholeskyProblem, facts: DeviceFacts): CholeskyPlan {
  const { n, dtype } = problem;
  const threshold = INTERLEAVED_UP_TO[dtype];
  const route = problem.route ?? (n <= threshold ? 'interleaved' : 'panel');
  const why = problem.route
    ? 'forced'
    : `${dtype} with n ${n <= threshold ? '≤' : '>'} ${threshold}`;

  if (route === 'interleaved') {
    if (n > INTERLEAVED_LIMIT) {
      const expected = `at most ${INTERLEAVED_LIMIT} for route 'interleaved'`;
      throw invalid('ERR_OPTION', 'n', expected, String(n));
    }
    return plan(problem, route, 1, `${why}: one matrix in each ${facts.simd} lane`);
  }
  if (route === 'panel') {
    const tiles = panelTilesFor(n);
    const reason = `${why}: blocks of up to ${tiles * TILE}, ${facts.simd} kernels`;
    return plan(problem, route, tiles, reason);
  }
  throw invalid('ERR_OPTION', 'route', "'interleaved' or 'panel' on the CPU", `'${route}'`);
}
