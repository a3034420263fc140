// An open device: makes tensors, and controls and measures their queue.
import { inspect } from 'node:util';
import { checkDtype, sizeOf, type Dtype, type TypedData } from './dtype.js';
import { invalid } from './errors.js';
import { Graph } from './graph.js';
import { borrow, denseCopyOf } from './host/copying.js';
import { checkOrder, requireOrder, shapeOfMatrices, toSource } from './host/source.js';
import type { DataOf, HostInput, IntegerInput } from './host/types.js';
import { queueArange, queueEye, queueFull, queueRandom } from './ops/strided/creators.js';
import type { ArangeOptions, CreatorOptions, RandnOptions } from './ops/strided/creators.js';
import { queueConcat, queueStack } from './ops/strided/joining.js';
import type { AxisOptions } from './ops/strided/picking.js';
import { uploadWeights } from './ops/linear/weights-upload.js';
import { checkFunction, checkOptions, refuseExtraArguments } from './options.js';
import type { DeviceFacts } from './plan/types.js';
import type { QuantizedArray } from './quantised/formats.js';
import { Admission } from './runtime/admission.js';
import type { MemoryUse } from './runtime/addon.js';
import { refuseHostCall } from './runtime/capture.js';
import { withinTimeout } from './runtime/tasks.js';
import { retryIfOutOfMemory, type Queue } from './runtime/queue.js';
import { disown, forEachTensor, runScope } from './runtime/scope.js';
import { runAsync, type Steps } from './runtime/steps.js';
import { Stopwatch, type Laps } from './runtime/stopwatch.js';
import { postZero, requireRoom, Storage } from './runtime/storage.js';
import { checkShape, elementsOf, type Shape } from './shape.js';
import { Tensor } from './tensor.js';
import { isTensor } from './tensor-checks.js';
import type { Weights, WeightsOptions } from './weights.js';

export interface UploadOptions<D extends Dtype = Dtype> {
  /** Converts to this type; by default the input keeps its own. */
  dtype?: D;
  /** Reads a bare typed array as n × n matrices instead of one vector. */
  n?: number;
}

type DtypeOfData<Data> = Data extends Float32Array
  ? 'float32'
  : Data extends Int32Array
    ? 'int32'
    : Data extends Uint16Array
      ? 'float16'
      : 'float64';

/** The type that a host input has unless it is converted. */
export type DtypeOf<Input> = DtypeOfData<DataOf<Input>>;

/** Comes from openDevice, which gives the same object for the same id. */
export class Device {
  static {
    refuseExtraArguments(this.prototype, 'device', {
      awaited: ['upload', 'uploadWeights', 'synchronize', 'time'],
      internal: ['empty', 'tensorOver', 'refresh'],
    });
  }

  /** 'cpu', 'cuda:0', 'cuda:1', ... */
  readonly id: string;
  readonly kind: 'cpu' | 'cuda';
  readonly name: string;
  readonly facts: DeviceFacts;
  /** @internal */
  readonly queue: Queue;
  /** @internal `queue`, then those opened for shards of a list that names the device again. */
  readonly queues: Queue[];
  /** @internal */
  readonly admission = new Admission();
  /** @internal Whether operations can run straight on the caller's memory. */
  readonly sharesHostMemory: boolean;
  readonly #stopwatch: Stopwatch;

  /** @internal */
  constructor(facts: DeviceFacts, queue: Queue) {
    this.id = facts.id;
    this.kind = facts.kind;
    this.name = facts.name;
    this.facts = facts;
    this.queue = queue;
    this.queues = [queue];
    this.sharesHostMemory = queue.native.sharesHostMemory();
    this.#stopwatch = new Stopwatch(queue);
  }

  /** @internal After the threads switch has changed. */
  refresh(facts: DeviceFacts): void {
    Object.assign(this, { facts });
  }

  /** Whether a fatal error has ended the device. Its calls then reject with ERR_DEVICE_LOST. */
  get lost(): boolean {
    return this.loss !== undefined;
  }

