// An array on a device. Methods queue work and return at once; it takes effect in call order.
import { inspect } from 'node:util';
import { ArrayMethods } from './array-methods.js';
import { methodsOf } from './call/method.js';
import type { Fused } from './call/types.js';
import type { Device } from './device.js';
import { sizeOf, type ArrayOfDtype, type Dtype } from './dtype.js';
import { BatchlinError, invalid } from './errors.js';
import type { Nested } from './host/looking.js';
import { forbiddenOverlap, overlapOf, type Overlap } from './host/out.js';
import type { HostArray, HostInput } from './host/types.js';
import type { CholeskyExResult, CholeskyMethodOptions } from './ops/cholesky/functions.js';
import type { LogDetMethodOptions, UpdateExResult } from './ops/factors/functions.js';
import type { PivotedMethodOptions, PivotedResult } from './ops/factors/functions.js';
import type { UpdateMethodOptions } from './ops/factors/functions.js';
import * as OPS from './ops/index.js';
import type { FeedForwardMethodOptions } from './ops/layers/functions.js';
import type { MoeFeedForwardMethodOptions, MoeRouteMethodOptions } from './ops/layers/functions.js';
import type { Routing } from './ops/layers/functions.js';
import type { LinearMethodOptions } from './ops/linear/functions.js';
import type { GeneralSolveSettings, InvExOut, InvExResult } from './ops/lu/functions.js';
import type { InvSettings, LuMethodOptions, LuOut, LuResult } from './ops/lu/functions.js';
import type { LuSettings, LuSolveSettings, SlogdetOut, SlogdetResult } from './ops/lu/functions.js';
import type { SolveExOut, SolveExResult } from './ops/lu/functions.js';
import type { MatmulMethodOptions } from './ops/matmul/functions.js';
import { queueSegmentEquations, type Equations } from './ops/segments/methods.js';
import type { SegmentEquationsOptions } from './ops/segments/methods.js';
import { queueSegmentGram, queueSegmentSum, type SegmentType } from './ops/segments/methods.js';
import type { SegmentGramOptions, SegmentSumOptions } from './ops/segments/methods.js';
import type { InverseSettings, SolveMethodOptions, SpdExOut } from './ops/solve/functions.js';
import type { SpdExResult, SpdSettings, TriangularSettings } from './ops/solve/functions.js';
import type { QrMethodOptions, QrResult } from './ops/qr/functions.js';
import type { QrMode } from './plan/qr-types.js';
import type { EighOut, EighResult, EighSettings, LstsqOut } from './ops/spectra/functions.js';
import type { LstsqResult, LstsqSettings, PinvSettings, SvdOut } from './ops/spectra/functions.js';
import type { SpectralMethodOptions, SpectralSettings } from './ops/spectra/functions.js';
import type { SvdResult, SvdSettings } from './ops/spectra/functions.js';
import { checkSlice, queueSlice, type SliceOptions } from './ops/strided/rearrange.js';
import type { TopKMethodOptions, TopKResult } from './ops/top-k/functions.js';
import { refuseExtraArguments } from './options.js';
import { adopt, disown, type Scope } from './runtime/scope.js';
import { runAsync, runSync } from './runtime/steps.js';
import type { Storage } from './runtime/storage.js';
import { elementsOf, formatShape, inferShape, type Shape } from './shape.js';
import { checkTensorLike, IS_TENSOR } from './tensor-checks.js';
import { readItem, readNested, readTensor, writeTensor } from './tensor-transfers.js';
import type { Weights } from './weights.js';

const queue = methodsOf(OPS);

export class Tensor<D extends Dtype = Dtype> extends ArrayMethods<D> {
  static {
    Object.defineProperty(this.prototype, IS_TENSOR, { value: true });
    refuseExtraArguments(this.prototype, 'tensor', {
      awaited: ['read', 'item', 'toArray', 'write'],
      internal: ['storage', 'overlap'],
    });
  }

  readonly device: Device;
  readonly shape: Shape;
  readonly dtype: D;
  /** @internal Where the tensor starts in its storage, in bytes. */
  readonly offset: number;
  /** @internal */
  readonly bytes: number;
  /** @internal The scope that will dispose it. */
  owner: Scope | undefined;
  #storage: Storage | undefined;

