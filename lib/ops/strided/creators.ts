// The tensors that a device fills by itself: constants, ranges, identities and random numbers.
import type { Device } from '../../device.js';
import { checkDtype, type Dtype } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { fromFloat16, toFloat16 } from '../../host/float16.js';
import { checkOptions, type RawOptions } from '../../options.js';
import { checkShape, elementsOf, isCount } from '../../shape.js';
import type { Tensor } from '../../tensor.js';
import { isTensor } from '../../tensor-checks.js';
import { postMap, spread, type Strided } from './launch.js';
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

export interface ArangeOptions<D extends Dtype = Dtype> extends CreatorOptions<D> {
  /** 1 by default. It may be negative. */
  step?: number;
}

/** 0, 1, 2 and so on. */
const COUNTER: Strided<number> = { value: 0, strides: [1] };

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

function requireHeld(value: number, name: string, dtype: Dtype): void {
  if (dtype !== 'int32' || value === (value | 0)) return;
  throw invalid('ERR_DTYPE', name, 'an int32, as the dtype is', describe(value));
}

export function queueFull<D extends Dtype>(
  call: 'full' | 'ones',
  device: Device,
  requested: unknown,
  value: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['dtype', 'out'], call);
  const [shape, dtype] = [checkShape(requested, 'shape'), typeOf(raw)];
  if (typeof value !== 'number') throw invalid('ERR_OPTION', 'value', 'a number', describe(value));
  requireHeld(value, 'value', dtype);
  // Through float32 a float16 would be rounded twice.
  const held = dtype === 'float16' ? fromFloat16(toFloat16(value)) : value;
  return produce(device, { shape, dtype, out: raw.out }, (to) =>
    postMap('copy', [spread(held, shape.length)], to),
  );
}

function checkFinite(value: unknown, name: string): number {
  if (typeof value === 'number' && Number.isFinite(value)) return value;
  throw invalid('ERR_OPTION', name, 'a finite number', describe(value));
}

export function queueArange<D extends Dtype>(
  device: Device,
  first: unknown,
  second: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['step', 'dtype', 'out'], 'arange');
  const start = second === undefined ? 0 : checkFinite(first, 'start');
  const end = checkFinite(second === undefined ? first : second, 'end');
  const step = raw.step === undefined ? 1 : checkFinite(raw.step, 'step');
  if (step === 0) throw invalid('ERR_OPTION', 'step', 'other than 0', '0');
  const [count, dtype] = [Math.max(Math.ceil((end - start) / step), 0), typeOf(raw)];
  requireHeld(start, 'start', dtype);
  if (count > 1) {
    requireHeld(start + step, 'the second element', dtype);
    requireHeld(start + (count - 1) * step, 'the last element', dtype);
  }
  return produce(device, { shape: [count], dtype, out: raw.out }, (to) =>
    postMap('ramp', [COUNTER, spread(step, 1), spread(start, 1)], to),
  );
}

/** Each type's significand. A uniform number is cut to it, and so is never rounded up to 1. */
const BITS = { float16: 11, float32: 24, float64: 53 };

export function queueRandom<D extends Dtype>(
  call: 'rand' | 'randn',
  device: Device,
  requested: unknown,
  options: unknown,
): Tensor<D> {
  const raw = checkOptions(options, ['seed', 'dtype', 'out'], call);
  const shape = checkShape(requested, 'shape');
  const { out, seed = Math.floor(Math.random() * 2 ** 53) } = raw;
  if (!isCount(seed)) {
    throw invalid('ERR_OPTION', 'seed', 'an integer from 0 to 2^53 - 1', describe(seed));
  }
  const dtype = typeOf(raw);
  if (dtype === 'int32') throw invalid('ERR_DTYPE', 'dtype', 'a float type', dtype);
  const inputs = [COUNTER, spread(seed, 1)];
  if (call === 'rand') inputs.push(spread(BITS[dtype], 1));
  return produce(device, { shape, dtype, out }, (to) =>
    postMap(call === 'rand' ? 'uniform' : 'normal', inputs, to, [elementsOf(shape)], [1]),
  );
}
