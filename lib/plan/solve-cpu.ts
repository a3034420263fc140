// Chooses the CPU route of a solve. The batch's size never counts, nor the number of threads.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { planCpuCholesky } from './cholesky-cpu.js';
import type { SolveChoice, SolveProblem } from './solve-types.js';
import type { DeviceFacts } from './types.js';

/** kLargestInterleavedSolve of native/cpu/solve/system.h. */
const INTERLEAVED_LIMIT = 64;
/** Past either, vectors along the right-hand side beat vectors across the batch. */
const INTERLEAVED_UP_TO_ORDER = 32;
const INTERLEAVED_UP_TO_COLUMNS = { float32: 8, float64: 4 };
const INTERLEAVED_INVERSE_UP_TO = 24;
/** So small a system costs more to start than to solve, so more columns stay interleaved. */
const TINY = { order: 4, columns: 32 };

/** Factors of this size are still in a core's cache when they are used. */
const CACHED_BYTES_PER_THREAD = 2 ** 19;
/** Larger ones come a few to each thread, as far as this allows. */
const MATRICES_PER_THREAD = 4;
const MOST_GROUP_BYTES = 2 ** 28;

function chooseRoute({ op, n, k, dtype, route }: SolveProblem): 'interleaved' | 'panel' {
  if (route === undefined) {
    if (n <= TINY.order && k <= TINY.columns) return 'interleaved';
    const columns =
      op === 'choleskyInverse' ? INTERLEAVED_INVERSE_UP_TO : INTERLEAVED_UP_TO_COLUMNS[dtype];
    return n <= INTERLEAVED_UP_TO_ORDER && k <= columns ? 'interleaved' : 'panel';
  }
  if (route !== 'interleaved' && route !== 'panel') {
    throw invalid('ERR_OPTION', 'route', "'interleaved' or 'panel' on the CPU", `'${route}'`);
  }
  if (route === 'panel' || Math.max(n, k) <= INTERLEAVED_LIMIT) return route;
  const expected = `at most ${INTERLEAVED_LIMIT} for route 'interleaved'`;
  throw invalid('ERR_OPTION', 'n and k', expected, `${n} and ${k}`);
}

export function chooseCpuSolve(problem: SolveProblem, facts: DeviceFacts): SolveChoice {
  const { matrices, n, k, dtype, upper, precision } = problem;
  const route = chooseRoute(problem);
  const why = problem.route ? 'the route option forces it' : `n = ${n} and k = ${k}`;
  const reason = `${why}: one ${route === 'panel' ? 'column' : 'system'} in each ${facts.simd} lane`;
  const perThread = Math.max(CACHED_BYTES_PER_THREAD, MATRICES_PER_THREAD * n * n * sizeOf(dtype));
  const groupBytes = Math.min(facts.threads * perThread, MOST_GROUP_BYTES);
  if (problem.op !== 'solveSpd') return { route, groupBytes, reason };
  const cholesky = planCpuCholesky({ batch: matrices, n, dtype, upper, precision }, facts);
  const first = `The factor takes route '${cholesky.route}': ${cholesky.reason}`;
  return { route, groupBytes, cholesky, reason: `${reason}. ${first}` };
}
