// Where a Cholesky call on host data runs, and on what plan.
import { sizeOf } from '../dtype.js';
import { preferForCholesky } from '../plan/placement.js';
import { requireMatrixFits } from '../plan/shards.js';
import type { CholeskyPlan } from '../plan/types.js';
import type { Steps } from '../runtime/steps.js';
import { planTask, type Task } from './cholesky-options.js';
import { placeShards, type Placed } from './sharding.js';

export type PlacedTask = Placed<CholeskyPlan>;

export function placeTask(task: Task, option: unknown): Steps<PlacedTask> {
  const { batch, n, dtype } = task;
  return placeShards(option, {
    prefer: (cpu) => preferForCholesky(task, cpu),
    plan: (device) => planTask(task, device),
    requireFit(facts) {
      if (batch > 0) requireMatrixFits(n, n * n * sizeOf(dtype), facts);
    },
  });
}
