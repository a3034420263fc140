// Cholesky into a slot of a ring. The ring decides where the results are, wherever the input is.
import { allocate } from '../dtype.js';
import { invalid } from '../errors.js';
import { borrow, copyInSlices, gather } from '../host/gather.js';
import { checkHostOut, hostArray } from '../host/out.js';
import { checkOrder, requireOrder, type Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { RawOptions } from '../options.js';
import { Ring } from '../ring/ring.js';
import { abortable, type Signal } from '../runtime/signal.js';
import type { Steps } from '../runtime/steps.js';
import { watchOf } from '../runtime/watch.js';
import { elementsOf } from '../shape.js';
import { isTensor, type Tensor } from '../tensor.js';
import { onHost, toMatrices, withJitter } from './cholesky-host.js';
import { checkTask, splitOut, type CholeskyOptions, type Outs } from './cholesky-options.js';
import { onTensor } from './cholesky-tensor.js';
import { requirePositiveDefinite } from './cholesky-verdict.js';
import { deviceForRing, download, hold } from './places.js';

export type RingCallOptions<Out> = CholeskyOptions<Out> & { out: Out };
/** The ring; or that and a plain place for `info`, of the same kind as the ring's results. */
export type RingExOut<Result extends HostArray | Tensor> =
  | Ring<Result>
  | { factor: Ring<Result>; info?: Result extends Tensor ? Tensor : HostArray | Int32Array };

/** Either is left out where `cholesky` would only drop it. */
interface Verdict {
  readonly info?: HostArray | Tensor;
  readonly jitter?: HostArray | Tensor;
}

interface RingCall {
  readonly options: RawOptions;
  readonly infoOut: unknown;
  readonly mustSucceed: boolean;
  readonly signal: Signal | undefined;
}

function ringCall(options: RawOptions, infoOut: unknown, mustSucceed: boolean): RingCall {
  const signal = watchOf(options)?.signal;
  return { options: { ...options, signal }, infoOut, mustSucceed, signal };
}

function* hostToHost(
  a: unknown,
  slot: HostArray,
  call: RingCall,
  submitted: () => void,
): Steps<Verdict> {
  const results = yield* onHost(a, call.options, { factor: slot, info: call.infoOut }, submitted);
  if (!call.mustSucceed) return yield* withJitter(results);
  yield* requirePositiveDefinite(results.info.data as Int32Array);
  return {};
}

function* tensorToTensor(a: Tensor, slot: Tensor, call: RingCall): Steps<Verdict> {
  const outs: Outs = { factor: slot, info: call.infoOut };
  return yield* onTensor(a, call.options, outs, call.mustSucceed);
}

function* hostToTensor(a: Source, slot: Tensor, call: RingCall): Steps<Verdict> {
  const data = borrow(a, a.dtype) ?? (yield* abortable(gather(a, a.dtype), call.signal));
  if (data.byteLength !== slot.bytes) {
    const expected = `of ${slot.bytes} bytes until the call ends`;
    throw invalid('ERR_SHAPE', 'a', expected, `${data.byteLength} bytes`);
  }
  const { handle } = slot.storage();
  yield* slot.device.queue
    .request((native, reported) => native.upload(reported, data, handle, slot.offset))
    .value();
  return yield* tensorToTensor(slot, slot, call);
}

function* tensorToHost(
  a: Tensor,
  slot: HostArray,
  call: RingCall,
  submitted: () => void,
): Steps<Verdict> {
  const batchShape = a.shape.slice(0, -2);
  const infoOut =
    call.infoOut === undefined
      ? undefined
      : checkHostOut(call.infoOut, 'out.info', batchShape, 'int32');
  const { factor, info, jitter } = yield* onTensor(a, call.options, {}, call.mustSucceed);
  try {
    yield* download(slot.data, factor, submitted);
    call.signal?.throwIfAborted();
    if (call.mustSucceed) return {};
    const verdicts = allocate('int32', elementsOf(batchShape), 'overwritten');
    yield* download(verdicts, info);
    if (infoOut) yield* copyInSlices(infoOut, verdicts, 'out.info');
    const amounts = allocate('float64', verdicts.length, 'overwritten');
    yield* download(amounts, jitter);
    return {
      info: hostArray(infoOut ?? verdicts, batchShape, 'int32'),
      jitter: hostArray(amounts, batchShape, 'float64'),
    };
  } finally {
    for (const tensor of [factor, info, jitter]) tensor.dispose();
  }
}

function* intoRing(
  input: unknown,
  ring: Ring,
  call: RingCall,
): Steps<[HostArray | Tensor, Verdict]> {
  const { options } = call;
  const n = checkOrder(options.n);
  const a = isTensor(input) ? hold(input) : toMatrices(input, n);
  try {
    // Whatever is wrong with the arguments is reported now, not after the wait for a slot.
    requireOrder(a.shape, n, 'a');
    checkTask(a.shape, a.dtype, options);
    deviceForRing(ring, isTensor(a) ? a.device : undefined, 'a', options.device);
    return yield* ring.fill(a.shape, a.dtype, call.signal, (slot, submitted) => {
      if (isTensor(slot)) {
        return isTensor(a) ? tensorToTensor(a, slot, call) : hostToTensor(a, slot, call);
      }
      if (isTensor(a)) return tensorToHost(a, slot, call, submitted);
      return hostToHost(input, slot, call, submitted);
    });
  } finally {
    if (isTensor(a)) a.dispose();
  }
}

/** Whether `out`, in either form that choleskyEx takes, sends the factor to a ring. */
export function namesRing(out: unknown): boolean {
  return splitOut(out).factor instanceof Ring;
}

export function* leaseFactor(a: unknown, options: RawOptions): Steps<unknown> {
  const call = ringCall(options, undefined, true);
  const [lease, { info, jitter }] = yield* intoRing(a, options.out as Ring, call);
  for (const unwanted of [info, jitter]) if (isTensor(unwanted)) unwanted.dispose();
  return lease;
}

export function* leaseFactorAndReport(a: unknown, options: RawOptions): Steps<unknown> {
  const outs = splitOut(options.out);
  const call = ringCall(options, outs.info, false);
  const [factor, { info, jitter }] = yield* intoRing(a, outs.factor as Ring, call);
  return { factor, info, jitter };
}
