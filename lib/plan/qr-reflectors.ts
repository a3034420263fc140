// Chooses how a GPU applies the reflectors of another factorisation.
import { sizeOf } from '../dtype.js';
import { groupSizeOf, MOST_THREADS, threadsDown, threadsFor } from './qr-geometry.js';
import type { ReflectorPlan, ReflectorProblem } from './qr-types.js';
import type { DeviceFacts } from './types.js';

/** For applyReflectors of cuda/qr/qr.h. */
export function planReflectors(problem: ReflectorProblem, facts: DeviceFacts): ReflectorPlan {
  const { batch, m, count, columns, dtype } = problem;
  const rounds = (batch * threadsFor(m, columns, dtype)) / (MOST_THREADS * facts.multiprocessors);
  const singly = threadsDown(m, dtype) <= MOST_THREADS && (count <= 192 || rounds <= 2);
  const panel = singly ? 0 : count >= 1024 ? 128 : 64;
  const elements = (m + 5) * count + panel * (columns + panel);
  return {
    panel,
    // Smaller blocks take each step sooner, so they serve where the card has room for them all.
    threads: rounds <= 1 / 2 ? MOST_THREADS / 2 : MOST_THREADS,
    groupSize: groupSizeOf(batch, elements * sizeOf(dtype), facts),
  };
}
