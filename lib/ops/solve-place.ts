// Where a solve on host data runs, and on what plan.
import { sizeOf } from '../dtype.js';
import { heldBytes, preferForSolve, type Traffic } from '../plan/placement.js';
import { requireFits } from '../plan/shards.js';
import type { SolvePlan } from '../plan/solve-types.js';
import type { Steps } from '../runtime/steps.js';
import { placeShards, type Placed } from './sharding.js';
import { hasWork, planSolveTask, type SolveTask } from './solve-options.js';

/** A solve is streamed and sharded along its first batch axis. */
export function solveTraffic(task: SolveTask): Traffic {
  const { batch, matrices, sides, n, k, dtype, layout } = task;
  if (!hasWork(task)) return { sharedBytes: 0, streamedBytes: 0, resultBytes: 0, items: 1 };
  const columnBytes = n * sizeOf(dtype);
  let sharedBytes = 0;
  let streamedBytes = 0;
  layout.varies.forEach(([first = true], at) => {
    const bytes = (at === 0 ? matrices * n : sides * k) * columnBytes;
    if (first) streamedBytes += bytes;
    else sharedBytes += bytes;
  });
  const items = layout.batchSizes[0] ?? 1;
  return { sharedBytes, streamedBytes, resultBytes: batch * k * columnBytes, items };
}

export function placeSolve(task: SolveTask, option: unknown): Steps<Placed<SolvePlan>> {
  const traffic = solveTraffic(task);
  return placeShards(option, {
    prefer: (cpu) => preferForSolve(task, traffic, cpu),
    plan: (device) => planSolveTask(task, device),
    requireFit: (facts) => requireFits('One system with its solution', heldBytes(traffic), facts),
  });
}
