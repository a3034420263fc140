// Chooses the CPU route of a dense product.
import { invalid } from '../errors.js';
import type { MatmulPlan, MatmulProblem } from './matmul-types.js';
import type { DeviceFacts } from './types.js';

/** The largest m, n and k that the interleaved kernel takes. */
const INTERLEAVED_LIMIT = 16;
/** Past this, rows are long enough that vectors along them beat vectors across the batch. */
const INTERLEAVED_BEST = 12;

export function planCpuMatmul(problem: MatmulProblem, facts: DeviceFacts): MatmulPlan {
  const { batch, m, n, k } = problem;
  const longest = Math.max(m, n, k);
  const route = problem.route ?? (longest <= INTERLEAVED_BEST ? 'interleaved' : 'panel');
  if (route !== 'interleaved' && route !== 'panel') {
    throw invalid('ERR_OPTION', 'route', "'interleaved' or 'panel' on the CPU", `'${route}'`);
  }
  if (route === 'interleaved' && longest > INTERLEAVED_LIMIT) {
    const expected = `at most ${INTERLEAVED_LIMIT} for route 'interleaved'`;
    throw invalid('ERR_OPTION', 'm, n and k', expected, `${m}, ${n} and ${k}`);
  }
  const why = problem.route ? 'the route option forces it' : `the longest side is ${longest}`;
  const how =
    route === 'panel' ? `${facts.simd} kernels` : `one product in each ${facts.simd} lane`;
  const reason = `${why}: ${how}`;
  const unused = {
    hopper: false,
    cublasLt: false,
    tensorCores: false,
    tileRows: 0,
    tileColumns: 0,
    splits: 1,
  };
  return { route, precision: 'full', ...unused, groupSize: batch, reason };
}
