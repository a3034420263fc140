// Places a call on host data, and shares its batch among the devices that it got.
import type { Device } from '../device.js';
import { place, queuesOf } from '../devices.js';
import type { Preference } from '../plan/placement.js';
import { requireSameBits, splitBatch, type SharedPlan } from '../plan/shards.js';
import type { DeviceFacts } from '../plan/types.js';
import type { WatchCell } from '../runtime/addon.js';
import { runJobs, type Job } from '../runtime/jobs.js';
import { retryIfOutOfMemory, type Call, type Queue } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import type { Watch } from '../runtime/watch.js';

export interface Placed<Plan> {
  /** The first device, for which the whole batch is planned. */
  readonly device: Device;
  readonly plan: Plan;
  /** One for each shard. */
  readonly queues: readonly Queue[];
  /** Why 'auto' came to this device. */
  readonly why?: string;
}

export interface Placer<Plan> {
  /** Asked only for 'auto'. */
  prefer: (cpu: DeviceFacts) => Preference;
  plan(device: Device): Plan;
  /** Throws if a device cannot hold what it must hold at once. */
  requireFit(facts: DeviceFacts): void;
}

export function* placeShards<Plan extends SharedPlan>(
  option: unknown,
  placer: Placer<Plan>,
): Steps<Placed<Plan>> {
  const { devices, why } = yield* place(option, placer.prefer);
  const [device] = devices;
  const plan = placer.plan(device);
  for (const { facts } of devices) {
    placer.requireFit(facts);
    if (facts !== device.facts) requireSameBits(plan, device.facts, facts);
  }
  return { device, plan, queues: yield* queuesOf(devices), why };
}

export interface ShardedWork {
  readonly items: number;
  launch(begin: number, end: number, cell?: WatchCell): Call;
  /** The result overwrites an input, so a failed attempt cannot be repeated. */
  readonly inPlace: boolean;
  readonly watch: Watch | undefined;
  /** Called once the shards are queued. It must not throw. */
  readonly submitted: (() => void) | undefined;
}

export function runShards(queues: readonly Queue[], work: ShardedWork): Steps<unknown> {
  const jobs = splitBatch(work.items, queues.length).map(([begin, end], at): Job => {
    return (cell) => queues[at].request(work.launch(begin, end, cell));
  });
  const attempt = (): Steps<unknown> => {
    const landing = runJobs(jobs, work.watch);
    work.submitted?.();
    return landing;
  };
  return work.inPlace ? attempt() : retryIfOutOfMemory(attempt);
}
