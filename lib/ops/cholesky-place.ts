// Where a Cholesky call on host data runs, and on what plan.
import type { Device } from '../device.js';
import { place, queuesOf } from '../devices.js';
import { sizeOf } from '../dtype.js';
import { preferForCholesky } from '../plan/placement.js';
import { requireMatrixFits, requireSameBits } from '../plan/shards.js';
import type { CholeskyPlan } from '../plan/types.js';
import type { Queue } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import { planTask, type Task } from './cholesky-options.js';

export interface PlacedTask {
  /** The first device, for which the whole batch is planned. */
  readonly device: Device;
  readonly plan: CholeskyPlan;
  /** One for each shard. */
  readonly queues: readonly Queue[];
  /** Why 'auto' came to this device. */
  readonly why?: string;
}

export function* placeTask(task: Task, option: unknown): Steps<PlacedTask> {
  const { batch, n, dtype } = task;
  const { devices, why } = yield* place(option, dtype, 'a', (cpu) => preferForCholesky(task, cpu));
  const [device] = devices;
  const plan = planTask(task, device);
  for (const { facts } of devices) {
    if (batch > 0) requireMatrixFits(n, n * n * sizeOf(dtype), facts);
    if (facts !== device.facts) requireSameBits(plan, device.facts, facts);
  }
  return { device, plan, queues: yield* queuesOf(devices), why };
}
