// A call on host data: the devices that it gets, its turn among other calls, and its shards.
import { openCpu, place, queuesOf } from '../devices.js';
import { requireHostRoom } from '../dtype.js';
import { allocateSpare } from '../host/spare.js';
import { heldBytes, ONE_READING, type Preference, type Traffic } from '../plan/placement.js';
import { requireFits, requireSameBits, splitBatch } from '../plan/shards.js';
import { LAUNCH_MICROSECONDS, planChunkItems } from '../plan/transfer.js';
import type { DeviceFacts } from '../plan/types.js';
import { nativeCall, type Place, type Share } from '../runtime/operations.js';
import { retryIfOutOfMemory, type Queue } from '../runtime/queue.js';
import { abortable } from '../runtime/signal.js';
import type { Steps } from '../runtime/steps.js';
import { runTasks, type Submit } from '../runtime/tasks.js';
import type { FunctionCall } from './awaited.js';
import type { Job } from './op.js';
import { bytesOf } from './operand.js';
import { logRoute, type Routed } from './route-log.js';

/** `device` is the first, for which the whole batch is planned. */
export interface Placed extends Routed {
  /** One for each shard. */
  readonly queues: readonly Queue[];
}

/** `resting` leaves out what a card need not hold whole: quantised weights and results in place. */
function trafficOf({ inputs, outputs, items }: Job, resting = false): Traffic {
  const traffic = { sharedBytes: 0, streamedBytes: 0, resultBytes: 0, items: items || 1 };
  if (items === 0) return traffic;
  for (const input of inputs) {
    if (!input || (resting && input.format)) continue;
    traffic[input.shared ? 'sharedBytes' : 'streamedBytes'] += input.bytes;
  }
  for (const output of outputs) {
    if (!output.report && !(resting && output.replacesCopy)) traffic.resultBytes += bytesOf(output);
  }
  return traffic;
}

type Placeable = Pick<FunctionCall, 'op' | 'job' | 'options' | 'home'>;

function preferenceOf({ op, job, options }: Placeable, cpu: DeviceFacts): Preference {
  const route = options.route as string | undefined;
  const preference = job.prefer?.(trafficOf(job), cpu) ?? ONE_READING;
  if (route === undefined) return preference;
  const kind = op.cpuRoutes?.includes(route) ? 'cpu' : 'cuda';
  const why = `Route '${route}' runs on ${kind === 'cpu' ? 'the CPU' : 'a GPU'} only.`;
  return { ...preference, kind, forced: true, why };
}

export function* placeOnHost(call: Placeable): Steps<Placed> {
  const { job, options, home } = call;
  const { devices, why } = home
    ? { devices: [home], why: undefined }
    : yield* place(job.cpuOnly ? 'cpu' : options.device, (cpu) => preferenceOf(call, cpu));
  const [device] = devices;
  const plan = job.plan(device);
  for (const { facts } of devices) {
    if (facts.kind === 'cuda') requireFits(heldBytes(trafficOf(job, true)), facts);
    if (facts !== device.facts) requireSameBits(plan, device.facts, facts);
  }
  return { device, plan, queues: yield* queuesOf(devices), why };
}

export function* fillInputs(inputs: Job['inputs']): Steps<void> {
  for (const input of inputs) if (input?.copy) yield* input.fill();
}

function runShards(call: FunctionCall, placed: Placed, inputs: readonly Place[]): Steps<unknown> {
  const { job, results, watch } = call;
  const { device, plan, queues } = placed;
  const outputs = results.reserve();
  const launch = job.launch(plan, device);
  const { streamedBytes, resultBytes, items } = trafficOf(job);
  const itemBytes = Math.max(streamedBytes, resultBytes) / items;
  const latency = job.latency?.(plan) ?? LAUNCH_MICROSECONDS;
  const grain = job.grain?.(plan) ?? 1;
  const shards = splitBatch(items, queues.length, grain);
  const onOneGpu = shards.length === 1 && !device.sharesHostMemory;
  let streams = job.grain === undefined;

  function attempt(): Steps<unknown> {
    const submits = shards.map(([begin, end], at): Submit => {
      const chunkItems = streams ? planChunkItems(end - begin, itemBytes, latency) : 0;
      const share: Share = [begin, end - begin, chunkItems, grain, results.fresh];
      return (cell) =>
        queues[at].request(nativeCall(launch, outputs, inputs, share, cell)).sparesCore(onOneGpu);
    });
    streams = true;
    const landing = runTasks(submits, watch);
    call.submitted?.();
    if (results.fresh && onOneGpu) allocateSpare();
    return landing;
  }
  // A GPU that takes all the items at once writes nothing to the host before it has succeeded.
  const writesLast = !streams && onOneGpu;
  return results.inPlace && !writesLast ? attempt() : retryIfOutOfMemory(attempt);
}

export function* runOnHost(call: FunctionCall, placed?: Placed): Steps<void> {
  const { op, job, results, watch } = call;
  // Without work, only elements are left to be checked.
  const operands = job.items > 0 ? job.inputs : job.inputs.filter((input) => input?.bytes);
  let { newBytes } = results;
  for (const input of operands) newBytes += input?.copiedBytes ?? 0;
  requireHostRoom(newBytes);
  placed ??= yield* placeOnHost(call);
  if (!job.cpuOnly) logRoute(op.name, placed);
  const leave = yield* placed.device.admission.enter(newBytes, watch?.signal);
  try {
    const inputs = operands.map((input) => input?.locate());
    if (operands.some((input) => input?.copy)) {
      yield* abortable(fillInputs(operands), watch?.signal);
    }
    const { screen } = job;
    if (job.items > 0 && screen) {
      const { queue } = yield* openCpu();
      const submit: Submit = (cell) =>
        queue.request(nativeCall(screen, [], [inputs[0]], undefined, cell));
      yield* runTasks([submit], watch);
    }
    if (job.items > 0) yield* runShards(call, placed, inputs);
    yield* results.finish();
  } finally {
    leave();
  }
}
