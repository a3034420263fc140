// Chooses how a GPU applies the reflectors of another factorisation.
import { sizeOf } from '../dtype.js';
import { groupSizeOf, MOST_THREADS, threadsDown, threadsFor } from './qr-geometry.js';
import type { ReflectorPlan, ReflectorProblem } from './qr-types.js';
import type { DeviceFacts } from './types.js';

const PANEL = 128;
/** Up to this many reflectors, or this many fillings of the card, products do not repay a launch. */
const SINGLY = { count: 128, rounds: 1.5 };

/** For applyReflectors of cuda/qr/qr.h. */
export function planReflectors(problem: ReflectorProblem, facts: DeviceFacts): ReflectorPlan {
  const { batch, m, count, columns, dtype } = problem;
  const rounds = (batch * threadsFor(m, columns, dtype)) / (MOST_THREADS * facts.multiprocessors);
  const isLittle = count <= SINGLY.count || rounds <= SINGLY.rounds;
  const panel = isLittle && threadsDown(m, dtype) <= MOST_THREADS ? 0 : PANEL;
  const elements = (m + 5) * count + panel * (columns + panel);
  return {
    panel,

    groupSize: groupSizeOf(batch, elements * sizeOf(dtype), facts),
  };
}
