// The solves by which a condition number is estimated.
import type { Switches } from '../switches.js';
import { planTriangular } from './solve.js';
import type { SolveProblem, SolveRoute } from './solve-types.js';
import type { DeviceFacts } from './types.js';

/** As native/core/condition.cc: the whole inverse up to this order, and then so many vectors. */
const EXACT_UP_TO = 32;
const PROBES = 3;

export function planProbes(
  { matrices, n, dtype }: Pick<SolveProblem, 'matrices' | 'n' | 'dtype'>,
  facts: DeviceFacts,
  switches: Switches,
): SolveRoute {
  const k = n <= EXACT_UP_TO ? n : PROBES;
  const systems = { batch: matrices, matrices, sides: matrices, n, k, dtype };
  return planTriangular(systems, facts, switches).route;
}
