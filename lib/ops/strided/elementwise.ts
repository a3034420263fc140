// The element-wise methods, all through the generic map.
import { checkDtype, type Dtype } from '../../dtype.js';
import { fromFloat16, toFloat16 } from '../../host/float16.js';
import { checkOptions } from '../../options.js';
import type { Shape } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { postMap, spread, type MapOp } from './launch.js';
import { broadcastWith, checkOperand, commonType, OUT_ONLY, produce } from './method-rules.js';
import { requireFloat, SELF, type Named } from './method-rules.js';

function queueMap<D extends Dtype>(
  method: string,
  op: MapOp,
  x: Tensor,
  others: Named,
  dtype: Dtype,
  options: unknown,
  swapped = false,
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, `tensor.${method}`);
  x.storage();
  let shape: Shape = x.shape;
  for (const name in others) shape = broadcastWith(shape, others[name], name);
  const inPlace = { [SELF]: x, ...others };
  const inputs = Object.values(inPlace).map((value) => spread(value, shape.length));
  if (swapped) inputs.reverse();
  return produce(x.device, { shape, dtype, out, inPlace }, (to) => postMap(op, inputs, to));
}

export function queueUnary<D extends Dtype>(op: MapOp, x: Tensor<D>, options: unknown): Tensor<D> {
  if (op !== 'abs' && op !== 'neg') requireFloat(x, SELF);
  return queueMap(op, op, x, {}, x.dtype, options);
}

export function queueBinary<D extends Dtype>(
  op: MapOp,
  x: Tensor,
  operand: unknown,
  options: unknown,
): Tensor<D> {
  const other = checkOperand(operand, 'other', x.device);
  if (op === 'div' || op === 'pow') requireFloat(x, SELF);
  if (op === 'pow' && other === 2) return queueMap(op, 'mul', x, { other: x }, x.dtype, options);
  return queueMap(op, op, x, { other }, commonType({ [SELF]: x, other }), options);
}

/** A number as a tensor of this type would hold it, so that the two can be equal. */
function asElement(value: number, dtype: Dtype): number {
  // The map does the same for float32. A number outside the type's range stays as it is.
  const rounded = dtype === 'float16' ? fromFloat16(toFloat16(value)) : value;
  return rounded !== 0 && Number.isFinite(rounded) ? rounded : value;
}

export function queueComparison(
  method: 'gt' | 'ge' | 'lt' | 'le' | 'eq' | 'ne',
  x: Tensor,
  operand: unknown,
  options: unknown,
): Tensor<'int32'> {
  const given = checkOperand(operand, 'other', x.device);
  const other = typeof given === 'number' ? asElement(given, x.dtype) : given;
  const op = method === 'lt' ? 'gt' : method === 'le' ? 'ge' : method;
  return queueMap(method, op, x, { other }, 'int32', options, op !== method);
}

export function queueIsFinite(x: Tensor, options: unknown): Tensor<'int32'> {
  return queueMap('isFinite', 'isFinite', x, {}, 'int32', options);
}

export function queueWhere(mask: Tensor, a: unknown, b: unknown, options: unknown): Tensor {
  const choices = { a: checkOperand(a, 'a', mask.device), b: checkOperand(b, 'b', mask.device) };
  const dtype = commonType(choices, mask.dtype === 'int32' ? 'float32' : mask.dtype);
  return queueMap('where', 'where', mask, choices, dtype, options);
}

export function queueAstype<D extends Dtype>(x: Tensor, dtype: D, options: unknown): Tensor<D> {
  return queueMap('astype', 'copy', x, {}, checkDtype(dtype, 'dtype'), options);
}
