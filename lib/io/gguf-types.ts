// The tensor types of GGUF by name, those that can be read, and the room that they take.
import { sizeOf, type Dtype } from '../dtype.js';
import { FORMATS, QUANTIZED_TYPES, type QuantizedType } from '../quantised/formats.js';

/** By ggml's number. A dash stands for one that has been withdrawn. */
const TYPE_NAMES = `
  F32 F16 Q4_0 Q4_1 - - Q5_0 Q5_1 Q8_0 Q8_1
  Q2_K Q3_K Q4_K Q5_K Q6_K Q8_K IQ2_XXS IQ2_XS IQ3_XXS IQ1_S
  IQ4_NL IQ3_S IQ2_S IQ4_XS I8 I16 I32 I64 F64 IQ1_M
  BF16 - - - TQ1_0 TQ2_0 - - - MXFP4
  NVFP4 Q1_0 Q2_0`
  .trim()
  .split(/\s+/);

export function nameOfType(id: number): string {
  return (TYPE_NAMES.at(id) ?? '-') === '-' ? `type ${id}` : TYPE_NAMES[id];
}

/** The host array that holds each plain type's bits. */
export const STORED_AS = {
  F32: 'float32',
  F64: 'float64',
  I32: 'int32',
  F16: 'float16',
  BF16: 'float16',
} as const satisfies Record<string, Dtype>;

export const READABLE_TYPES = [...QUANTIZED_TYPES, ...Object.keys(STORED_AS)];

/** The weights and bytes of a block, for the types that are listed but cannot be read. */
const UNREAD: Partial<Record<string, readonly [weights: number, bytes: number]>> = {
  I8: [1, 1],
  I16: [1, 2],
  I64: [1, 8],
  IQ1_M: [256, 56],
  IQ1_S: [256, 50],
  IQ2_S: [256, 82],
  IQ2_XS: [256, 74],
  IQ2_XXS: [256, 66],
  IQ3_S: [256, 110],
  IQ3_XXS: [256, 98],
  NVFP4: [64, 36],
  Q1_0: [128, 18],
  Q2_0: [64, 18],
  Q8_1: [32, 36],
  Q8_K: [256, 292],
  TQ1_0: [256, 54],
};

export function isPlain(type: string): type is keyof typeof STORED_AS {
  return Object.hasOwn(STORED_AS, type);
}

export function isBlockType(type: string): type is QuantizedType {
  return Object.hasOwn(FORMATS, type);
}

/** Undefined for a type that has no name. */
export function blockOf(type: string): { weights: number; bytes: number } | undefined {
  if (isPlain(type)) return { weights: 1, bytes: sizeOf(STORED_AS[type]) };
  if (isBlockType(type)) return FORMATS[type];
  const sizes = UNREAD[type];
  return sizes && { weights: sizes[0], bytes: sizes[1] };
}
