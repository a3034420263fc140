// The rules that the methods of docs/tensors.md share: operands, result types and `out`.
import type { Device } from '../../device.js';
import { sizeOf, type Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { forbiddenOverlap } from '../../host/out.js';
import { broadcastShapes, checkShape, formatShape, type Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { checkTensor, checkTensorLike, isTensor } from '../../tensor-checks.js';

export interface OutOption {
  /** Receives the result, and is returned. It has the result's shape and type, and may be a view. */
  out?: Tensor;
}

/** Operands by the names that messages give them. */
export type Named = Readonly<Record<string, Tensor | number>>;

export const SELF = 'the tensor';
export const OUT_ONLY = ['out'];

export function checkOperand(value: unknown, name: string, device: Device): Tensor | number {
  if (typeof value === 'number') return value;
  if (isTensor(value)) return checkTensor(value, name, device);
  throw invalid('ERR_OPTION', name, `a number or a tensor on ${device.id}`, describe(value));
}

export function requireRank({ shape }: Tensor, name: string, least: number): void {
  if (shape.length >= least) return;
  throw invalid('ERR_SHAPE', name, `of rank ${least} or more`, formatShape(shape));
}

export function requireFloat({ dtype }: Tensor, name: string): void {
  if (dtype !== 'int32') return;
  throw invalid('ERR_DTYPE', name, 'of a float type', 'int32; convert it with astype');
}

/** The widest type of the tensors, or `otherwise` if there is none. Numbers never widen it. */
export function commonType(operands: Named, otherwise: Dtype = 'float32'): Dtype {
  let widest: Dtype | undefined;
  for (const name in operands) {
    const { dtype } = operands[name] as Partial<Tensor>;
    if (!dtype) continue;
    if (dtype === 'int32') widest ??= dtype;
    else if (!widest || widest === 'int32' || sizeOf(dtype) > sizeOf(widest)) widest = dtype;
  }
  for (const name in operands) {
    const value = operands[name];
    if (widest !== 'int32') {
      if (typeof value !== 'number') requireFloat(value, name);
    } else if (typeof value === 'number' && value !== (value | 0)) {
      const expected =
        'an int32, as the tensor beside it is (astype converts that to a float type)';
      throw invalid('ERR_DTYPE', name, expected, describe(value));
    }
  }
  return widest ?? otherwise;
}

/** What `shape` and the named operand broadcast to. */
export function broadcastWith(shape: Shape, value: Tensor | number, name: string): Shape {
  if (typeof value === 'number') return shape;
  const both = broadcastShapes(shape, value.shape);
  if (both) return both;
  const expected = `of a shape that broadcasts with ${formatShape(shape)}`;
  throw invalid('ERR_SHAPE', name, expected, formatShape(value.shape));
}

export interface Destination {
  readonly shape: Shape;
  readonly dtype: Dtype;
  /** The caller's option. */
  readonly out: unknown;
  /** Operands that `out` may be, or else must not overlap. */
  readonly inPlace?: Named;
  /** Operands that `out` must not overlap. */
  readonly apart?: Named;
}

function requireApart(out: Tensor, operands: Named | undefined, mayCoincide: boolean): void {
  for (const name in operands) {
    const value = operands[name];
    const overlap = isTensor(value) ? out.overlap(value) : 'none';
    if (overlap === 'partial' || (overlap === 'exact' && !mayCoincide)) {
      throw forbiddenOverlap('out', name, mayCoincide);
    }
  }
}

function checkOut(device: Device, { shape, dtype, out, inPlace, apart }: Destination): Tensor {
  const tensor = checkTensorLike(out, 'out', device, shape, dtype);
  requireApart(tensor, inPlace, true);
  requireApart(tensor, apart, false);
  return tensor;
}

/** Lets `fill` queue the work that writes the caller's `out`, or else a new tensor. */
export function produce<D extends Dtype>(
  device: Device,
  result: Destination,
  fill: (out: Tensor) => void,
): Tensor<D> {
  const isNew = result.out === undefined;
  const out = isNew
    ? device.empty(checkShape(result.shape, 'the result'), result.dtype)
    : checkOut(device, result);
  try {
    fill(out);
  } catch (error) {
    if (isNew) out.dispose();
    throw error;
  }
  return out as Tensor<D>;
}
