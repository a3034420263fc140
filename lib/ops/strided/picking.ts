// The methods that pick elements: by a tensor of indices, or by their side of a diagonal.
import type { Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkOptions } from '../../options.js';
import { broadcastShapes, broadcastStrides, elementsOf, formatShape } from '../../shape.js';
import type { Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { checkTensor, isTensor } from '../../tensor-checks.js';
import { checkOneAxis, sizesAround } from './axes.js';
import { postGather, postMap, spread, type Strided } from './launch.js';
import { OUT_ONLY, produce, requireRank, SELF, type OutOption } from './method-rules.js';

export interface AxisOptions extends OutOption {
  /** 0 by default, but -1 for takeAlong. A negative one counts from the last. */
  axis?: number;
}

function checkIndices(value: unknown, { device }: Tensor): Tensor {
  if (!isTensor(value)) {
    const expected = `an int32 tensor on ${device.id}, as from device.upload(Int32Array.of(...))`;
    throw invalid('ERR_OPTION', 'indices', expected, describe(value));
  }
  const indices = checkTensor(value, 'indices', device);
  if (indices.dtype === 'int32') return indices;
  throw invalid('ERR_DTYPE', 'indices', 'int32', `${indices.dtype}; convert them with astype`);
}

interface Picks {
  /** Of the result. */
  readonly shape: Shape;
  /** The same elements, along the axes that the two operands are seen on. */
  readonly sizes: Shape;
  readonly x: Strided<Tensor>;
  readonly indices: Strided<Tensor>;
}

function gather<D extends Dtype>(picks: Picks, axis: number, out: unknown): Tensor<D> {
  const { shape, sizes, x, indices } = picks;
  const { device, dtype } = x.value;
  const [, length, step] = sizesAround(x.value.shape, axis);
  if (length === 0 && elementsOf(shape) > 0) {
    throw invalid('ERR_SHAPE', `axis ${axis} of ${SELF}`, 'of size 1 or more', 'an empty one');
  }
  const apart = { [SELF]: x.value, indices: indices.value };
  return produce(device, { shape, dtype, out, apart }, (to) =>
    postGather({ ...x, step }, indices, length, to, sizes),
  );
}

export function queueTake<D extends Dtype>(
  x: Tensor<D>,
  given: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['axis', 'out'], 'tensor.take');
  x.storage();
  const axis = checkOneAxis(raw.axis ?? 0, x.shape);
  const indices = checkIndices(given, x);
  const [before, length, after] = sizesAround(x.shape, axis);
  const picks = {
    shape: [...x.shape.slice(0, axis), ...indices.shape, ...x.shape.slice(axis + 1)],
    sizes: [before, elementsOf(indices.shape), after],
    x: { value: x, strides: [length * after, 0, 1] },
    indices: { value: indices, strides: [0, 1, 0] },
  };
  return gather(picks, axis, raw.out);
}

export function queueTakeAlong<D extends Dtype>(
  x: Tensor<D>,
  given: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['axis', 'out'], 'tensor.takeAlong');
  x.storage();
  const axis = checkOneAxis(raw.axis ?? -1, x.shape);
  const indices = checkIndices(given, x);
  const rank = x.shape.length;
  const others = x.shape.map((size, at) => (at === axis ? 1 : size));
  const shape = broadcastShapes(others, indices.shape);
  if (!shape || indices.shape.length !== rank) {
    const expected = `of rank ${rank}, and to broadcast with ${formatShape(x.shape)} off axis ${axis}`;
    throw invalid('ERR_SHAPE', 'indices', expected, formatShape(indices.shape));
  }
  const strides = broadcastStrides(x.shape, rank).fill(0, axis, axis + 1);
  const picks = { shape, sizes: shape, x: { value: x, strides }, indices: spread(indices, rank) };
  return gather(picks, axis, raw.out);
}

export function queueTriangle<D extends Dtype>(
  method: 'tril' | 'triu',
  x: Tensor<D>,
  k: unknown = 0,
  options: unknown,
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, `tensor.${method}`);
  x.storage();
  requireRank(x, SELF, 2);
  if (typeof k !== 'number' || !Number.isInteger(k)) {
    throw invalid('ERR_OPTION', 'k', 'an integer', describe(k));
  }
  const { device, shape, dtype } = x;
  const [rows, columns] = shape.slice(-2);
  const sizes = [elementsOf(shape.slice(0, -2)), rows, columns];
  const row = { value: Math.max(-rows, Math.min(k, columns)), strides: [0, 1, 0] };
  const column = { value: 0, strides: [0, 0, 1] };
  const dense = { value: x, strides: [rows * columns, columns, 1] };
  const inputs = method === 'tril' ? [column, row, dense] : [row, column, dense];
  return produce(device, { shape, dtype, out, inPlace: { [SELF]: x } }, (to) =>
    postMap('keep', inputs, to, sizes, dense.strides),
  );
}
