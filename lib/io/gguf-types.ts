// The tensor types of GGUF that can be read, and the room that they take in a file.
import { sizeOf, type Dtype } from '../dtype.js';
import { FORMATS, QUANTIZED_TYPES, type QuantizedType } from '../quantised/formats.js';

/** The host array that holds each plain type's bits. */
export const STORED_AS = {
  F32: 'float32',
  F64: 'float64',
  I32: 'int32',
  F16: 'float16',
  BF16: 'float16',
} as const satisfies Record<string, Dtype>;

export const READABLE_TYPES = [...QUANTIZED_TYPES, ...Object.keys(STORED_AS)];

export function isPlain(type: string): type is keyof typeof STORED_AS {
  return Object.hasOwn(STORED_AS, type);
}

export function isBlockType(type: string): type is QuantizedType {
  return Object.hasOwn(FORMATS, type);
}

/** Undefined for a type that cannot be read. */
export function blockOf(type: string): { weights: number; bytes: number } | undefined {
  if (isPlain(type)) return { weights: 1, bytes: sizeOf(STORED_AS[type]) };
  return isBlockType(type) ? FORMATS[type] : undefined;
}
