// concat and stack.
import type { Device } from '../../device.js';
import type { Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkOptions } from '../../options.js';
import { elementsOf, formatShape, requireShape, sameShape, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { checkTensor } from '../../tensor-checks.js';
import { checkOneAxis } from './axes.js';
import { postJoin } from './launch.js';
import { commonType, produce } from './method-rules.js';

function nameOf(at: number): string {
  return `tensors[${at}]`;
}

function checkPieces(value: unknown, device: Device): Tensor[] {
  if (!Array.isArray(value) || value.length === 0) {
    throw invalid('ERR_OPTION', 'tensors', 'an array of one tensor or more', describe(value));
  }
  return Array.from(value, (piece, at) => checkTensor(piece, nameOf(at), device));
}

/** The pieces agree with `shape` on the axes before `axis`. */
function join<D extends Dtype>(
  pieces: readonly Tensor[],
  shape: Shape,
  axis: number,
  out: unknown,
): Tensor<D> {
  const { device } = pieces[0];
  const apart = Object.fromEntries(pieces.map((piece, at) => [nameOf(at), piece]));
  const dtype = commonType(apart);
  return produce(device, { shape, dtype, out, apart }, (to) =>
    device.scope(() => {
      const filled = pieces.filter(({ bytes }) => bytes > 0);
      const alike = filled.map((piece) => (piece.dtype === dtype ? piece : piece.astype(dtype)));
      postJoin(alike, elementsOf(shape.slice(0, axis)), to);
    }),
  );
}

export function queueConcat<D extends Dtype>(
  device: Device,
  tensors: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['axis', 'out'], 'concat');
  const pieces = checkPieces(tensors, device);
  const first = pieces[0].shape;
  const axis = checkOneAxis(raw.axis ?? 0, first);
  const sized = (size: number): Shape => first.map((own, at) => (at === axis ? size : own));
  let total = 0;
  pieces.forEach(({ shape }, at) => {
    if (!sameShape(shape, sized(shape[axis]))) {
      const expected = `of the shape of tensors[0], ${formatShape(first)}, except on axis ${axis}`;
      throw invalid('ERR_SHAPE', nameOf(at), expected, formatShape(shape));
    }
    total += shape[axis];
  });
  return join(pieces, sized(total), axis, raw.out);
}

export function queueStack<D extends Dtype>(
  device: Device,
  tensors: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['axis', 'out'], 'stack');
  const pieces = checkPieces(tensors, device);
  const first = pieces[0].shape;
  const axis = checkOneAxis(raw.axis ?? 0, first, first.length + 1);
  pieces.forEach(({ shape }, at) => requireShape(nameOf(at), shape, first));
  const shape = [...first.slice(0, axis), pieces.length, ...first.slice(axis)];
  return join(pieces, shape, axis, raw.out);
}