  /** @internal Takes over one use of `storage`, and freezes `shape`. */
  constructor(device: Device, shape: Shape, dtype: D, storage: Storage, offset = 0) {
    super();
    this.device = device;
    this.shape = Object.freeze(shape);
    this.dtype = dtype;
    this.offset = offset;
    this.bytes = elementsOf(shape) * sizeOf(dtype);
    this.#storage = storage;
    adopt(this);
  }

  get disposed(): boolean {
    return this.#storage === undefined || this.#storage.revoked;
  }

  /** A fresh host copy. Rejects with the error of any queued work that the content depends on. */
  read(): Promise<HostArray<ArrayOfDtype[D]>> {
    return runAsync(readTensor(this));
  }

  /** Blocks until the work queued so far has run. */
  readSync(): HostArray<ArrayOfDtype[D]> {
    return runSync(readTensor(this));
  }

  /** The value of a tensor that has one element. */
  item(): Promise<number> {
    return runAsync(readItem(this));
  }

  /** The values as nested arrays, or those of a scalar as its number. */
  toArray<T extends Nested = Nested>(): Promise<T> {
    return runAsync(readNested(this)) as Promise<T>;
  }

  /** Replaces the content. `host` is borrowed until the promise settles. */
  write(host: HostInput): Promise<void> {
    return runAsync(writeTensor(this, host));
  }

  /** Queues a copy from a tensor of the same device, shape and type. */
  copyFrom(source: Tensor): this {
    const from = checkTensorLike(source, 'source', this.device, this.shape, this.dtype);
    const overlap = this.overlap(from);
    if (overlap === 'partial') throw forbiddenOverlap('source', 'the tensor', true);
    if (overlap === 'exact') return this;
    const target = this.storage().handle;
    const origin = from.storage().handle;
    this.device.queue.post((native, reported) =>
      native.copy(reported, this.bytes, target, this.offset, origin, from.offset),
    );
    return this;
  }

  /** A view with another shape, in which one size may be -1. */
  reshape(shape: Shape): Tensor<D> {
    return this.#view(inferShape(shape, this.shape), 0);
  }

  /** [start, end) on an axis: a view on the first, and otherwise a copy. Negatives count from the end. */
  slice(start?: number, end?: number, options?: SliceOptions): Tensor<D> {
    const [axis, from, to] = checkSlice(this, start, end, options);
    if (axis > 0) return queueSlice(this, axis, from, to);
    const [, ...rest] = this.shape;
    return this.#view([to - from, ...rest], from * elementsOf(rest) * sizeOf(this.dtype));
  }

  /** Queues the Cholesky factorisation of each matrix on the last two axes. */
  choleskyEx(options?: CholeskyMethodOptions): CholeskyExResult<Tensor<D>> {
    return queue.CHOLESKY(this, options);
  }

  /** Queues X of A X = B, where this is the Cholesky factor of A. */
  choleskySolve<E extends Dtype = Dtype>(
    b: Tensor<E>,
    options?: SolveMethodOptions,
  ): Tensor<D | E> {
    return queue.CHOLESKY_SOLVE(this, b, options);
  }

  /** Queues X of T X = B, where T is one triangle of this. */
  solveTriangular<E extends Dtype = Dtype>(
    b: Tensor<E>,
    options?: SolveMethodOptions<TriangularSettings>,
  ): Tensor<D | E> {
    return queue.SOLVE_TRIANGULAR(this, b, options);
  }

  /** Queues A⁻¹, where this is the Cholesky factor of A. */
  choleskyInverse(options?: SolveMethodOptions<InverseSettings>): Tensor<D> {
    return queue.CHOLESKY_INVERSE(this, options);
  }

  /** Queues X of A X = B, where this is A. A matrix that has no factor is reported in `info`. */
  solveSpdEx<E extends Dtype = Dtype>(
    b: Tensor<E>,
    options?: SolveMethodOptions<SpdSettings, SpdExOut>,
  ): SpdExResult<Tensor<D | E>> {
    return queue.SOLVE_SPD(this, b, options);
  }

  /** Queues P A = L U, by partial pivoting. */
  lu(options?: LuMethodOptions<LuSettings, LuOut>): LuResult<Tensor<D>> {
    return queue.LU(this, options);
  }

  /** Queues X of A X = B, where this and `permutation` are what lu() gave for A. */
  luSolve<E extends Dtype = D>(
    permutation: Tensor,
    b: Tensor<E>,
    options?: LuMethodOptions<LuSolveSettings>,
  ): Tensor<D | E> {
    return queue.LU_SOLVE(this, permutation, b, options);
  }

