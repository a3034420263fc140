// The weights of a layer, as a device holds them.
import { inspect } from 'node:util';
import type { Device } from './device.js';
import type { Dtype, TypedData } from './dtype.js';
import { BatchlinError } from './errors.js';
import { QUANTIZED_TYPES, type QuantizedType } from './quantised/formats.js';
import { refuseInCapture } from './runtime/capture.js';
import { Storage } from './runtime/storage.js';
import { formatShape, type Shape } from './shape.js';

export interface WeightsOptions {
  /** False keeps a copy on the host, which each call streams to the device. True by default. */
  resident?: boolean;
  /** Adds a float16 copy of resident quantised weights, for speed with many rows of x. */
  promote?: 'float16';
}

/** @internal Device memory; or on the host, GGUF blocks or dense elements. */
export type Holding = Storage | Uint8Array | TypedData;

/** Comes from device.uploadWeights. */
export class Weights {
  readonly device: Device;
  /** [N, K], or [experts, N, K]. */
  readonly shape: Shape;
  readonly type: QuantizedType | Dtype;
  readonly resident: boolean;
  /** @internal Whether `promote` was asked for; the device may have no use for it. */
  readonly promote: boolean;
  #holding: Holding | undefined;

  /** @internal Takes over one use of a storage, and freezes `shape`. */
  constructor(
    device: Device,
    shape: Shape,
    type: QuantizedType | Dtype,
    holding: Holding,
    promote = false,
  ) {
    this.device = device;
    this.shape = Object.freeze(shape);
    this.type = type;
    this.resident = holding instanceof Storage;
    this.promote = promote;
    this.#holding = holding;
  }

  get disposed(): boolean {
    return this.#holding === undefined;
  }

  /** Frees the memory once queued work is done with it. Safe to repeat. */
  dispose(): void {
    if (this.#holding instanceof Storage) this.#holding.release();
    this.#holding = undefined;
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  [inspect.custom](): string {
    const place = this.disposed ? 'disposed' : `${this.resident ? 'on' : 'for'} ${this.device.id}`;
    return `Weights(${this.type} ${formatShape(this.shape)} ${place})`;
  }

  /** @internal */
  holding(name = 'weights'): Holding {
    if (!this.resident) {
      refuseInCapture('weights with resident: false', 'they come from the host', this.device.queue);
    }
    if (this.#holding) return this.#holding;
    throw new BatchlinError('ERR_DISPOSED', `Expected ${name} to be live, but they were disposed.`);
  }
}

/** @internal */
export interface QuantizedWeights extends Weights {
  readonly type: QuantizedType;
  holding(): Storage | Uint8Array;
}

/** @internal */
export function isQuantizedWeights(value: unknown): value is QuantizedWeights {
  return value instanceof Weights && QUANTIZED_TYPES.includes(value.type as QuantizedType);
}
