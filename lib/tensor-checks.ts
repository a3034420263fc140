// Recognises tensors without their class, whose methods import the code that needs this.
import type { Device } from './device.js';
import type { Dtype } from './dtype.js';
import { describe, invalid } from './errors.js';
import { requireShape, type Shape } from './shape.js';
import type { Tensor } from './tensor.js';

/** True on the prototype of Tensor. */
export const IS_TENSOR = Symbol('isTensor');

export function isTensor(value: unknown): value is Tensor {
  return (value as { [IS_TENSOR]?: boolean } | null | undefined)?.[IS_TENSOR] === true;
}

/** `value` as a live tensor of the device. */
export function checkTensor(value: unknown, name: string, device: Device): Tensor {
  if (!isTensor(value) || value.device !== device) {
    const received = isTensor(value) ? `one on ${value.device.id}` : describe(value);
    throw invalid('ERR_OPTION', name, `a tensor on ${device.id}`, received);
  }
  value.storage(name);
  return value;
}

/** As checkTensor, and with the given shape and type. */
export function checkTensorLike(
  value: unknown,
  name: string,
  device: Device,
  shape: Shape,
  dtype: Dtype,
): Tensor {
  const tensor = checkTensor(value, name, device);
  requireShape(name, tensor.shape, shape);
  if (tensor.dtype !== dtype) throw invalid('ERR_DTYPE', name, dtype, tensor.dtype);
  return tensor;
}
