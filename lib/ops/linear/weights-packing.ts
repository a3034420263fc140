// How quantised weights lie in a device's memory.
import type { Device } from '../../device.js';
import { invalid } from '../../errors.js';
import { planRunRows, RUN_ALIGNMENT } from '../../plan/linear.js';
import { QUANTIZED_TYPES, quantizedBytes, type QuantizedType } from '../../quantised/formats.js';
import type { WeightsArguments } from '../../runtime/operations.js';
import { elementsOf, formatShape, type Shape } from '../../shape.js';

/** A matrix that is packed by itself starts on a multiple of this many bytes. */
const MATRIX_ALIGNMENT = 256;

export function requireSomeBlocks(shape: Shape): void {
  if (elementsOf(shape) > 0) return;
  throw invalid('ERR_SHAPE', 'quantised weights', 'of positive sizes', formatShape(shape));
}

export function weightsArguments(
  type: QuantizedType,
  [n, k]: Shape,
  promoted = false,
): WeightsArguments {
  return [QUANTIZED_TYPES.indexOf(type), n, k, promoted];
}

/** Each expert of a stack lies as a matrix of its own would, `stride` bytes after the last. */
export function packingOf(
  device: Device,
  type: QuantizedType,
  [experts, n, k]: Shape,
  promoted = false,
): { stride: number; bytes: number; runRows: number } {
  const each = device.queue.native.packedBytes(...weightsArguments(type, [n, k], promoted));
  // No back end pads such experts, so together they lie as one tall matrix does.
  const joined = n % RUN_ALIGNMENT === 0;
  const stride = joined ? each : Math.ceil(each / MATRIX_ALIGNMENT) * MATRIX_ALIGNMENT;
  const runRows = planRunRows(quantizedBytes(type, [k], 'weights'));
  return { stride, bytes: (experts - 1) * stride + each, runRows };
}
