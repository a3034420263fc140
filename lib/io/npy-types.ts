// The element types of .npy files, and how their bytes become numbers.
import { endianness } from 'node:os';

import { BatchlinError, describe } from '../errors.js';
import { fromFloat16 } from '../host/float16.js';
import type { FileDtype } from './dense.js';
import { piecesOf, type RangeFile } from './ranges.js';

const NATIVE = endianness() === 'LE' ? '<' : '>';

export const DESCR_OF = { float32: `${NATIVE}f4`, float64: `${NATIVE}f8`, int32: `${NATIVE}i4` };

/** Each code's array, and the narrowest dtype that holds its values. */
const CODES = {
  b1: [Uint8Array, 'int32'],
  f2: [Uint16Array, 'float32'],
  f4: [Float32Array, 'float32'],
  f8: [Float64Array, 'float64'],
  i1: [Int8Array, 'int32'],
  i2: [Int16Array, 'int32'],
  i4: [Int32Array, 'int32'],
  i8: [BigInt64Array, 'float64'],
  u1: [Uint8Array, 'int32'],
  u2: [Uint16Array, 'int32'],
  u4: [Uint32Array, 'float64'],
  u8: [BigUint64Array, 'float64'],
} as const;

const REFUSED: readonly (readonly [RegExp, string])[] = [
  [/^c\d/, 'complex numbers'],
  [/^f1[26]$/, 'long doubles'],
  [/^O/, 'pickled Python objects'],
  [/^[SUa]\d/, 'strings'],
  [/^[mM]8/, 'dates or times'],
  [/^V\d/, 'raw bytes'],
];

export interface StoredType {
  readonly code: keyof typeof CODES;
  readonly bytes: number;
  /** The byte order is not this machine's. */
  readonly swapped: boolean;
  readonly dtype: FileDtype;
}

export function storedType(descr: string, file: RangeFile): StoredType {
  const name = descr.replace(/^[<>|=]/, '').replace(/^\?$/, 'b1');
  if (!Object.hasOwn(CODES, name)) {
    const what = REFUSED.find(([pattern]) => pattern.test(name))?.[1] ?? 'an unknown type';
    throw file.fault(
      `holds ${what} (${describe(descr)}), but only floats and integers of up to 64 bits, and booleans, can be read`,
    );
  }
  const code = name as StoredType['code'];
  const [{ BYTES_PER_ELEMENT: bytes }, dtype] = CODES[code];
  return { code, bytes, dtype, swapped: bytes > 1 && /^[<>]/.test(descr) && descr[0] !== NATIVE };
}

/** Whether the file's bytes are those of an array of `dtype`, but perhaps for their order. */
export function isStoredAs(type: StoredType, dtype: FileDtype): boolean {
  return DESCR_OF[dtype].endsWith(type.code);
}

/** Reads elements at a position in bytes, into this machine's byte order. */
export async function fillNative(
  file: RangeFile,
  type: StoredType,
  to: ArrayBufferView,
  position: number,
): Promise<void> {
  for (const piece of piecesOf(to)) {
    await file.fill(piece, position + piece.byteOffset - to.byteOffset);
    if (type.swapped) piece[type.bytes === 2 ? 'swap16' : type.bytes === 4 ? 'swap32' : 'swap64']();
  }
}

/** Reads `length` elements. The result gives each by its index, exactly, or throws. */
export async function readRun(
  file: RangeFile,
  type: StoredType,
  position: number,
  length: number,
): Promise<(index: number) => number> {
  const run = new CODES[type.code][0](length);
  await fillNative(file, type, run, position);
  if (run instanceof BigInt64Array || run instanceof BigUint64Array) {
    return (index) => {
      const value = Number(run[index]);
      if (Number.isSafeInteger(value) || BigInt(value) === run[index]) return value;
      throw new BatchlinError(
        'ERR_DTYPE',
        `${file.name} holds the integer ${run[index]}, which float64 would round. ` +
          'If that is acceptable, save the array as floats.',
      );
    };
  }
  if (type.code === 'b1') return (index) => Math.min(run[index], 1);
  return type.code === 'f2' ? (index) => fromFloat16(run[index]) : (index) => run[index];
}
