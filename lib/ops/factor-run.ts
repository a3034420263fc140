// Runs a job of factor-job.ts: as a function, on host data and tensors, or as a method.
import type { Device } from '../device.js';
import { requireSameDevice } from '../devices.js';
import { allocate, type Dtype, type TypedData } from '../dtype.js';
import { checkHostOut, forbiddenOverlap, hostOverlap, type Overlap } from '../host/out.js';
import { checkOrder, requireOrder, toSource, type Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import { checkOptions, type RawOptions } from '../options.js';
import type { SharedPlan } from '../plan/shards.js';
import { Ring } from '../ring/ring.js';
import { disown } from '../runtime/scope.js';
import type { Steps } from '../runtime/steps.js';
import { WATCH_NAMES, watchOf, type Watch } from '../runtime/watch.js';
import { elementsOf } from '../shape.js';
import { checkTensor, checkTensorLike, isTensor, type Tensor } from '../tensor.js';
import { toMatrices } from './cholesky-host.js';
import { requirePositiveDefinite } from './cholesky-verdict.js';
import { placeJob, type FactorJob, type FactorOp } from './factor-job.js';
import { runOnDevice, type DeviceWork } from './on-device.js';
import { partOf, runOnHost, type HostWork } from './on-host.js';
import { runOnRing, type RingWork } from './on-ring.js';
import { deviceForRing, download, hold, operandOf } from './places.js';
import { logged, logRoute } from './route-log.js';
import { runShards } from './sharding.js';

interface FactorCall<Input = Source | Tensor> {
  readonly op: FactorOp;
  readonly job: FactorJob;
  readonly inputs: readonly Input[];
  readonly watch?: Watch;
}

/** The tensors that a call makes for itself. No scope owns them, as the call may outlast it. */
class Temporaries {
  readonly #tensors: Tensor[] = [];

  add(tensor: Tensor): Tensor {
    disown(tensor);
    this.#tensors.push(tensor);
    return tensor;
  }

  widen(input: Tensor, dtype: Dtype): Tensor {
    return input.dtype === dtype ? input : this.add(input.astype(dtype));
  }

  dispose(): void {
    for (const tensor of this.#tensors) tensor.dispose();
  }
}

/** A bare typed array is one vector, or with `vector` as many as it holds. */
function toSides(b: unknown, n: number | undefined, vector: unknown, name: string): Source {
  return toSource(b, name, {
    shape: (length) =>
      vector && n && length !== n && length % n === 0 ? [length / n, n] : [length],
  });
}

function* requireFactored(info: Tensor): Steps<void> {
  const verdicts = allocate('int32', elementsOf(info.shape), 'overwritten');
  yield* download(verdicts, info);
  yield* requirePositiveDefinite(verdicts as Int32Array);
}

function requireApart({ op, job, inputs }: FactorCall, at: number, overlap: Overlap): void {
  const mayCoincide = at === job.overwrites;
  if (overlap === 'none') return;
  if (overlap === 'exact' && mayCoincide && inputs[at].dtype === job.dtype) return;
  const name = op.operands[at];
  throw forbiddenOverlap('out', name, mayCoincide ? name : undefined);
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
  const work: HostWork<SharedPlan> = {
    shape,
    dtype,
    watch,
    sources,
    inputType,
    place: () => logged(call.op.name, placeJob(job, device)),
    *run({ plan, queues }, { arrayOf, out, fresh }) {
      if (job.idle) return;
      const { items } = job.traffic;
      const arrays = sources.map(arrayOf);
      if (job.inspect) yield* job.inspect(arrays, watch);
      info = verdicts && (allocate('int32', elementsOf(verdicts), 'overwritten') as Int32Array);
      yield* runShards(queues, {
        items,
        launch(begin, end, cell) {
          const part = (all: TypedData): TypedData => partOf(all, items, begin, end);
          const verdictsIn = (all: TypedData): TypedData => {
            if (!job.sharesVerdicts) return part(all);
            return begin === 0 ? all : allocate('int32', all.length, 'overwritten');
          };
          const shard = {
            items: end - begin,
            inputs: arrays.map((all, at) => (job.varies[at] ? part(all) : all)),
            out: part(out),
            info: info && verdictsIn(info),
            fresh,
          };
          return job.launchOnHost(plan, shard, cell);
        },
        inPlace: arrays.some((input) => hostOverlap(out, input) !== 'none'),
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
  logRoute(call.op.name, { device, plan });
  const temporaries = new Temporaries();
  try {
    const inputs = call.inputs.map((input) =>
      isTensor(input) ? temporaries.widen(input, inputType) : narrowed(job, input),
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
      verdict: info && (() => requireFactored(info)),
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

/** Gives the result, and `info` if the call has one. */
export function queueFactorCall(
  op: FactorOp,
  given: [Tensor, ...unknown[]],
  options: RawOptions,
  outs: { readonly result?: unknown; readonly info?: unknown },
): [result: Tensor, info?: Tensor] {
  const [{ device }] = given;
  const inputs = op.operands.map((name, at) => checkTensor(given[at], name, device));
  const job = op.check(inputs, options);
  const { verdicts } = job;
  const out = checkTensorOut({ op, job, inputs }, outs.result, device);
  const infoOut =
    verdicts && outs.info !== undefined
      ? checkTensorLike(outs.info, 'out.info', device, verdicts, 'int32')
      : undefined;
  const plan = job.plan(device);
  logRoute(op.name, { device, plan });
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
