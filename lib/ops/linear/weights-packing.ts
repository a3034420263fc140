// How quantised weights lie in a device's memory, and the calls that put them there.
import type { Device } from '../../device.js';
import { invalid } from '../../errors.js';
import { planRunRows, RUN_ALIGNMENT } from '../../plan/linear.js';
import { QUANTIZED_TYPES, quantizedBytes, type QuantizedType } from '../../quantised/formats.js';
import type { InBuffer, WeightsArguments } from '../../runtime/operations.js';
import type { Call } from '../../runtime/queue.js';
import { elementsOf, formatShape, type Shape } from '../../shape.js';

/** A matrix that is packed by itself starts on a multiple of this many bytes. */
const MATRIX_ALIGNMENT = 256;

export function requireSomeBlocks(shape: Shape): void {
  if (elementsOf(shape) > 0) return;
  throw invalid('ERR_SHAPE', 'quantised weights', 'of positive sizes', formatShape(shape));
}

export function weightsArguments(
  type: QuantizedType,
  n: number,
  k: number,
  promoted: boolean,
): WeightsArguments {
  return [QUANTIZED_TYPES.indexOf(type), n, k, promoted];
}

export interface Run {
  readonly blocks: Uint8Array;
  /** Takes `blocks`, or a copy of them. */
  call(blocks: Uint8Array, to: InBuffer): Call;
}

/** Of a matrix, or of a stack, each of whose experts lies as a matrix of its own would. */
export class Packing {
  /** Bytes from one expert to the next. */
  readonly stride: number;
  readonly bytes: number;
  /** The rows that cross to the device at once. */
  readonly runRows: number;
  readonly #pieces: number;
  readonly #piece: WeightsArguments;
  readonly #rowBytes: number;

  /** A stack is never `promoted`. */
  constructor(device: Device, type: QuantizedType, shape: Shape, promoted: boolean) {
    const [experts, n, k] = shape.length === 3 ? shape : [1, ...shape];
    const each = device.queue.native.packedBytes(...weightsArguments(type, n, k, promoted));
    // No back end pads such experts, so together they lie as one tall matrix does.
    const joined = n % RUN_ALIGNMENT === 0;
    this.stride = joined ? each : Math.ceil(each / MATRIX_ALIGNMENT) * MATRIX_ALIGNMENT;
    this.bytes = (experts - 1) * this.stride + each;
    this.#pieces = joined ? 1 : experts;
    this.#piece = weightsArguments(type, joined ? experts * n : n, k, promoted);
    this.#rowBytes = quantizedBytes(type, [k], 'weights');
    this.runRows = planRunRows(this.#rowBytes);
  }

  *runs(bytes: Uint8Array): Generator<Run> {
    const [shape, rowBytes] = [this.#piece, this.#rowBytes];
    const [n, runRows] = [shape[1], this.runRows];
    for (let piece = 0; piece < this.#pieces; piece++) {
      const skipped = piece * this.stride;
      for (let first = 0; first < n; first += runRows) {
        const rows = Math.min(runRows, n - first);
        const start = (piece * n + first) * rowBytes;
        yield {
          blocks: bytes.subarray(start, start + rows * rowBytes),
          call:
            (blocks, [to, offset]) =>
            (native, reported) =>
              native.packWeights(reported, ...shape, to, offset + skipped, first, rows, blocks),
        };
      }
    }
  }
}
