// The methods that fold an axis, all through the generic reduction.
import type { Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkFlag, checkNumber, checkOptions } from '../../options.js';
import { broadcastShapes, broadcastStrides, elementsOf, formatShape } from '../../shape.js';
import { checkAxis, requireBroadcast } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { checkTensor, isTensor } from '../../tensor-checks.js';
import { postMap, postReduce, spread, type ReduceOp, type Strided } from './launch.js';
import { checkOperand, commonType, OUT_ONLY, produce, requireFloat } from './method-rules.js';
import { requireRank, SELF, type OutOption } from './method-rules.js';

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

function requireTerms(op: ReduceOp, length: number): void {
  if (length === 0 && (op === 'max' || op === 'argmax')) {
    throw invalid('ERR_SHAPE', `the axis of ${op}`, 'of size 1 or more', 'an empty one');
  }
  if (length > 2 ** 31 && op === 'argmax') {
    throw invalid('ERR_SHAPE', 'the axis of argmax', 'of size 2^31 or less', String(length));
  }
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
  const [start, end] = checkAxis(axis, x.shape);
  const [before, folded, after] = [
    x.shape.slice(0, start),
    x.shape.slice(start, end),
    x.shape.slice(end),
  ];
  const [length, step] = [elementsOf(folded), elementsOf(after)];
  requireTerms(op, length);
  const shape = [...before, ...(checkFlag(keepDims, 'keepDims') ? folded.fill(1) : []), ...after];
  const dtype = op === 'argmax' ? 'int32' : x.dtype;
  const input = { value: x, strides: [length * step, 1], step };
  return produce(x.device, { shape, dtype, out, apart: { [SELF]: x } }, (to) =>
    postReduce(op, [input], length, to, { shape: [elementsOf(before), step] }),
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