  /** @internal The message of the fatal error. */
  get loss(): string | undefined {
    let loss: string | undefined;
    for (const queue of this.queues) loss ??= queue.native.loss();
    return loss;
  }

  /** Integers of any width are converted. Those of 64 bits must fit the type exactly. */
  upload<D extends Dtype>(
    host: IntegerInput,
    options: UploadOptions<D> & { dtype: D },
  ): Promise<Tensor<D>>;
  /** Copies host data into a new tensor. `host` is borrowed until the promise settles. */
  upload<Input extends HostInput, D extends Dtype = DtypeOf<Input>>(
    host: Input,
    options?: UploadOptions<D>,
  ): Promise<Tensor<D>>;
  upload(host: unknown, options?: UploadOptions): Promise<Tensor> {
    refuseHostCall('upload()', this.queue);
    return runAsync(this.#upload(host, options));
  }

  /** Readies [N, K] or [experts, N, K] for products. `host` is borrowed until the promise settles. */
  uploadWeights(host: QuantizedArray | HostInput, options?: WeightsOptions): Promise<Weights> {
    refuseHostCall('uploadWeights()', this.queue);
    return uploadWeights(this, host, options);
  }

  zeros<D extends Dtype = 'float32'>(shape: Shape, options?: { dtype?: D }): Tensor<D> {
    const { dtype: requested = 'float32' } = checkOptions(options, ['dtype'], 'zeros');
    const dtype = checkDtype(requested, 'dtype') as D;
    const tensor = this.empty(checkShape(shape, 'shape'), dtype);
    postZero(this.queue, tensor.storage().handle, tensor.bytes);
    return tensor;
  }

  ones<D extends Dtype = 'float32'>(shape: Shape, options?: CreatorOptions<D>): Tensor<D> {
    return queueFull('ones', this, shape, 1, options);
  }

  full<D extends Dtype = 'float32'>(
    shape: Shape,
    value: number,
    options?: CreatorOptions<D>,
  ): Tensor<D> {
    return queueFull('full', this, shape, value, options);
  }

  /** 0, step and so on, short of `end`. */
  arange<D extends Dtype = 'float32'>(end: number, options?: ArangeOptions<D>): Tensor<D>;
  /** start, start + step and so on, short of `end`. */
  arange<D extends Dtype = 'float32'>(
    start: number,
    end: number,
    options?: ArangeOptions<D>,
  ): Tensor<D>;
  arange(first: number, second?: unknown, options?: unknown): Tensor {
    return typeof second === 'object' && options === undefined
      ? queueArange(this, first, undefined, second)
      : queueArange(this, first, second, options);
  }

  /** The n × n identity. */
  eye<D extends Dtype = 'float32'>(n: number, options?: CreatorOptions<D>): Tensor<D> {
    return queueEye(this, n, options);
  }

  /** Standard normal numbers. Each depends on the seed and its flat index alone. */
  randn<D extends Dtype = 'float32'>(shape: Shape, options?: RandnOptions<D>): Tensor<D> {
    return queueRandom('randn', this, shape, options);
  }

  /** Uniform numbers in [0, 1). Each depends on the seed and its flat index alone. */
  rand<D extends Dtype = 'float32'>(shape: Shape, options?: RandnOptions<D>): Tensor<D> {
    return queueRandom('rand', this, shape, options);
  }

  /** The tensors one after another along an axis that they have. */
  concat<D extends Dtype>(tensors: readonly Tensor<D>[], options?: AxisOptions): Tensor<D> {
    return queueConcat(this, tensors, options);
  }

  /** Tensors of one shape, along a new axis. */
  stack<D extends Dtype>(tensors: readonly Tensor<D>[], options?: AxisOptions): Tensor<D> {
    return queueStack(this, tensors, options);
  }

  /**
   * Runs a synchronous `fn`, then disposes the tensors that it made, except those that it returns
   * (also inside arrays and plain objects) or passes to keep().
   */
  scope<T>(fn: () => T): T {
    return runScope(fn);
  }

  /** Exempts a tensor, or those inside an array or plain object, from every scope. */
  keep<T>(tensors: T): T {
    forEachTensor(tensors, disown);
    return tensors;
  }

  /** Records the work that a synchronous `fn` queues, and runs none of it. `fn` runs as a scope. */
  capture<T>(fn: () => T): Graph<T> {
    return new Graph(this, fn);
  }

  /** Resolves when the work queued so far has run. Its errors stay with its results. */
  synchronize(): Promise<void> {
    refuseHostCall('synchronize()', this.queue);
    return runAsync(this.#synchronize());
  }

  /**
   * The milliseconds that the device takes over the work that `fn` queues. The work of a synchronous
   * `fn` starts once it has returned, so the time to submit it is not counted.
   */
  time(fn: () => unknown): Promise<number> {
    refuseHostCall('time()', this.queue);
    return this.#time(fn);
  }

  /** As of the work that has run; await synchronize() to count all that is queued. */
  memory(): MemoryUse {
    return this.queue.native.memory();
  }

  toJSON(): { id: string; kind: 'cpu' | 'cuda'; name: string } {
    return { id: this.id, kind: this.kind, name: this.name };
  }

  /** @internal */
  [inspect.custom](): string {
    return `Device(${this.id}: ${this.name})`;
  }

  /** @internal A tensor of undefined content. */
  empty<D extends Dtype>(shape: Shape, dtype: D): Tensor<D> {
    return new Tensor(this, shape, dtype, new Storage(this, elementsOf(shape) * sizeOf(dtype)));
  }

  /** @internal Takes over one use of `storage`. */
  tensorOver(storage: Storage, shape: Shape, dtype: Dtype): Tensor {
    return new Tensor(this, shape, dtype, storage);
  }

  async #time(fn: () => unknown): Promise<number> {
    checkFunction(fn, 'fn');
    const laps: Laps = [];
    try {
      const result = this.queue.holding(() => {
        this.#stopwatch.start(laps);
        const returned = fn();
        if (!(returned instanceof Promise)) this.#stopwatch.stop(laps);
        return returned;
      });
      if (result instanceof Promise) await result;
    } finally {
      this.#stopwatch.stop(laps);
    }
    return runAsync(this.#stopwatch.milliseconds(laps));
  }

  *#synchronize(): Steps<void> {
    const request = this.queue.request((native, reported) => native.synchronize(reported));
    yield* withinTimeout(request.sparesCore());
  }

  *#upload(host: unknown, options: unknown): Steps<Tensor> {
    const raw = checkOptions(options, ['dtype', 'n'], 'upload');
    const requested = raw.dtype === undefined ? undefined : checkDtype(raw.dtype, 'dtype');
    const n = checkOrder(raw.n);
    if (isTensor(host))
      throw invalid('ERR_DTYPE', 'host', 'host data', 'a tensor; read() it first');
    const shape = (length: number): Shape =>
      n === undefined ? [length] : shapeOfMatrices(length, n, 'host');
    const source = toSource(host, 'host', { shape, dtype: requested }, requested);
    requireOrder(source.shape, n, 'host');
    const dtype = requested ?? source.dtype;
    const bytes = elementsOf(source.shape) * sizeOf(dtype);
    requireRoom(this, bytes);
    const borrowed = borrow(source, dtype);
    const leave = borrowed ? undefined : yield* this.admission.enter(bytes);
    try {
      const data = borrowed ?? (yield* denseCopyOf(source, dtype));
      const storage = yield* retryIfOutOfMemory(() => this.#store(data));
      return new Tensor(this, source.shape, dtype, storage);
    } finally {
      leave?.();
    }
  }

  *#store(data: TypedData): Steps<Storage> {
    const storage = new Storage(this, data.byteLength);
    const { handle } = storage;
    try {
      yield* this.queue
        .request((native, reported) => native.upload(reported, data, handle, 0))
        .value();
      return storage;
    } catch (error) {
      storage.release();
      throw error;
    }
  }
}
