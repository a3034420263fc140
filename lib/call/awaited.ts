// Drives an operation as a function and its Sync twin, for any mix of operands and any `out`.
import type { Device } from '../device.js';
import { requireSameDevice } from '../devices.js';
import { invalid } from '../errors.js';
import { checkOptions, type RawOptions } from '../options.js';
import { Ring } from '../ring/ring.js';
import { nativeCall } from '../runtime/operations.js';
import { twins, type Steps } from '../runtime/steps.js';
import { runTasks, type Submit } from '../runtime/tasks.js';
import { WATCH_NAMES, watchOf, type Watch } from '../runtime/watch.js';
import { isTensor } from '../tensor-checks.js';
import { fillInputs, placeOnHost, runOnHost, type Placed } from './host.js';
import { locateInputs, optionNamesOf } from './method.js';
import type { AnyPlan, Job, Op } from './op.js';
import { Operands } from './operands.js';
import { requireSuccess } from './rejection.js';
import { Results } from './results.js';
import { logRoute } from './route-log.js';

/** A call of a function, its arguments checked. */
export interface FunctionCall {
  readonly op: Op;
  readonly job: Job;
  readonly options: RawOptions;
  readonly watch: Watch | undefined;
  readonly results: Results;
  /** The device that an operand or a ring ties it to. */
  readonly home: Device | undefined;
  /** Its results are on the host, and no operand is a tensor. */
  readonly isHostCall: boolean;
  /** To be called once the work is queued. It does not throw. */
  readonly submitted?: () => void;
}

/** One task on the call's device, which takes its place in the queue at once. */
function submitOnDevice(call: FunctionCall, device: Device, plan: AnyPlan): Steps<unknown> {
  const { job, results, watch } = call;
  const { queue } = device;
  try {
    const inputs = locateInputs(job);
    const outputs = results.reserve();
    if (job.items === 0) {
      return queue.request((native, reported) => native.synchronize(reported)).value();
    }
    const launch = job.launch(plan, device);
    const filling = job.inputs.some((input) => input?.copy) ? fillInputs(job.inputs) : undefined;
    const stays = !results.onHost && !inputs.some((place) => ArrayBuffer.isView(place));
    const submit: Submit = (cell) =>
      queue
        .request(nativeCall(launch, outputs, inputs, undefined, cell), filling)
        .sparesCore(stays);
    return runTasks([submit], watch);
  } finally {
    for (const input of job.inputs) input?.dropTemporary();
  }
}

function* run(call: FunctionCall, placed?: Placed): Steps<void> {
  const { op, job, results, watch } = call;
  if (call.isHostCall) {
    yield* runOnHost(call, placed);
  } else {
    const device = call.home as Device;
    const plan = placed?.plan ?? job.plan(device);
    logRoute(op.name, { device, plan });
    const landing = submitOnDevice(call, device, plan);
    call.submitted?.();
    yield* landing;
    if (results.onHost) yield* results.finish();
  }
  watch?.report(1);
  if (results.info) yield* requireSuccess(job, results.info);
}

function* runIntoRing(call: FunctionCall, at: number): Steps<unknown> {
  const { job, results, watch, home } = call;
  const ring = results.named[at] as Ring;
  const { shape, dtype } = job.outputs[at];
  // A device or route that does not fit is refused now, not after a wait for a slot.
  let placed: Placed | undefined;
  if (home && !call.isHostCall) placed = { device: home, plan: job.plan(home), queues: [] };
  else if (ring.available === 0) placed = yield* placeOnHost(call);
  const lease = yield* ring.fill(shape, dtype, watch?.signal, (slot, submitted) => {
    results.lend(at, isTensor(slot) ? slot : slot.data);
    return run({ ...call, submitted }, placed);
  });
  return results.collect(at, lease);
}

/** The operands' device, the ring's and the option must agree. */
function homeOf(operands: Operands, ring: Ring | undefined, option: unknown): Device | undefined {
  const { home, homeName } = operands;
  if (home && ring?.device && ring.device !== home) {
    const expected = `a ring on the host or on ${home.id}, where ${homeName} is`;
    throw invalid('ERR_OPTION', 'out', expected, `one on ${ring.device.id}`);
  }
  const device = home ?? ring?.device;
  if (device) requireSameDevice(option, device, home ? homeName : 'out');
  return device;
}

/** Gives the function and its Sync twin. With `reporting` they are the Ex forms. */
export function functionsOf<Async, Sync>(op: Op, reporting = false): [Async, Sync] {
  const name = op.name + (reporting ? 'Ex' : '');
  const names = [...optionNamesOf(op), ...WATCH_NAMES, 'device'];
  if (op.takesOrder) names.push('n');

  return twins(function* (...args: unknown[]): Steps<unknown> {
    const options = checkOptions(args[op.arity], names, name);
    const watch = watchOf(options);
    const operands = new Operands();
    const job = op.check(operands, args, options);
    const results = new Results(job, reporting, options.out, options.out instanceof Ring);
    const ringAt = results.named.findIndex((named) => named instanceof Ring);
    const ring = ringAt < 0 ? undefined : (results.named[ringAt] as Ring);
    const home = homeOf(operands, ring, options.device);
    const onDevice = ring ? ring.device !== undefined : operands.hasTensor;
    results.check(onDevice ? home : undefined, ringAt);

    const isHostCall = !onDevice && !operands.hasTensor;
    const call = { op, job, options, watch, results, home, isHostCall };
    // Any other call is queued before its first wait.
    const held = ring || isHostCall ? job.inputs : [];
    for (const input of held) input?.hold();
    try {
      if (ring) return yield* runIntoRing(call, ringAt);
      yield* run(call);
      return results.collect();
    } catch (error) {
      results.abandon();
      throw error;
    } finally {
      for (const input of held) input?.release();
    }
  }) as [Async, Sync];
}
