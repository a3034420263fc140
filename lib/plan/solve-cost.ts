// Estimates the time of the GPU's two routes for triangular solves of any size.
import type { SolveProblem } from './solve-types.js';
import type { DeviceFacts } from './types.js';

/**
 * Nanoseconds, fitted on an H200. The chain of unknowns takes `chain` for each of them. For each
 * unknown of each column, a multiprocessor spends `unknown`, and `term` times the order.
 */
const COSTS = {
  vector: {
    float32: { chain: 70, unknown: 0.66, term: 0.0065 },
    float64: { chain: 76, unknown: 1.16, term: 0.0124 },
  },
  tiled: {
    float32: { chain: 205, unknown: 0.81, term: 0.0025 },
    float64: { chain: 178, unknown: 1.49, term: 0.0029 },
  },
};

const TILE = 64;
const VECTOR_WIDTH = 16;

function roundUp(size: number, step: number): number {
  return Math.ceil(size / step) * step;
}

/** The columns that the route pays for. */
function columnsOf(route: 'vector' | 'tiled', { batch, matrices, k }: SolveProblem): number {
  if (route === 'vector')
    return batch * roundUp(k, k <= VECTOR_WIDTH / 2 ? VECTOR_WIDTH / 2 : VECTOR_WIDTH);
  // Vectors that share one triangle share its tiles too.
  return k === 1 && matrices === 1 ? roundUp(batch, TILE) : batch * roundUp(k, TILE);
}

/** Nanoseconds for one pass by the triangle. */
export function passTime(
  route: 'vector' | 'tiled',
  problem: SolveProblem,
  facts: DeviceFacts,
): number {
  const { op, dtype } = problem;
  const { chain, unknown, term } = COSTS[route][dtype];
  const n = route === 'tiled' ? roundUp(problem.n, TILE) : problem.n;
  // Where FP64 is slow, its tensor cores are no faster than the rest.
  const slowTerm =
    dtype === 'float64' && facts.float64Slowdown > 2 ? facts.float64Slowdown / 500 : 0;
  const terms = n * Math.max(term, slowTerm);
  // An inverse passes over the zeros of the identity, but tiles must write them first.
  const each =
    op === 'choleskyInverse' ? terms / 3 + unknown / (route === 'tiled' ? 1 : 2) : terms + unknown;
  return n * Math.hypot(chain, (columnsOf(route, problem) * each) / facts.multiprocessors);
}
