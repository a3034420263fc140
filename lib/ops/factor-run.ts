// Runs a call on Cholesky factors: as a function, on host data and tensors, or as a method.
import type { Device } from '../device.js';
import { requireSameDevice } from '../devices.js';
import { allocate } from '../dtype.js';
import { invalid } from '../errors.js';
import { checkHostOut, hostOverlap, type Overlap } from '../host/out.js';
import { checkOrder, requireOrder, type Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import { checkOptions, type RawOptions } from '../options.js';
import type { FactorPlan } from '../plan/factors.js';
import { Ring } from '../ring/ring.js';
import type { Steps } from '../runtime/steps.js';
import { WATCH_NAMES, watchOf, type Watch } from '../runtime/watch.js';
import { elementsOf } from '../shape.js';
import { checkTensor, checkTensorLike, isTensor, type Tensor } from '../tensor.js';
import { toMatrices } from './cholesky-host.js';
import type { Outs } from './cholesky-options.js';
import { requirePositiveDefinite } from './cholesky-verdict.js';
import { placeJob, type FactorJob, type FactorOp } from './factor-job.js';
import { runOnDevice, type DeviceWork } from './on-device.js';
import { partOf, runOnHost, type HostWork } from './on-host.js';
import { runOnRing, type RingWork } from './on-ring.js';
import { deviceForRing, hold, operandOf } from './places.js';
import { runShards } from './sharding.js';
import { toSides } from './solve.js';
import { requireFactored, Temporaries } from './solve-tensor.js';

interface FactorCall<Input = Source | Tensor> {
  readonly op: FactorOp;
  readonly job: FactorJob;
  readonly inputs: readonly Input[];
  readonly watch?: Watch;
}

function requireApart({ op, job, inputs }: FactorCall, at: number, overlap: Overlap): void {
  const mayCoincide = at === 0 && job.verdicts !== undefined && inputs[0].dtype === job.dtype;
  if (overlap === 'none' || (overlap === 'exact' && mayCoincide)) return;
  const name = op.operands[at];
  const expected = `${mayCoincide ? `${name} itself or ` : ''}disjoint from ${name}`;
  throw invalid('ERR_OPTION', 'out', expected, 'memory that overlaps it');
}

function checkTensorOut(call: FactorCall, value: unknown, device: Device): Tensor | undefined {
  if (value === undefined) return undefined;
  const out = checkTensorLike(value, 'out', device, call.job.shape, call.job.dtype);
  for (const [at, input] of call.inputs.entries()) {
    if (isTensor(input)) requireApart(call, at, out.overlap(input));
  }
  return out;
}

function narrowed({ narrow }: FactorJob, source: Source): Source {
  return narrow ? narrow(source) : source;
}

function* onHost(
  call: FactorCall<Source>,
  device: unknown,
  place: unknown,
  submitted?: () => void,
): Steps<HostArray> {
  const { job, watch } = call;
  const { shape, dtype, inputType, verdicts } = job;
  const given = place === undefined ? undefined : checkHostOut(place, 'out', shape, dtype);
  for (const [at, { contiguous }] of call.inputs.entries()) {
    if (given && contiguous) requireApart(call, at, hostOverlap(given, contiguous));
  }
  const sources = call.inputs.map((source) => narrowed(job, source));
  let info: Int32Array | undefined;
  const work: HostWork<FactorPlan> = {
    shape,
    dtype,
    watch,
    sources,
    inputType,
    place: () => placeJob(job, device),
    *run({ plan, queues }, { arrayOf, out, fresh }) {
      if (out.length === 0) return;
      const { items } = job.traffic;
      const arrays = sources.map(arrayOf);
      info = verdicts && (allocate('int32', elementsOf(verdicts), 'overwritten') as Int32Array);
      yield* runShards(queues, {
        items,
        launch(begin, end, cell) {
          const shard = {
            items: end - begin,
            inputs: arrays.map((all, at) =>
              job.varies[at] ? partOf(all, items, begin, end) : all,
            ),
            out: partOf(out, items, begin, end),
            info: info && partOf(info, items, begin, end),
            fresh,
          };
          return job.launchOnHost(plan, shard, cell);
        },
        inPlace: hostOverlap(out, arrays[0]) !== 'none',
        watch,
        submitted,
      });
    },
  };
  const result = yield* runOnHost(work, given);
  if (info) yield* requirePositiveDefinite(info);
  return result;
}

function* onDevice(call: FactorCall, device: Device, place: unknown): Steps<Tensor> {
  const { job, watch } = call;
  const { shape, dtype, inputType, verdicts } = job;
  const out = checkTensorOut(call, place, device);
  const plan = job.plan(device);
  const temporaries = new Temporaries();
  try {
    const inputs = call.inputs.map((input) =>
      isTensor(input) ? temporaries.widen(input, { dtype: inputType }) : narrowed(job, input),
    );
    const info = verdicts && temporaries.add(device.empty(verdicts, 'int32'));
    const work: DeviceWork = {
      shape,
      dtype,
      watch,
      inputType,
      launch: (locate, to, cell) =>
        job.launch(
          plan,
          { inputs: inputs.map(locate), out: to, info: info && operandOf(info) },
          cell,
        ),
      verdict: info && (() => requireFactored(info, elementsOf(info.shape))),
    };
    return yield* runOnDevice(work, device, out);
  } finally {
    temporaries.dispose();
  }
}

/** `name` is that of the first operand that is a tensor. */
function onRing(call: FactorCall, ring: Ring, name: string, option: unknown): Steps<unknown> {
  const { job, watch } = call;
  const device = deviceForRing(ring, call.inputs.find(isTensor)?.device, name, option);
  // A route that does not fit is reported now, not after the wait for a slot.
  if (device) job.plan(device);
  const inputs = call.inputs.map((input) => (isTensor(input) ? hold(input) : input));
  const work: RingWork = {
    shape: job.shape,
    dtype: job.dtype,
    watch,
    inputs,
    onHost: (out, submitted) => onHost(call as FactorCall<Source>, option, out, submitted),
    onDevice: (where, out) => onDevice({ ...call, inputs }, where, out),
  };
  return runOnRing(work, ring, device);
}

export function* factorSteps(op: FactorOp, given: unknown[], options: unknown): Steps<unknown> {
  const { operands, settings } = op;
  const raw = checkOptions(options, [...settings, ...WATCH_NAMES, 'out', 'device', 'n'], op.name);
  const [watch, n] = [watchOf(raw), checkOrder(raw.n)];
  const tensor = given.find(isTensor);
  const inputs: (Source | Tensor)[] = [];
  for (const [at, name] of operands.entries()) {
    const input = given[at];
    if (tensor && isTensor(input)) inputs.push(checkTensor(input, name, tensor.device));
    else if (at === 0) inputs.push(toMatrices(input, n, name));
    else inputs.push(toSides(input, inputs[0].shape.at(-1), raw.vector, name));
  }
  requireOrder(inputs[0].shape, n, operands[0]);
  const call = { op, job: op.check(inputs, raw), inputs, watch };
  const name = operands[Math.max(given.indexOf(tensor), 0)];
  if (raw.out instanceof Ring) return yield* onRing(call, raw.out as Ring, name, raw.device);
  if (!tensor) return yield* onHost(call as FactorCall<Source>, raw.device, raw.out);
  requireSameDevice(raw.device, tensor.device, name);
  return yield* onDevice(call, tensor.device, raw.out);
}

/** Gives the result, and `info` if the call has one. `outs.factor` is the result's place. */
export function queueFactorCall(
  op: FactorOp,
  given: [Tensor, ...unknown[]],
  options: RawOptions,
  outs: Outs,
): [result: Tensor, info?: Tensor] {
  const [{ device }] = given;
  const inputs = op.operands.map((name, at) => checkTensor(given[at], name, device));
  const job = op.check(inputs, options);
  const { verdicts } = job;
  const out = checkTensorOut({ op, job, inputs }, outs.factor, device);
  const infoOut =
    verdicts && outs.info !== undefined
      ? checkTensorLike(outs.info, 'out.info', device, verdicts, 'int32')
      : undefined;
  const plan = job.plan(device);
  // The scope disposes of the widened operands, and of the new results if the call is refused.
  return device.scope(() => {
    const result = out ?? device.empty(job.shape, job.dtype);
    const info = infoOut ?? (verdicts && device.empty(verdicts, 'int32'));
    const wide = inputs.map((input) =>
      operandOf(input.dtype === job.inputType ? input : input.astype(job.inputType)),
    );
    const places = { inputs: wide, out: operandOf(result), info: info && operandOf(info) };
    device.queue.post(job.launch(plan, places));
    return [result, info];
  });
}
