// The element-wise methods, all through the generic map.
import { checkDtype, type Dtype } from '../../dtype.js';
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
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, `tensor.${method}`);
  x.storage();
  let shape: Shape = x.shape;
  for (const name in others) shape = broadcastWith(shape, others[name], name);
  const inPlace = { [SELF]: x, ...others };
  const inputs = Object.values(inPlace).map((value) => spread(value, shape.length));
  return produce(x.device, { shape, dtype, out, inPlace }, (to) => postMap(op, inputs, to));
}

export function queueUnary<D extends Dtype>(op: MapOp, x: Tensor<D>, options: unknown): Tensor<D> {
  requireFloat(x, SELF);
  return queueMap(op, op, x, {}, x.dtype, options);
}

export function queueBinary<D extends Dtype>(
  op: MapOp,
  x: Tensor,
  operand: unknown,
  options: unknown,
): Tensor<D> {
  const other = checkOperand(operand, 'other', x.device);
  if (op === 'div') requireFloat(x, SELF);
  return queueMap(op, op, x, { other }, commonType({ [SELF]: x, other }), options);
}

export function queueWhere(mask: Tensor, a: unknown, b: unknown, options: unknown): Tensor {
  const choices = { a: checkOperand(a, 'a', mask.device), b: checkOperand(b, 'b', mask.device) };
  const dtype = commonType(choices, mask.dtype === 'int32' ? 'float32' : mask.dtype);
  return queueMap('where', 'where', mask, choices, dtype, options);
}

export function queueAstype<D extends Dtype>(x: Tensor, dtype: D, options: unknown): Tensor<D> {
  return queueMap('astype', 'copy', x, {}, checkDtype(dtype, 'dtype'), options);
}
