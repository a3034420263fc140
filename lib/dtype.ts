// Element types, and the typed arrays that hold them on the host.
import { Buffer, constants } from 'node:buffer';
import { totalmem } from 'node:os';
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
  new (buffer: ArrayBuffer): TypedData;
  readonly BYTES_PER_ELEMENT: number;
}

const ARRAYS: Record<Dtype, TypedDataConstructor> = {
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  float16: Uint16Array,
};

export const DTYPES = Object.keys(ARRAYS) as Dtype[];

/** As Dtype in native/core/params.h, and Element in strided.h. */
export const DTYPE_CODES = { float32: 0, float64: 1, float16: 2, int32: 3 };

export const EPSILON = { float32: 2 ** -23, float64: 2 ** -52 };

export function sizeOf(dtype: Dtype): number {
  return ARRAYS[dtype].BYTES_PER_ELEMENT;
}

/** Of floats. */
export function widestType(
  arrays: readonly ({ readonly dtype: Dtype } | undefined)[],
): 'float32' | 'float64' | 'float16' {
  if (arrays.some((array) => array?.dtype === 'float64')) return 'float64';
  return arrays.some((array) => array?.dtype === 'float32') ? 'float32' : 'float16';
}

export function checkDtype(value: unknown, name: string): Dtype {
  if (DTYPES.includes(value as Dtype)) return value as Dtype;
  throw invalid('ERR_DTYPE', name, `one of ${DTYPES.map(describe).join(', ')}`, describe(value));
}

/** The types in which matrices are factored and solved. */
export type MatrixType = 'float32' | 'float64';

export function checkMatrixType(dtype: Dtype, name: string): MatrixType {
  if (dtype === 'float32' || dtype === 'float64') return dtype;
  throw invalid('ERR_DTYPE', name, 'float32 or float64', dtype);
}

let hostBytes: number | undefined;

/** The host's bytes, or its container's limit. */
export function hostMemory(): number {
  return (hostBytes ??= Math.min(totalmem(), process.constrainedMemory() || Infinity));
}

/** The system would grant more than it has, and kill the process once the pages are touched. */
export function requireHostRoom(bytes: number): void {
  if (bytes <= hostMemory()) return;
  throw new BatchlinError(
    'ERR_OUT_OF_MEMORY',
    `Cannot allocate ${bytes} bytes on the host, which has ${hostMemory()} in all. ` +
      'Work on slices of the batch.',
  );
}

/** Between these sizes calloc clears a block itself. Larger ones are mostly fresh pages. */
const CLEARED_FROM_BYTES = 2 ** 16;
export const CLEARED_UP_TO_BYTES = 2 ** 25;

/** Host memory. An array that is `overwritten` in full before anyone sees it need not be zeroed. */
export function allocate(
  dtype: Dtype,
  length: number,
  content: 'zeros' | 'overwritten' = 'zeros',
): TypedData {
  const bytes = length * sizeOf(dtype);
  requireHostRoom(bytes);
  try {
    if (content === 'overwritten' && bytes >= CLEARED_FROM_BYTES && bytes <= constants.MAX_LENGTH) {
      return new ARRAYS[dtype](Buffer.allocUnsafeSlow(bytes).buffer);
    }
    return new ARRAYS[dtype](length);
  } catch (cause) {
    throw new BatchlinError(
      'ERR_OUT_OF_MEMORY',
      `Cannot allocate a host array of ${length} ${dtype} elements ` +
        `(${bytes} bytes). Work on slices of the batch.`,
      { cause },
    );
  }
}

/** Host bytes that will be overwritten in full. */
export function allocateBytes(length: number): Uint8Array {
  if (length > constants.MAX_LENGTH) {
    throw new BatchlinError(
      'ERR_OUT_OF_MEMORY',
      `Cannot allocate ${length} bytes: a Uint8Array holds at most ${constants.MAX_LENGTH} in ` +
        'this version of Node.js.',
    );
  }
  const { buffer } = allocate('float16', Math.ceil(length / 2), 'overwritten');
  return new Uint8Array(buffer, 0, length);
}

export function arrayOver(dtype: Dtype, buffer: ArrayBuffer): TypedData {
  return new ARRAYS[dtype](buffer);
}
