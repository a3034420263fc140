// Element types, and the typed arrays that hold them on the host.
import { BatchlinError, describe, invalid } from './errors.js';

export interface ArrayOfDtype {
  float32: Float32Array;
  float64: Float64Array;
  int32: Int32Array;
  /** The bits of IEEE half-precision numbers. */
  float16: Uint16Array;
}

export type Dtype = keyof ArrayOfDtype;
export type TypedData = ArrayOfDtype[Dtype];

interface TypedDataConstructor {
  new (length: number): TypedData;
  readonly BYTES_PER_ELEMENT: number;
}

const ARRAYS: Record<Dtype, TypedDataConstructor> = {
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  float16: Uint16Array,
};

export const DTYPES = Object.keys(ARRAYS) as Dtype[];

export function sizeOf(dtype: Dtype): number {
  return ARRAYS[dtype].BYTES_PER_ELEMENT;
}

export function checkDtype(value: unknown, name: string): Dtype {
  if (DTYPES.includes(value as Dtype)) return value as Dtype;
  throw invalid('ERR_DTYPE', name, `one of ${DTYPES.map(describe).join(', ')}`, describe(value));
}

/** Zeroed host memory. */
export function allocate(dtype: Dtype, length: number): TypedData {
  try {
    return new ARRAYS[dtype](length);
  } catch (cause) {
    throw new BatchlinError(
      'ERR_OUT_OF_MEMORY',
      `Cannot allocate a host array of ${length} ${dtype} elements ` +
        `(${length * sizeOf(dtype)} bytes). Work on slices of the batch.`,
      { cause },
    );
  }
}
