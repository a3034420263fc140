// The tensors that a device fills by itself: identities and normal random numbers.
import type { Device } from '../../device.js';
import { checkDtype, type Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkOptions, type RawOptions } from '../../options.js';
import { checkShape, elementsOf, isCount } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { isTensor } from '../../tensor-checks.js';
import { postMap, spread } from './launch.js';
import { produce } from './method-rules.js';

export interface CreatorOptions<D extends Dtype = Dtype> {
  /** By default that of `out`, or else float32. */
  dtype?: D;
  out?: Tensor<D>;
}

export interface RandnOptions<D extends Dtype = Dtype> extends CreatorOptions<D> {
  /** An integer from 0 to 2^53 - 1. By default each call takes a random one. */
  seed?: number;
}

function typeOf({ dtype, out }: RawOptions): Dtype {
  if (dtype !== undefined) return checkDtype(dtype, 'dtype');
  return isTensor(out) ? out.dtype : 'float32';
}

export function queueEye<D extends Dtype>(device: Device, n: unknown, options: unknown): Tensor<D> {
  const raw = checkOptions(options, ['dtype', 'out'], 'eye');
  if (!isCount(n)) throw invalid('ERR_SHAPE', 'n', 'a non-negative integer', describe(n));
  return produce(device, { shape: [n, n], dtype: typeOf(raw), out: raw.out }, (to) => {
    postMap('copy', [spread(0, 2)], to);
    to.addDiagonal(1, { out: to });
  });
}

export function queueRandn<D extends Dtype>(
  device: Device,
  requested: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['seed', 'dtype', 'out'], 'randn');
  const shape = checkShape(requested, 'shape');
  const { out, seed = Math.floor(Math.random() * 2 ** 53) } = raw;
  if (!isCount(seed)) {
    throw invalid('ERR_OPTION', 'seed', 'an integer from 0 to 2^53 - 1', describe(seed));
  }
  const dtype = typeOf(raw);
  if (dtype === 'int32') throw invalid('ERR_DTYPE', 'dtype', 'a float type', dtype);
  const counter = { value: 0, strides: [1] };
  return produce(device, { shape, dtype, out }, (to) =>
    postMap('normal', [counter, spread(seed, 1)], to, [elementsOf(shape)], [1]),
  );
}
