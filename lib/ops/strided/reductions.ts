// The methods that fold an axis, all through the generic reduction.
import type { Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkFlag, checkNumber, checkOptions } from '../../options.js';
import { broadcastShapes, broadcastStrides, formatShape } from '../../shape.js';
import { checkAxis, requireBroadcast, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { checkTensor, isTensor } from '../../tensor-checks.js';
import { checkAxisList, sizesAround } from './axes.js';
import { postMap, postReduce, spread, type ReduceOp, type Strided } from './launch.js';
import { checkOperand, commonType, OUT_ONLY, produce, requireFloat } from './method-rules.js';
import { requireRank, SELF, type OutOption } from './method-rules.js';
import { diagonalOf, queuePermute } from './rearrange.js';

export interface ReduceOptions extends OutOption {
  /** Leaves the axis in the result, with size 1. */
  keepDims?: boolean;
}

export interface RmsNormOptions extends OutOption {
  /** Added to the mean square; 1e-6 by default. */
  eps?: number;
  /** Multiplies the result, to whose shape it broadcasts. */
  scale?: Tensor | number;
}

/** One axis, a list of them, or undefined for all. */
export type Axes = number | readonly number[];

/** The type of a mean or a norm. */
export type Averaged<D extends Dtype> = D extends 'int32' ? 'float64' : D;

function givesIndex(op: ReduceOp): boolean {
  return op === 'argmax' || op === 'argmin';
}

function requireTerms(op: ReduceOp, length: number): void {
  if (length === 0 && (op === 'max' || op === 'min' || givesIndex(op))) {
    throw invalid('ERR_SHAPE', `the axis of ${op}`, 'of size 1 or more', 'an empty one');
  }
  if (length > 2 ** 31 && givesIndex(op)) {
    throw invalid('ERR_SHAPE', `the axis of ${op}`, 'of size 2^31 or less', String(length));
  }
}

/** Whether each axis is folded. */
function checkFolded(op: ReduceOp, axis: unknown, shape: Shape): boolean[] {
  const folded = new Array<boolean>(shape.length).fill(false);
  if (!Array.isArray(axis) || givesIndex(op)) return folded.fill(true, ...checkAxis(axis, shape));
  for (const at of checkAxisList(axis, 'axis', shape)) folded[at] = true;
  return folded;
}

const ORIGIN = { value: 0, strides: [0, 0], step: 0 };

function postFold(op: ReduceOp, x: Tensor, folded: readonly boolean[], to: Tensor): void {
  const start = Math.max(folded.indexOf(true), 0);
  const end = folded.lastIndexOf(true) + 1;
  if (x.shape.some((size, at) => at >= start && at < end && !folded[at] && size !== 1)) {
    // A copy brings the folded axes together, which keeps the result to one rounding.
    const order = folded.map((_, at) => at).sort((a, b) => Number(folded[a]) - Number(folded[b]));
    const together = order.map((at) => folded[at]);
    return x.device.scope(() => postFold(op, queuePermute(x, order), together, to));
  }
  const [before, length, step] = sizesAround(x.shape, start, end);
  const input = { value: x, strides: [length * step, 1], step };
  postReduce(op, op === 'norm' ? [input, ORIGIN] : [input], length, to, { shape: [before, step] });
}

export function queueReduce<D extends Dtype>(
  op: ReduceOp,
  x: Tensor,
  axis: unknown,
  options: unknown,
): Tensor<D> {
  const { out, keepDims } = checkOptions(options, ['keepDims', 'out'], `tensor.${op}`);
  x.storage();
  if (op === 'logSumExp') requireFloat(x, SELF);
  const folded = checkFolded(op, axis, x.shape);
  const keeps = checkFlag(keepDims, 'keepDims');
  const shape: number[] = [];
  let length = 1;
  for (let at = 0; at < folded.length; at++) {
    if (folded[at]) length *= x.shape[at];
    if (keeps || !folded[at]) shape.push(folded[at] ? 1 : x.shape[at]);
  }
  requireTerms(op, length);
  const widens = x.dtype === 'int32' && (op === 'mean' || op === 'norm');
  const dtype = givesIndex(op) ? 'int32' : widens ? 'float64' : x.dtype;
  return produce(x.device, { shape, dtype, out, apart: { [SELF]: x } }, (to) =>
    postFold(op, x, folded, to),
  );
}

export function queueTrace<D extends Dtype>(x: Tensor<D>, options: unknown): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, 'tensor.trace');
  const diagonal = diagonalOf(x);
  const last = diagonal.shape.length - 1;
  const input = {
    value: x,
    strides: diagonal.strides.slice(0, last),
    step: diagonal.strides[last],
  };
  const shape = diagonal.shape.slice(0, last);
  return produce(x.device, { shape, dtype: x.dtype, out, apart: { [SELF]: x } }, (to) =>
    postReduce('sum', [input], diagonal.shape[last], to),
  );
}

