// The arrays that readers fill.
import { setImmediate } from 'node:timers/promises';

import { hostMemory } from '../dtype.js';
import { BatchlinError } from '../errors.js';
import type { HostArray } from '../host/types.js';
import { elementsOf } from '../shape.js';
import type { Labels } from './csv-labels.js';

export const ARRAY_TYPES = { float32: Float32Array, float64: Float64Array, int32: Int32Array };

export interface FileArrays {
  float32: Float32Array;
  float64: Float64Array;
  int32: Int32Array;
}

export type FileDtype = keyof FileArrays;

export interface FileArray<T extends FileDtype = FileDtype> extends HostArray<FileArrays[T]> {
  dtype: T;
  /** From a table that has them. */
  labels?: Labels;
}

/** Zeros. Pages are mapped on first touch, so a size past the memory would only fail later. */
export function allocate(source: { name: string }, shape: number[], dtype: FileDtype): FileArray {
  const length = elementsOf(shape);
  const bytes = length * ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;
  const memory = hostMemory();
  const gibibytes = (count: number): string => `${(count / 2 ** 30).toFixed(1)} GiB`;
  const tooLarge = (why: string, options?: ErrorOptions): BatchlinError =>
    new BatchlinError(
      'ERR_OUT_OF_MEMORY',
      `${source.name} declares a ${shape.join(' × ')} array, which takes ${gibibytes(bytes)} as ` +
        `dense ${dtype}, but ${why}.`,
      options,
    );
  if (bytes > memory) throw tooLarge(`there is only ${gibibytes(memory)} of memory`);
  try {
    return { data: new ARRAY_TYPES[dtype](length), shape, dtype };
  } catch (cause) {
    throw tooLarge('Node.js cannot allocate an array of that size', { cause });
  }
}

/** Whether storing `value` would at most round a float. */
export function fits(value: number, dtype: FileDtype): boolean {
  if (dtype === 'int32') return (value | 0) === value;
  return dtype === 'float64' || Number.isFinite(Math.fround(value)) || !Number.isFinite(value);
}

const BLOCK_ELEMENTS = 2 ** 17;

type Block = ArrayBuffer & { resize(bytes: number): void };

/**
 * Numbers whose count is not known until the last. Its blocks are resizable, since shrinking one
 * gives its pages back at once: moving the numbers to their array takes hardly any more memory.
 */
export class Pile {
  readonly #blocks: FileArrays[FileDtype][] = [];
  #length = 0;

  constructor(
    private readonly source: { name: string },
    private readonly dtype: FileDtype,
  ) {}

  push(value: number): void {
    const at = this.#length++ % BLOCK_ELEMENTS;
    if (at === 0) this.#grow();
    this.#blocks[this.#blocks.length - 1][at] = value;
  }

  /** Gives the numbers in order, a run at a time. Each run is gone once the next is asked for. */
  async *drain(): AsyncGenerator<FileArrays[FileDtype]> {
    for (const [at, block] of this.#blocks.entries()) {
      yield block.subarray(0, Math.min(BLOCK_ELEMENTS, this.#length - at * BLOCK_ELEMENTS));
      (block.buffer as Block).resize(0);
      await setImmediate();
    }
  }

  #grow(): void {
    const Type = ARRAY_TYPES[this.dtype];
    const bytes = BLOCK_ELEMENTS * Type.BYTES_PER_ELEMENT;
    if (this.#blocks.length * bytes > hostMemory()) {
      const message = `${this.source.name} has more numbers than the memory can hold.`;
      throw new BatchlinError('ERR_OUT_OF_MEMORY', message);
    }
    const buffer = Reflect.construct(ArrayBuffer, [bytes, { maxByteLength: bytes }]) as Block;
    this.#blocks.push(new Type(buffer, 0, BLOCK_ELEMENTS));
  }
}
