// The methods that move elements: the generic map, with other strides.
import type { Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkOptions } from '../../options.js';
import { addsAsMatrix } from '../../plan/add-diagonal.js';
import { broadcastStrides, checkAxis, checkBound, elementsOf } from '../../shape.js';
import { formatShape, isCount, requireBroadcast, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { isTensor } from '../../tensor-checks.js';
import { checkAxisList, checkOneAxis } from './axes.js';
import { postMap, spread } from './launch.js';
import { broadcastWith, checkOperand, commonType, OUT_ONLY, produce } from './method-rules.js';
import { requireRank, SELF, type OutOption } from './method-rules.js';

interface View {
  readonly shape: Shape;
  readonly strides: readonly number[];
}

/** Sees each matrix of `x` as having these sizes and strides. */
function viewOf(x: Tensor, matrix: (rows: number, columns: number) => View): View {
  x.storage();
  requireRank(x, SELF, 2);
  const [rows, columns] = x.shape.slice(-2);
  const { shape, strides } = matrix(rows, columns);
  return {
    shape: [...x.shape.slice(0, -2), ...shape],
    strides: [...broadcastStrides(x.shape, x.shape.length).slice(0, -2), ...strides],
  };
}

export function diagonalOf(x: Tensor): View {
  return viewOf(x, (rows, columns) => ({
    shape: [Math.min(rows, columns)],
    strides: [columns + 1],
  }));
}

function copyView<D extends Dtype>(
  x: Tensor<D>,
  { shape, strides }: View,
  out: unknown,
): Tensor<D> {
  return produce(x.device, { shape, dtype: x.dtype, out, apart: { [SELF]: x } }, (to) =>
    postMap('copy', [{ value: x, strides }], to),
  );
}

export interface SliceOptions {
  /** 0 by default. A negative one counts from the last. */
  axis?: number;
}

export function checkSlice(
  x: Tensor,
  start: unknown = 0,
  end: unknown,
  options: unknown,
): [axis: number, from: number, to: number] {
  const { axis: given = 0 } = checkOptions(options, ['axis'], 'tensor.slice');
  requireRank(x, SELF, 1);
  const [axis] = checkAxis(given, x.shape);
  const length = x.shape[axis];
  const [from, to] = [checkBound(start, 'start', length), checkBound(end ?? length, 'end', length)];
  if (to < from) throw invalid('ERR_SHAPE', 'end', `at or after start (${from})`, String(to));
  return [axis, from, to];
}

/** A copy of [from, to) on an axis of `x`. */
export function queueSlice<D extends Dtype>(
  x: Tensor<D>,
  axis: number,
  from: number,
  to: number,
): Tensor<D> {
  x.storage();
  const shape = x.shape.map((size, at) => (at === axis ? to - from : size));
  const strides = broadcastStrides(x.shape, shape.length);
  return x.device.scope(() => {
    const rest = x.reshape([elementsOf(x.shape)]).slice(x.bytes > 0 ? from * strides[axis] : 0);
    return copyView(rest, { shape, strides }, undefined);
  });
}

export function queueTranspose<D extends Dtype>(x: Tensor<D>, options: unknown): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, 'tensor.transpose');
  const view = viewOf(x, (rows, columns) => ({ shape: [columns, rows], strides: [1, columns] }));
  return copyView(x, view, out);
}

export function queuePermute<D extends Dtype>(
  x: Tensor<D>,
  given: unknown,
  options?: unknown,
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, 'tensor.permute');
  x.storage();
  const axes = checkAxisList(given, 'axes', x.shape, true);
  const own = broadcastStrides(x.shape, axes.length);
  const [shape, strides] = [axes.map((axis) => x.shape[axis]), axes.map((axis) => own[axis])];
  return copyView(x, { shape, strides }, out);
}

export interface WindowsOptions extends SliceOptions, OutOption {
  /** From the start of one window to that of the next; 1 by default. */
  step?: number;
}

export function queueWindows<D extends Dtype>(
  x: Tensor<D>,
  size: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['axis', 'step', 'out'], 'tensor.windows');
  const { step = 1, out } = raw;
  x.storage();
  const axis = checkOneAxis(raw.axis ?? 0, x.shape);
  const length = x.shape[axis];
  if (!isCount(size) || size > length) {
    const expected = `an integer from 0 to ${length}, axis ${axis} of ${formatShape(x.shape)}`;
    throw invalid('ERR_SHAPE', 'size', expected, describe(size));
  }
  if (!isCount(step) || step === 0) {
    throw invalid('ERR_OPTION', 'step', 'a positive integer', describe(step));
  }
  const shape = [...x.shape, size + 0];
  shape[axis] = Math.floor((length - size) / step) + 1;
  const strides = broadcastStrides(x.shape, x.shape.length);
  strides.push(strides[axis]);
  strides[axis] *= Math.min(step, length);
  return copyView(x, { shape, strides }, out);
}

export function queueDiagonal<D extends Dtype>(x: Tensor<D>, options: unknown): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, 'tensor.diagonal');
  return copyView(x, diagonalOf(x), out);
}

function addInPlace(to: Tensor, amount: Tensor | number): void {
  const { shape, strides } = diagonalOf(to);
  postMap('add', [{ value: to, strides }, spread(amount, shape.length)], to, shape, strides);
}

export function queueAddDiagonal<D extends Dtype>(
  x: Tensor,
  operand: unknown,
  options: unknown,
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, 'tensor.addDiagonal');
  const amount = checkOperand(operand, 'amount', x.device);
  const own = diagonalOf(x).shape;
  const batch = broadcastWith(own, amount, 'amount').slice(0, -1);
  if (isTensor(amount)) requireBroadcast('amount', amount.shape, [...batch, ...own.slice(-1)]);
  const shape = [...batch, ...x.shape.slice(-2)];
  const dtype = commonType({ [SELF]: x, amount });
  const result = { shape, dtype, out, inPlace: { [SELF]: x }, apart: { amount } };
  return produce(x.device, result, (to) => {
    if (to.overlap(x) !== 'none') return addInPlace(to, amount);
    if (!addsAsMatrix(x.shape, x.dtype, amount)) {
      postMap('copy', [spread(x, shape.length)], to);
      return addInPlace(to, amount);
    }
    x.device.scope(() => {
      // Adding -0 changes no number, not even a zero's sign.
      const matrix = x.device.empty(x.shape.slice(-2), dtype);
      postMap('copy', [spread(-0, 2)], matrix);
      addInPlace(matrix, amount);
      postMap('add', [spread(x, shape.length), spread(matrix, shape.length)], to);
    });
  });
}