/** The rows of `points` along one of the last two of `rank` axes, repeated along the other. */
function rowsOf(points: Tensor, rank: number, axis: -1 | -2): Required<Strided> {
  const strides = broadcastStrides(points.shape, rank);
  const [row] = strides.splice(-2, 2, 0, 0);
  strides[rank + axis] = row;
  return { value: points, strides, step: 1 };
}

export function queueSquaredDistances<D extends Dtype>(
  x: Tensor,
  other: unknown,
  options: unknown,
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, 'tensor.squaredDistances');
  x.storage();
  const y = checkTensor(other, 'y', x.device);
  const apart = { [SELF]: x, y };
  requireRank(x, SELF, 2);
  requireRank(y, 'y', 2);
  requireFloat(x, SELF);
  const [n, length] = x.shape.slice(-2);
  const [m, otherLength] = y.shape.slice(-2);
  const batch = broadcastShapes(x.shape.slice(0, -2), y.shape.slice(0, -2));
  if (!batch || otherLength !== length) {
    const expected = `of shape [..., m, ${length}], with a batch that broadcasts with that of ${formatShape(x.shape)}`;
    throw invalid('ERR_SHAPE', 'y', expected, formatShape(y.shape));
  }
  const shape = [...batch, n, m];
  const inputs = [rowsOf(x, shape.length, -2), rowsOf(y, shape.length, -1)];
  return produce(x.device, { shape, dtype: commonType(apart), out, apart }, (to) =>
    postReduce('squaredDistance', inputs, length, to),
  );
}

export function checkEps(value: unknown): number {
  const eps = checkNumber(value, 'eps') ?? 1e-6;
  if (eps >= 0 && eps < Infinity) return eps;
  throw invalid('ERR_OPTION', 'eps', 'finite and not negative', describe(eps));
}

export function queueRmsNorm(x: Tensor, options: unknown): Tensor {
  const raw = checkOptions(options, ['eps', 'scale', 'out'], 'tensor.rmsNorm');
  const { device, shape } = x;
  x.storage();
  requireRank(x, SELF, 1);
  requireFloat(x, SELF);
  const eps = checkEps(raw.eps);
  const scale = raw.scale === undefined ? 1 : checkOperand(raw.scale, 'scale', device);
  if (isTensor(scale)) requireBroadcast('scale', scale.shape, shape);
  const inPlace = { [SELF]: x, scale };
  const dtype = commonType(inPlace);

  return produce(device, { shape, dtype, out: raw.out, inPlace }, (to) => {
    if (to.bytes === 0) return;
    const rank = shape.length;
    const size = device.empty([...shape.slice(0, -1), 1], dtype === 'float64' ? dtype : 'float32');
    try {
      const fromZero = [
        { ...spread(x, rank), step: 1 },
        { ...spread(0, rank), step: 0 },
      ];
      postReduce('rootMeanSquare', fromZero, shape[rank - 1], size, { eps });
      postMap(
        'rescale',
        [x, size, scale].map((value) => spread(value, rank)),
        to,
      );
    } finally {
      size.dispose();
    }
  });
}
