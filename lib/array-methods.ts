// The methods that a tensor has as an array, which docs/tensors.md describes. Tensor adds its
// memory, and the operations of linear algebra.
import type { Dtype } from './dtype.js';
import { queueAstype, queueBinary, queueComparison } from './ops/strided/elementwise.js';
import { queueIsFinite, queueUnary, queueWhere } from './ops/strided/elementwise.js';
import { queueLines } from './ops/strided/lines.js';
import type { OutOption } from './ops/strided/method-rules.js';
import { queueTake, queueTakeAlong, queueTriangle } from './ops/strided/picking.js';
import type { AxisOptions } from './ops/strided/picking.js';
import { queueAddDiagonal, queueDiagonal, queuePermute } from './ops/strided/rearrange.js';
import { queueTranspose, queueWindows, type WindowsOptions } from './ops/strided/rearrange.js';
import { queueReduce, queueRmsNorm, queueSquaredDistances } from './ops/strided/reductions.js';
import { queueTrace, type Averaged, type Axes } from './ops/strided/reductions.js';
import type { ReduceOptions, RmsNormOptions } from './ops/strided/reductions.js';
import { refuseExtraArguments } from './options.js';
import type { Tensor } from './tensor.js';

export abstract class ArrayMethods<D extends Dtype> {
  static {
    refuseExtraArguments(this.prototype, 'tensor', { awaited: [], internal: [] });
  }

