// Estimates the time of the GPU's two routes for triangular solves of any size.
import type { SolveProblem } from './solve-types.js';
import type { DeviceFacts } from './types.js';

/**
 * Nanoseconds, fitted on an H100 and an H200. The chain of unknowns takes `chain` for each of them.
 * For each unknown of each column, a multiprocessor spends `unknown`, and `term` times the order.
 * An inverse passes over zeros, but on tiles it must also write them and mirror its result.
 */
const COSTS = {
  vector: {
    float32: { chain: 54, unknown: 0.5, term: 0.0068, inverse: { unknown: 0.5, term: 0.0026 } },
    float64: { chain: 61, unknown: 0.93, term: 0.0125, inverse: { unknown: 0.62, term: 0.007 } },
  },
  tiled: {
    float32: { chain: 100, unknown: 0.38, term: 0.0032, inverse: { unknown: 0.75, term: 0.0009 } },
    float64: { chain: 114, unknown: 0.95, term: 0.0033, inverse: { unknown: 1.26, term: 0.001 } },
  },
};

/** `term` is the slowdown of FP64 over this, at 128 float32 lanes and 2 GHz. */
const SLOW_TERMS = 500;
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
  const costs = COSTS[route][dtype];
  const { unknown, term } = op === 'choleskyInverse' ? costs.inverse : costs;
  const n = route === 'tiled' ? roundUp(problem.n, TILE) : problem.n;
  // Where FP64 is slow it binds both routes, as its tensor cores are no faster than the rest.
  const slow = dtype === 'float64' && facts.float64Slowdown > 2;
  const each = unknown + n * (slow ? facts.float64Slowdown / SLOW_TERMS : term);
  return n * Math.hypot(costs.chain, (columnsOf(route, problem) * each) / facts.multiprocessors);
}
