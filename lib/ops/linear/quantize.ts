// quantize and dequantize: host arrays to and from GGUF's blocks, on the CPU device's thread.
import { Device } from '../../device.js';
import { openCpu } from '../../devices.js';
import { allocate, allocateBytes, requireHostRoom, type TypedData } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { borrow, copyInSlices, gather, isResizable } from '../../host/gather.js';
import { checkHostOut, forbiddenOverlap, hostOverlap } from '../../host/out.js';
import { toSource } from '../../host/source.js';
import type { HostArray, HostInput, HostOutput } from '../../host/types.js';
import { checkChoice, checkOptions, type RawOptions } from '../../options.js';
import {
  checkBlocks,
  checkQuantized,
  checkQuantizedType,
  isQuantized,
  QUANTIZED_TYPES,
  quantizedBytes,
  type QuantizedArray,
  type QuantizedType,
} from '../../quantised/formats.js';
import { abortable } from '../../runtime/signal.js';
import { runAsync, runSync, type Steps } from '../../runtime/steps.js';
import { runTasks, type Submit } from '../../runtime/tasks.js';
import { WATCH_NAMES, watchOf, type Watch, type WatchOptions } from '../../runtime/watch.js';
import { elementsOf, requireShape, type Shape } from '../../shape.js';
import { Tensor } from '../../tensor.js';

const WRITABLE_TYPES = ['Q4_K', 'Q8_0'] as const;
const OPTION_NAMES = ['device', 'out', ...WATCH_NAMES];

type WritableType = (typeof WRITABLE_TYPES)[number];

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

/** One direction of the conversion, its arguments checked. */
interface Conversion<Input, Output> {
  readonly type: QuantizedType;
  readonly shape: Shape;
  /** The input's own memory, where the addon can use it. */
  readonly borrowed: Input | undefined;
  readonly inputBytes: number;
  copyInput(): Steps<Input>;
  readonly out: Output | undefined;
  readonly outputBytes: number;
  allocateOutput(): Output;
  arrange(input: Input, output: Output): { values: TypedData; bytes: Uint8Array };
}

function* convert<Input, Output extends TypedData | Uint8Array>(
  conversion: Conversion<Input, Output>,
  watch: Watch | undefined,
): Steps<Output> {
  const { type, shape, borrowed, out } = conversion;
  const lent = out && !isResizable(out) ? out : undefined;
  const newBytes = (borrowed ? 0 : conversion.inputBytes) + (lent ? 0 : conversion.outputBytes);
  requireHostRoom(newBytes);
  const { queue, admission } = yield* openCpu();
  const leave = yield* admission.enter(newBytes, watch?.signal);
  try {
    const input = borrowed ?? (yield* abortable(conversion.copyInput(), watch?.signal));
    const output = lent ?? conversion.allocateOutput();
    const { values, bytes } = conversion.arrange(input, output);
    const [rows, k] = [elementsOf(shape.slice(0, -1)), shape[shape.length - 1]];
    const format = QUANTIZED_TYPES.indexOf(type);
    const submit: Submit = (cell) =>
      queue.request((native, reported) =>
        native.convertBlocks(reported, bytes === output, format, rows, k, values, bytes, cell),
      );
    if (rows * k > 0) yield* runTasks([submit], watch);
    if (out && !lent) yield* copyInSlices(out, output, 'out');
    watch?.report(1);
    return out ?? output;
  } finally {
    leave();
  }
}

function checkConversionOptions(value: unknown, call: string): RawOptions {
  const options = checkOptions(value, OPTION_NAMES, call);
  const { device } = options;
  checkChoice(device instanceof Device ? device.id : device, ['auto', 'cpu'], 'device');
  return options;
}

function requireApart(out?: ArrayBufferView, input?: ArrayBufferView): void {
  if (out && input && hostOverlap(out, input) !== 'none')
    throw forbiddenOverlap('out', 'the input');
}

function checkBlocksOut(value: unknown, type: QuantizedType, shape: Shape): Uint8Array {
  if (!isQuantized(value)) return checkBlocks(value, type, shape, 'out');
  const out = checkQuantized(value, 'out');
  if (out.type !== type) throw invalid('ERR_DTYPE', 'out.type', describe(type), describe(out.type));
  requireShape('out', out.shape, shape);
  return out.bytes;
}

function* quantizeSteps(a: unknown, wanted: unknown, given: unknown): Steps<QuantizedArray> {
  const options = checkConversionOptions(given, 'quantize');
  const watch = watchOf(options);
  const type = checkQuantizedType(wanted, 'type', WRITABLE_TYPES);
  if (a instanceof Tensor) throw invalid('ERR_DTYPE', 'a', 'host data', 'a tensor');
  const source = toSource(a, 'a');
  const { shape } = source;
  if (source.dtype === 'int32') throw invalid('ERR_DTYPE', 'a', 'of a float type', 'int32');
  const outputBytes = quantizedBytes(type, shape, 'a');
  const out = options.out === undefined ? undefined : checkBlocksOut(options.out, type, shape);
  requireApart(out, source.contiguous);
  const conversion: Conversion<TypedData, Uint8Array> = {
    type,
    shape,
    borrowed: borrow(source, 'float32'),
    inputBytes: elementsOf(shape) * 4,
    copyInput: () => gather(source, 'float32'),
    out,
    outputBytes,
    allocateOutput: () => allocateBytes(outputBytes),
    arrange: (values, bytes) => ({ values, bytes }),
  };
  return { type, shape, bytes: yield* convert(conversion, watch) };
}

function* dequantizeSteps(q: unknown, given: unknown): Steps<HostArray<Float32Array>> {
  const options = checkConversionOptions(given, 'dequantize');
  const watch = watchOf(options);
  const { type, shape, bytes: blocks } = checkQuantized(q, 'q');
  const out =
    options.out === undefined ? undefined : checkHostOut(options.out, 'out', shape, 'float32');
  requireApart(out, blocks);
  const conversion: Conversion<Uint8Array, TypedData> = {
    type,
    shape,
    borrowed: isResizable(blocks) ? undefined : blocks,
    inputBytes: blocks.length,
    *copyInput() {
      const copy = allocateBytes(this.inputBytes);
      yield* copyInSlices(copy, blocks, 'q.bytes');
      return copy;
    },
    out,
    outputBytes: elementsOf(shape) * 4,
    allocateOutput: () => allocate('float32', elementsOf(shape), 'overwritten'),
    arrange: (bytes, values) => ({ values, bytes }),
  };
  return { data: (yield* convert(conversion, watch)) as Float32Array, shape };
}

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
export function quantize(
  a: HostInput,
  type: WritableType,
  options?: QuantizeOptions,
): Promise<QuantizedArray> {
  return runAsync(quantizeSteps(a, type, options));
}

/** As `quantize`, but blocks the calling thread. */
export function quantizeSync(
  a: HostInput,
  type: WritableType,
  options?: QuantizeOptions,
): QuantizedArray {
  return runSync(quantizeSteps(a, type, options));
}

/** The float32 values of a quantised array of any of the five types, bit for bit as in ggml. */
export function dequantize(
  q: QuantizedArray,
  options?: DequantizeOptions,
): Promise<HostArray<Float32Array>> {
  return runAsync(dequantizeSteps(q, options));
}

/** As `dequantize`, but blocks the calling thread. */
export function dequantizeSync(
  q: QuantizedArray,
  options?: DequantizeOptions,
): HostArray<Float32Array> {
  return runSync(dequantizeSteps(q, options));
}
