// The arrays that readers fill.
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
  /** From a CSV or TSV file that has them. */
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
