// Where a dense product of host data runs, and on what plan.
import { sizeOf } from '../dtype.js';
import type { MatmulPlan } from '../plan/matmul-types.js';
import { heldBytes, preferForMatmul, type Traffic } from '../plan/placement.js';
import { requireFits } from '../plan/shards.js';
import type { Steps } from '../runtime/steps.js';
import { stridesOf } from './matmul-launch.js';
import { listInputs, planMatmulTask, type MatmulTask } from './matmul-options.js';
import { placeShards, type Placed } from './sharding.js';

/** A product is streamed and sharded along its first batch axis. */
export function itemsOf({ layout }: MatmulTask): number {
  return layout.batchSizes[0] ?? 1;
}

export function trafficOf(task: MatmulTask): Traffic {
  const resultBytes = task.elements * sizeOf(task.dtype);
  if (resultBytes === 0) return { sharedBytes: 0, streamedBytes: 0, resultBytes, items: 1 };
  let sharedBytes = 0;
  let streamedBytes = 0;
  for (const [name, dtype] of listInputs(task.dtypes)) {
    const bytes = (task.lengths[name] ?? 0) * sizeOf(dtype);
    if (stridesOf(task, name).batch[0] === 0) sharedBytes += bytes;
    else streamedBytes += bytes;
  }
  return { sharedBytes, streamedBytes, resultBytes, items: itemsOf(task) };
}

export function placeMatmul(task: MatmulTask, option: unknown): Steps<Placed<MatmulPlan>> {
  const traffic = trafficOf(task);
  return placeShards(option, {
    prefer: (cpu) => preferForMatmul(task, traffic, cpu),
    plan: (device) => planMatmulTask(task, device),
    requireFit: (facts) => requireFits('One product with its operands', heldBytes(traffic), facts),
  });
}