  /** Queues X of A X = B, for any square A. A failure is reported in `info`. */
  solveEx<E extends Dtype = D>(
    b: Tensor<E>,
    options?: LuMethodOptions<GeneralSolveSettings, SolveExOut>,
  ): SolveExResult<Tensor<D | E>> {
    return queue.SOLVE(this, b, options);
  }

  /** Queues A⁻¹. A failure is reported in `info`. */
  invEx(options?: LuMethodOptions<InvSettings, InvExOut>): InvExResult<Tensor<D>> {
    return queue.INV(this, options);
  }

  det(options?: LuMethodOptions): Tensor<'float64'> {
    return queue.DET(this, options);
  }

  slogdet(options?: LuMethodOptions<LuSettings, SlogdetOut>): SlogdetResult {
    return queue.SLOGDET(this, options);
  }

  /** Queues an estimate of 1 / (‖A‖₁ ‖A⁻¹‖₁). */
  rcond(options?: LuMethodOptions): Tensor<'float64'> {
    return queue.RCOND(this, options);
  }

  /** Queues ln det A, where this is the Cholesky factor of A. */
  choleskyLogDet(options?: LogDetMethodOptions): Tensor<'float64'> {
    return queue.LOG_DET(this, options);
  }

  /** Queues the factor of A ± X Xᵀ, where this is that of A. A failure is reported in `info`. */
  choleskyUpdateEx<E extends Dtype = Dtype>(
    x: Tensor<E>,
    options?: UpdateMethodOptions,
  ): UpdateExResult<Tensor<D | E>> {
    return queue.UPDATE(this, x, options);
  }

  /** Queues A = Q R for each matrix. */
  qr<Mode extends QrMode = 'reduced'>(
    options?: QrMethodOptions<Mode>,
  ): QrResult<Tensor<D>, Tensor<D>, Mode> {
    return queue.QR(this, options);
  }

  /** Queues the eigenvalues and eigenvectors of each symmetric matrix. */
  eigh(options?: SpectralMethodOptions<EighSettings, EighOut>): EighResult<Tensor<D>> {
    return queue.EIGH(this, options);
  }

  /** Queues the eigenvalues of each symmetric matrix, rising. */
  eigvalsh(options?: SpectralMethodOptions<EighSettings>): Tensor<D> {
    return queue.EIGVALSH(this, options);
  }

  /** Queues the singular value decomposition of each matrix. */
  svd(options?: SpectralMethodOptions<SvdSettings, SvdOut>): SvdResult<Tensor<D>> {
    return queue.SVD(this, options);
  }

  /** Queues the singular values of each matrix, falling. */
  svdvals(options?: SpectralMethodOptions<SpectralSettings>): Tensor<D> {
    return queue.SVDVALS(this, options);
  }

  /** Queues the X of least norm that minimises ‖A X − B‖² + ridge ‖X‖², where this is A. */
  lstsq<E extends Dtype = Dtype>(
    b: Tensor<E>,
    options?: SpectralMethodOptions<LstsqSettings, LstsqOut>,
  ): LstsqResult<Tensor<D | E>> {
    return queue.LSTSQ(this, b, options);
  }

  /** Queues the pseudo-inverse of each matrix. */
  pinv(options?: SpectralMethodOptions<PinvSettings>): Tensor<D> {
    return queue.PINV(this, options);
  }

  /** Queues F with A ≈ F Fᵀ, where this is a positive semidefinite A. */
  choleskyPivoted(options?: PivotedMethodOptions): PivotedResult<Tensor<D>> {
    return queue.PIVOTED(this, options);
  }

  /** [groups, ...]: the sum of each group of rows. Group g is rows offsets[g] to offsets[g + 1]. */
  segmentSum<W extends Dtype = never>(
    offsets: Tensor,
    options?: SegmentSumOptions<W>,
  ): Tensor<SegmentType<D | W>> {
    return queueSegmentSum(this, offsets, options) as Tensor<SegmentType<D | W>>;
  }

  /** [groups, d, e]: Σ wᵢ xᵢ yᵢᵀ over each group of rows, y being `other` or this. */
  segmentGram<W extends Dtype = never, E extends Dtype = never>(
    offsets: Tensor,
    options?: SegmentGramOptions<W, E>,
  ): Tensor<SegmentType<D | W | E>> {
    return queueSegmentGram(this, offsets, options);
  }

