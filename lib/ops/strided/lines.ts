// softmax and cumsum, which turn each line along an axis into another.
import type { Dtype } from '../../dtype.js';
import { checkOptions } from '../../options.js';
import { checkAxis, elementsOf } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { sizesAround } from './axes.js';
import { postLines } from './launch.js';
import { OUT_ONLY, produce, requireFloat, SELF } from './method-rules.js';

export function queueLines<D extends Dtype>(
  method: 'softmax' | 'cumsum',
  x: Tensor<D>,
  axis: unknown,
  options: unknown,
): Tensor<D> {
  const { out } = checkOptions(options, OUT_ONLY, `tensor.${method}`);
  x.storage();
  if (method === 'softmax') requireFloat(x, SELF);
  const sizes = sizesAround(x.shape, ...checkAxis(axis, x.shape));
  const shape = method === 'cumsum' && axis === undefined ? [elementsOf(x.shape)] : x.shape;
  return produce(x.device, { shape, dtype: x.dtype, out, inPlace: { [SELF]: x } }, (to) =>
    postLines(method, x, sizes, to),
  );
}