  /** Tensor is the only subclass. */
  get #self(): Tensor<D> {
    return this as unknown as Tensor<D>;
  }

  add<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('add', this.#self, other, options);
  }

  sub<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('sub', this.#self, other, options);
  }

  mul<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('mul', this.#self, other, options);
  }

  div<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('div', this.#self, other, options);
  }

  maximum<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('maximum', this.#self, other, options);
  }

  minimum<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('minimum', this.#self, other, options);
  }

  pow<E extends Dtype = D>(other: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueBinary('pow', this.#self, other, options);
  }

  abs(options?: OutOption): Tensor<D> {
    return queueUnary('abs', this.#self, options);
  }

  neg(options?: OutOption): Tensor<D> {
    return queueUnary('neg', this.#self, options);
  }

  exp(options?: OutOption): Tensor<D> {
    return queueUnary('exp', this.#self, options);
  }

  log(options?: OutOption): Tensor<D> {
    return queueUnary('log', this.#self, options);
  }

  sqrt(options?: OutOption): Tensor<D> {
    return queueUnary('sqrt', this.#self, options);
  }

  sin(options?: OutOption): Tensor<D> {
    return queueUnary('sin', this.#self, options);
  }

  cos(options?: OutOption): Tensor<D> {
    return queueUnary('cos', this.#self, options);
  }

  /** ln(1 + x), accurate near 0. */
  log1p(options?: OutOption): Tensor<D> {
    return queueUnary('log1p', this.#self, options);
  }

  /** exp(x) - 1, accurate near 0. */
  expm1(options?: OutOption): Tensor<D> {
    return queueUnary('expm1', this.#self, options);
  }

  tanh(options?: OutOption): Tensor<D> {
    return queueUnary('tanh', this.#self, options);
  }

  /** 1 / (1 + exp(-x)). */
  sigmoid(options?: OutOption): Tensor<D> {
    return queueUnary('sigmoid', this.#self, options);
  }

  /** x · sigmoid(x). */
  silu(options?: OutOption): Tensor<D> {
    return queueUnary('silu', this.#self, options);
  }

  /** In its tanh form, as the activation of a gate is. */
  gelu(options?: OutOption): Tensor<D> {
    return queueUnary('gelu', this.#self, options);
  }

  /** 1 where this > other, and 0 elsewhere. */
  gt(other: Tensor | number, options?: OutOption): Tensor<'int32'> {
    return queueComparison('gt', this.#self, other, options);
  }

  /** 1 where this ≥ other, and 0 elsewhere. */
  ge(other: Tensor | number, options?: OutOption): Tensor<'int32'> {
    return queueComparison('ge', this.#self, other, options);
  }

  /** 1 where this < other, and 0 elsewhere. */
  lt(other: Tensor | number, options?: OutOption): Tensor<'int32'> {
    return queueComparison('lt', this.#self, other, options);
  }

  /** 1 where this ≤ other, and 0 elsewhere. */
  le(other: Tensor | number, options?: OutOption): Tensor<'int32'> {
    return queueComparison('le', this.#self, other, options);
  }

  /** 1 where this = other, and 0 elsewhere. */
  eq(other: Tensor | number, options?: OutOption): Tensor<'int32'> {
    return queueComparison('eq', this.#self, other, options);
  }

  /** 1 where this ≠ other, and 0 elsewhere. */
  ne(other: Tensor | number, options?: OutOption): Tensor<'int32'> {
    return queueComparison('ne', this.#self, other, options);
  }

  /** 0 for NaN and the infinities, and otherwise 1. */
  isFinite(options?: OutOption): Tensor<'int32'> {
    return queueIsFinite(this.#self, options);
  }

  /** `a` where this is not zero, and `b` elsewhere. */
  where(a: Tensor | number, b: Tensor | number, options?: OutOption): Tensor {
    return queueWhere(this.#self, a, b, options);
  }

  /** A copy of another type. To int32 it rounds towards zero and saturates, and NaN gives 0. */
  astype<E extends Dtype>(dtype: E, options?: OutOption): Tensor<E> {
    return queueAstype(this.#self, dtype, options);
  }

  sum(axis?: Axes, options?: ReduceOptions): Tensor<D> {
    return queueReduce('sum', this.#self, axis, options);
  }

  mean(axis?: Axes, options?: ReduceOptions): Tensor<Averaged<D>> {
    return queueReduce('mean', this.#self, axis, options);
  }

  max(axis?: Axes, options?: ReduceOptions): Tensor<D> {
    return queueReduce('max', this.#self, axis, options);
  }

  min(axis?: Axes, options?: ReduceOptions): Tensor<D> {
    return queueReduce('min', this.#self, axis, options);
  }

  argmax(axis?: number, options?: ReduceOptions): Tensor<'int32'> {
    return queueReduce('argmax', this.#self, axis, options);
  }

  argmin(axis?: number, options?: ReduceOptions): Tensor<'int32'> {
    return queueReduce('argmin', this.#self, axis, options);
  }

  /** The root of the sum of the squares. */
  norm(axis?: Axes, options?: ReduceOptions): Tensor<Averaged<D>> {
    return queueReduce('norm', this.#self, axis, options);
  }

  logSumExp(axis?: Axes, options?: ReduceOptions): Tensor<D> {
    return queueReduce('logSumExp', this.#self, axis, options);
  }

  /** Running sums. Without an axis they are of all elements, as a vector. */
  cumsum(axis?: number, options?: OutOption): Tensor<D> {
    return queueLines('cumsum', this.#self, axis, options);
  }

  /** exp(x) over its sum along the axis. Without an axis the sum is of all elements. */
  softmax(axis?: number, options?: OutOption): Tensor<D> {
    return queueLines('softmax', this.#self, axis, options);
  }

  /** The slices at int32 `indices`, whose axes replace the given one. A bad index fails read(). */
  take(indices: Tensor, options?: AxisOptions): Tensor<D> {
    return queueTake(this.#self, indices, options);
  }

  /** From each line along the axis, the elements at its own `indices`, such as those of topK. */
  takeAlong(indices: Tensor, options?: AxisOptions): Tensor<D> {
    return queueTakeAlong(this.#self, indices, options);
  }

  /** A copy with zeros above diagonal `k`, which is 0 for the main one and positive above it. */
  tril(k?: number, options?: OutOption): Tensor<D> {
    return queueTriangle('tril', this.#self, k, options);
  }

  /** A copy with zeros below diagonal `k`. */
  triu(k?: number, options?: OutOption): Tensor<D> {
    return queueTriangle('triu', this.#self, k, options);
  }

  /** A copy whose axis i is axes[i] of this. */
  permute(axes: readonly number[], options?: OutOption): Tensor<D> {
    return queuePermute(this.#self, axes, options);
  }

  /** A copy of each run of `size` along an axis. The window is a new last axis. */
  windows(size: number, options?: WindowsOptions): Tensor<D> {
    return queueWindows(this.#self, size, options);
  }

  /** A copy with the last two axes swapped. */
  transpose(options?: OutOption): Tensor<D> {
    return queueTranspose(this.#self, options);
  }

  /** A copy of the diagonal of each matrix on the last two axes. */
  diagonal(options?: OutOption): Tensor<D> {
    return queueDiagonal(this.#self, options);
  }

  /** The sum of each diagonal(). */
  trace(options?: OutOption): Tensor<D> {
    return queueTrace(this.#self, options);
  }

  /** `amount` broadcasts with diagonal(): [n] is one for each row, [batch, 1] for each matrix. */
  addDiagonal<E extends Dtype = D>(amount: Tensor<E> | number, options?: OutOption): Tensor<D | E> {
    return queueAddDiagonal(this.#self, amount, options);
  }

  /** [..., n, m], between the rows of this [..., n, d] and those of `y` [..., m, d]. */
  squaredDistances<E extends Dtype = D>(y?: Tensor<E>, options?: OutOption): Tensor<D | E> {
    return queueSquaredDistances(this.#self, y === undefined ? this.#self : y, options);
  }

  /** this / sqrt(mean(this²) + eps) · scale, the mean being along the last axis. */
  rmsNorm(options?: RmsNormOptions): Tensor {
    return queueRmsNorm(this.#self, options);
  }
}
