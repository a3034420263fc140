// quantize and dequantize: host arrays to and from GGUF's blocks, on the CPU device's thread.
import { functionsOf } from '../../call/awaited.js';
import type { Job, Op, Operand, Output } from '../../call/index.js';
import type { HostArray, HostInput, HostOutput, Returned } from '../../call/types.js';
import { Device } from '../../device.js';
import { invalid } from '../../errors.js';
import { checkChoice, type RawOptions } from '../../options.js';
import { checkQuantized, checkQuantizedType, quantizedBytes } from '../../quantised/formats.js';
import type { QuantizedArray, QuantizedType } from '../../quantised/formats.js';
import { Ring } from '../../ring/ring.js';
import type { WatchOptions } from '../../runtime/watch.js';
import { elementsOf } from '../../shape.js';
import { isTensor } from '../../tensor-checks.js';
import { weightsArguments } from './weights-packing.js';

const WRITABLE_TYPES = ['Q4_K', 'Q8_0'] as const;

interface ConversionOptions extends WatchOptions {
  /** The work is always the CPU's. Asking for a GPU is an error. */
  device?: 'auto' | 'cpu' | Device;
}

export interface QuantizeOptions extends ConversionOptions {
  /** Receives the blocks: exactly their bytes, or a quantised array of this type and shape. */
  out?: Uint8Array | QuantizedArray;
}

export interface DequantizeOptions extends ConversionOptions {
  /** Receives the values: contiguous float32, of exactly their number. */
  out?: HostOutput;
}

function conversion(input: Operand, output: Output, { device, out }: RawOptions): Job {
  checkChoice(device instanceof Device ? device.id : device, ['auto', 'cpu'], 'device');
  if (out instanceof Ring) throw invalid('ERR_OPTION', 'out', 'host memory', 'a ring');
  const format = (output.format ?? input.format) as QuantizedType;
  const [rows, k] = [elementsOf(input.shape.slice(0, -1)), input.shape[input.shape.length - 1]];
  return {
    inputs: [input],
    outputs: [output],
    items: Math.min(rows * k, 1),
    cpuOnly: true,
    plan: () => ({ route: 'blocks', reason: 'threads share the blocks' }),
    launch: () => ['convertBlocks', [!input.format, weightsArguments(format, [rows, k])]],
  };
}

const QUANTIZE: Op = {
  name: 'quantize',
  arity: 2,
  check(take, [input, type], options) {
    const format = checkQuantizedType(type, 'type', WRITABLE_TYPES);
    if (isTensor(input)) throw invalid('ERR_DTYPE', 'a', 'host data', 'a tensor');
    const a = take.input(input, 'a').restrictTo(['float32']);
    quantizedBytes(format, a.shape, 'a');
    return conversion(a, { key: 'blocks', shape: a.shape, dtype: a.dtype, format }, options);
  },
};

const DEQUANTIZE: Op = {
  name: 'dequantize',
  arity: 1,
  check(take, [input], options) {
    const q = take.weights(checkQuantized(input, 'q'), 'q');
    return conversion(q, { key: 'values', shape: q.shape, dtype: 'float32' }, options);
  },
};

export type Quantize<Mode = 'async'> = (
  a: HostInput,
  type: (typeof WRITABLE_TYPES)[number],
  options?: QuantizeOptions,
) => Returned<QuantizedArray, Mode>;

export type Dequantize<Mode = 'async'> = (
  q: QuantizedArray,
  options?: DequantizeOptions,
) => Returned<HostArray<Float32Array>, Mode>;

/**
 * Packs host data of shape [..., K] into blocks that ggml reads too. K must be a multiple of 256
 * for Q4_K and of 32 for Q8_0; a bare typed array is one row. Values are taken as float32.
 *
 * The blocks are chosen for a small squared error, and are not the bytes that ggml would write.
 * Steps are multiples of 2^-24, so smaller differences between weights are lost.
 *
 * Rejects with ERR_DTYPE, naming the first such value and writing nothing, if one is not finite or
 * lies beyond the reach of FP16 factors: -4.1e6 to 5.7e7 for Q4_K, ±8.3e6 for Q8_0.
 */
export const [quantize, quantizeSync] = functionsOf<Quantize, Quantize<'sync'>>(QUANTIZE);

/** The float32 values of a quantised array of any of the five types, bit for bit as in ggml. */
export const [dequantize, dequantizeSync] = functionsOf<Dequantize, Dequantize<'sync'>>(DEQUANTIZE);
