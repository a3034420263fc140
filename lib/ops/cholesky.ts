// cholesky, choleskyEx and the tensor method: one launch, reached from host data or from tensors.
import type { Device } from '../device.js';
import { place, requireArithmetic, requireSameDevice } from '../devices.js';
import { allocate, type TypedData } from '../dtype.js';
import { invalid, NotPositiveDefiniteError } from '../errors.js';
import { borrow, copyInSlices, gather, isResizable } from '../host/gather.js';
import { checkHostOut, hostArray, hostOverlap, partialOverlap } from '../host/out.js';
import { checkOrder, requireOrder, shapeOfMatrices, toSource } from '../host/source.js';
import type { HostArray, HostInput } from '../host/types.js';
import { checkOptions, type RawOptions } from '../options.js';
import { CHOLESKY_ROUTES, type CholeskyPlan } from '../plan/types.js';
import type { Memory } from '../runtime/addon.js';
import { retryIfOutOfMemory, type Call, type Request } from '../runtime/queue.js';
import { PAUSE, twins, type Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { isTensor, Tensor } from '../tensor.js';
import {
  checkTask,
  isEmpty,
  planTask,
  SETTING_NAMES,
  type CholeskyExResult,
  type CholeskyOptions,
  type CholeskyResult,
  type ExOut,
  type OutFor,
  type Task,
} from './cholesky-options.js';

const METHOD_OPTIONS = [...SETTING_NAMES, 'out'];
const FUNCTION_OPTIONS = [...METHOD_OPTIONS, 'device', 'n'];

/** Memory and a byte offset. */
type Operand = readonly [Memory, number];

interface Outs {
  readonly factor?: unknown;
  readonly info?: unknown;
}

function launch(task: Task, plan: CholeskyPlan, a: Operand, factor: Operand, info: Operand): Call {
  if (isEmpty(task)) {
    return (native, reported) => native.zero(reported, task.batch * 4, info[0], info[1]);
  }
  return (native, reported) =>
    native.cholesky(
      reported,
      task.batch,
      task.n,
      task.dtype === 'float32' ? 0 : 1,
      task.upper,
      task.symmetryTolerance,
      a[0],
      a[1],
      factor[0],
      factor[1],
      info[0],
      info[1],
      CHOLESKY_ROUTES.indexOf(plan.route),
      plan.resident,
      plan.hopper,
      plan.cublasLt,
      plan.panelTiles,
      plan.groupSize,
    );
}

function splitOut(out: unknown): Outs {
  const both = typeof out === 'object' && out !== null && ('factor' in out || 'info' in out);
  return both ? checkOptions(out, ['factor', 'info'], 'out') : { factor: out };
}

function refuseSharedInfo(): never {
  throw invalid('ERR_OPTION', 'out.info', 'disjoint from a and the factor', 'overlapping memory');
}

function* requirePositiveDefinite(info: Int32Array): Steps<void> {
  const SLICE = 2 ** 18;
  const failed: number[] = [];
  for (let start = 0; start < info.length; start += SLICE) {
    if (start > 0) yield PAUSE;
    listNonZero(info, start, Math.min(start + SLICE, info.length), failed);
  }
  if (failed.length > 0) throw new NotPositiveDefiniteError(info, failed);
}

function listNonZero(info: Int32Array, start: number, end: number, indices: number[]): void {
  for (let index = start; index < end; index++) if (info[index] !== 0) indices.push(index);
}

/**
 * A checked call on a tensor. Its new results are bare storage until they are handed over, so a
 * scope that ends while the call is awaited does not take them.
 */
class TensorCall {
  readonly call: Call;
  readonly #a: Tensor;
  readonly #task: Task;
  readonly #factor: Tensor | Storage;
  readonly #info: Tensor | Storage;

  constructor(a: Tensor, options: RawOptions, outs: Outs) {
    a.storage('a');
    const task = checkTask(a.shape, a.dtype, options);
    requireArithmetic(a.device, a.dtype, 'a');
    const factor =
      outs.factor === undefined ? undefined : a.checkLike(outs.factor, 'out', a.shape, a.dtype);
    const info =
      outs.info === undefined
        ? undefined
        : a.checkLike(outs.info, 'out.info', task.batchShape, 'int32');
    if (factor?.overlap(a) === 'partial') throw partialOverlap('out', 'a');
    const plan = planTask(task, a.device);

    this.#a = a;
    this.#task = task;
    this.#factor = factor ?? new Storage(a.device, a.bytes);
    this.#info = info ?? new Storage(a.device, task.batch * 4);
    this.call = launch(task, plan, operandOf(a), operandOf(this.#factor), operandOf(this.#info));
  }

  requestInfo(into: Int32Array): Request {
    const [memory, offset] = operandOf(this.#info);
    return this.#a.device.queue.request((native, reported) =>
      native.download(reported, into, memory, offset),
    );
  }

  get batch(): number {
    return this.#task.batch;
  }

  results(): CholeskyExResult<Tensor> {
    const { device, shape, dtype } = this.#a;
    const { batch, batchShape } = this.#task;
    const factor = this.#factor;
    const info = this.#info;
    return {
      factor: factor instanceof Storage ? new Tensor(device, shape, dtype, factor) : factor,
      info:
        info instanceof Storage
          ? new Tensor(device, batchShape, 'int32', info)
          : (info as Tensor<'int32'>),
      jitter: new Tensor(device, batchShape, 'float64', new Storage(device, batch * 8, 'zeros')),
    };
  }

  abandon(): void {
    for (const result of [this.#factor, this.#info]) if (result instanceof Storage) result.release();
  }
}

function operandOf(place: Tensor | Storage): Operand {
  return place instanceof Storage ? [place.handle, 0] : [place.storage().handle, place.offset];
}

export function queueCholesky(a: Tensor, options: unknown): CholeskyExResult<Tensor> {
  const raw = checkOptions(options, METHOD_OPTIONS, 'tensor.choleskyEx');
  const work = new TensorCall(a, raw, splitOut(raw.out));
  try {
    a.device.queue.post(work.call);
  } catch (error) {
    work.abandon();
    throw error;
  }
  return work.results();
}

function* onTensor(
  a: Tensor,
  options: RawOptions,
  outs: Outs,
  mustSucceed: boolean,
): Steps<CholeskyExResult<Tensor>> {
  requireSameDevice(options.device, a.device, 'a');
  requireOrder(a.shape, checkOrder(options.n), 'a');
  const work = new TensorCall(a, options, outs);
  try {
    const info = mustSucceed ? (allocate('int32', work.batch) as Int32Array) : undefined;
    const launched = a.device.queue.request(work.call);
    const read = info && work.requestInfo(info);
    yield* launched.value();
    if (read) {
      yield* read.value();
      yield* requirePositiveDefinite(info);
    }
  } catch (error) {
    work.abandon();
    throw error;
  }
  return work.results();
}

/** Upload, factor in place and download, queued together so that calls never pile up on a device. */
function* stage(
  device: Device,
  task: Task,
  plan: CholeskyPlan,
  [a, factor, info]: readonly TypedData[],
): Steps<void> {
  const { queue } = device;
  const storages = [new Storage(device, a.byteLength), new Storage(device, info.byteLength)];
  const [matrices, verdicts] = storages.map(operandOf);
  const requests = [
    queue.request((native, reported) => native.upload(reported, a, ...matrices)),
    queue.request(launch(task, plan, matrices, matrices, verdicts)),
    queue.request((native, reported) => native.download(reported, factor, ...matrices)),
    queue.request((native, reported) => native.download(reported, info, ...verdicts)),
  ];
  for (const storage of storages) storage.release();
  // The last comes first: the arrays are borrowed until then, whichever step fails.
  while (!requests[3].settled) yield requests[3];
  for (const request of requests) yield* request.value();
}

function* onHost(
  input: unknown,
  options: RawOptions,
  outs: Outs,
): Steps<{ factor: HostArray; info: HostArray }> {
  const n = checkOrder(options.n);
  const source = toSource(input, 'a', {
    shape(length) {
      if (n !== undefined) return shapeOfMatrices(length, n, 'a');
      throw invalid('ERR_SHAPE', 'a', '{ data, shape }, or to come with option n', 'a bare typed array');
    },
  });
  const { shape, dtype, contiguous } = source;
  requireOrder(shape, n, 'a');
  const task = checkTask(shape, dtype, options);
  const factorOut = outs.factor === undefined ? undefined : checkHostOut(outs.factor, 'out', shape, dtype);
  const infoOut =
    outs.info === undefined ? undefined : checkHostOut(outs.info, 'out.info', task.batchShape, 'int32');
  if (factorOut && contiguous && hostOverlap(factorOut, contiguous) === 'partial') {
    throw partialOverlap('out', 'a');
  }
  for (const other of [contiguous, factorOut]) {
    if (infoOut && other && hostOverlap(infoOut, other) !== 'none') refuseSharedInfo();
  }

  const { device } = yield* place(options.device, dtype, 'a');
  const plan = planTask(task, device);
  const borrowed = borrow(source, dtype);
  const a = borrowed ?? (yield* gather(source, dtype));
  const length = task.batch * task.n * task.n;
  if (a.length !== length) {
    throw invalid('ERR_SHAPE', 'a', `of length ${length} until the call ends`, `length ${a.length}`);
  }
  const factor = lendable(factorOut) ?? (borrowed ? allocate(dtype, length) : a);
  const info = lendable(infoOut) ?? allocate('int32', task.batch);
  if (device.sharesHostMemory) {
    yield* device.queue.request(launch(task, plan, [a, 0], [factor, 0], [info, 0])).value();
  } else {
    yield* retryIfOutOfMemory(() => stage(device, task, plan, [a, factor, info]));
  }
  if (factorOut && factorOut !== factor) yield* copyInSlices(factorOut, factor, 'out');
  if (infoOut && infoOut !== info) yield* copyInSlices(infoOut, info, 'out.info');
  return {
    factor: hostArray(factorOut ?? factor, shape, dtype),
    info: hostArray(infoOut ?? info, task.batchShape, 'int32'),
  };
}

function lendable(out: TypedData | undefined): TypedData | undefined {
  return out && !isResizable(out) ? out : undefined;
}

function* factorOrFail(a: unknown, options?: unknown): Steps<unknown> {
  const raw = checkOptions(options, FUNCTION_OPTIONS, 'cholesky');
  if (isTensor(a)) {
    const { factor, info, jitter } = yield* onTensor(a, raw, { factor: raw.out }, true);
    info.dispose();
    jitter.dispose();
    return factor;
  }
  const { factor, info } = yield* onHost(a, raw, { factor: raw.out });
  yield* requirePositiveDefinite(info.data as Int32Array);
  return factor;
}

function* factorAndReport(a: unknown, options?: unknown): Steps<unknown> {
  const raw = checkOptions(options, FUNCTION_OPTIONS, 'choleskyEx');
  if (isTensor(a)) return yield* onTensor(a, raw, splitOut(raw.out), false);
  const { factor, info } = yield* onHost(a, raw, splitOut(raw.out));
  const jitter = hostArray(allocate('float64', info.data.length), info.shape, 'float64');
  return { factor, info, jitter };
}

type Input = HostInput | Tensor;
type Options<A> = CholeskyOptions<OutFor<A>>;
type ExOptions<A> = CholeskyOptions<ExOut<OutFor<A>>>;
type ExResult<A> = CholeskyExResult<CholeskyResult<A>>;

const [plain, plainSync] = twins(factorOrFail);
const [extended, extendedSync] = twins(factorAndReport);

/** The Cholesky factor of each matrix. Rejects with NotPositiveDefiniteError if any has none. */
export function cholesky<A extends Input>(a: A, options?: Options<A>): Promise<CholeskyResult<A>> {
  return plain(a, options) as Promise<CholeskyResult<A>>;
}

export function choleskySync<A extends Input>(a: A, options?: Options<A>): CholeskyResult<A> {
  return plainSync(a, options) as CholeskyResult<A>;
}

/** Reports a matrix that has no factor in `info` instead of rejecting, and fills it with NaN. */
export function choleskyEx<A extends Input>(a: A, options?: ExOptions<A>): Promise<ExResult<A>> {
  return extended(a, options) as Promise<ExResult<A>>;
}

export function choleskyExSync<A extends Input>(a: A, options?: ExOptions<A>): ExResult<A> {
  return extendedSync(a, options) as ExResult<A>;
}