  /** XᵀX and Xᵀy of each group of rows, in one pass over them. */
  segmentEquations<E extends Dtype, W extends Dtype = never>(
    offsets: Tensor,
    y: Tensor<E>,
    options?: SegmentEquationsOptions<W>,
  ): Equations<Tensor<SegmentType<D | W | E>>> {
    return queueSegmentEquations(this, offsets, y, options);
  }

  /** Queues alpha · op(act(gate) ⊙ this) op(b) + beta · residual. */
  matmul<E extends Dtype = Dtype, G extends Dtype = never, R extends Dtype = never>(
    b: Tensor<E>,
    options?: Fused<MatmulMethodOptions, Tensor<G>, Tensor<R>>,
  ): Tensor<D | E | G | R> {
    return queue.MATMUL(this, b, options);
  }

  /** Queues the product of the last axis with the transposed weights. */
  linear<E extends Dtype = Dtype, G extends Dtype = never, R extends Dtype = never>(
    weights: Tensor<E>,
    options?: Fused<LinearMethodOptions, Tensor<G>, Tensor<R>>,
  ): Tensor<D | E | G | R>;
  linear(weights: Weights | Tensor, options?: LinearMethodOptions): Tensor;
  linear(weights: Weights | Tensor, options?: LinearMethodOptions): Tensor {
    return queue.LINEAR(this, weights, options);
  }

  /** Queues down(act(gate this) ⊙ up this) + residual. */
  feedForward(options: FeedForwardMethodOptions): Tensor {
    return queue.FEED_FORWARD(this, options);
  }

  /** Queues the choice of each token's experts. */
  moeRoute(router: Weights | Tensor, options: MoeRouteMethodOptions): Routing {
    return queue.MOE_ROUTE(this, router, options);
  }

  /** Queues the weighted sum of each token's chosen experts. */
  moeFeedForward(routing: Routing<Tensor, Tensor>, options: MoeFeedForwardMethodOptions): Tensor {
    return queue.MOE_FEED_FORWARD(this, routing, options);
  }

  /** The k greatest along the last axis, falling. Ties go to the lower index; NaN is greatest. */
  topK(k: number, options?: TopKMethodOptions): TopKResult<Tensor<D>, Tensor<'int32'>> {
    return queue.TOP_K(this, k, options);
  }

  /** Frees the memory once queued work and other views are done with it. Safe to repeat. */
  dispose(): void {
    disown(this);
    this.#storage?.release();
    this.#storage = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  toJSON(): { shape: Shape; dtype: D; device: string } {
    return { shape: this.shape, dtype: this.dtype, device: this.device.id };
  }

  /** @internal Arithmetic and comparisons would otherwise give NaN, text or false in silence. */
  [Symbol.toPrimitive](hint: string): string {
    const text = `Tensor(${this.#summary()})`;
    if (hint === 'string') return text;
    const received = `${text}, whose content is on its device; \`await tensor.item()\` gives it`;
    throw invalid('ERR_DTYPE', 'an operand of a JavaScript operator', 'a number', received);
  }

  /** @internal It shows no values, as that would wait for the device. */
  [inspect.custom](): string {
    const call = this.shape.length === 0 ? 'item() gives its value' : 'toArray() gives its values';
    return `Tensor(${this.#summary()}${this.disposed ? '' : `; await .${call}`})`;
  }

  /** @internal */
  storage(name = 'the tensor'): Storage {
    if (this.#storage && !this.#storage.revoked) return this.#storage;
    throw new BatchlinError(
      'ERR_DISPOSED',
      `Expected ${name} to be live, but it was disposed, by dispose(), by the release() of its ` +
        'lease, or at the end of the scope that made it. To keep a tensor, return it from the ' +
        'scope or pass it to device.keep().',
    );
  }

  /** @internal */
  overlap(other: Tensor): Overlap {
    if (this.storage() !== other.storage()) return 'none';
    return overlapOf(this.offset, this.bytes, other.offset, other.bytes);
  }

  #summary(): string {
    const place = this.disposed ? 'disposed' : `on ${this.device.id}`;
    return `${this.dtype} ${formatShape(this.shape)} ${place}`;
  }

  #view(shape: Shape, skipped: number): Tensor<D> {
    return new Tensor(
      this.device,
      shape,
      this.dtype,
      this.storage().retain(),
      this.offset + skipped,
    );
  }
}
