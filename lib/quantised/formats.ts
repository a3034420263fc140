// GGUF's block formats, and the check of an array that claims to be in one.
import { types } from 'node:util';
import { describe, invalid } from '../errors.js';
import { checkShape, elementsOf, formatShape, requireShape, type Shape } from '../shape.js';

/** The weights and bytes of a block, in the order of BlockFormat in native/core/block_formats.h. */
export const FORMATS = {
  Q4_K: { weights: 256, bytes: 144 },
  Q6_K: { weights: 256, bytes: 210 },
  Q8_0: { weights: 32, bytes: 34 },
  Q5_0: { weights: 32, bytes: 22 },
  TQ2_0: { weights: 256, bytes: 66 },
  Q5_K: { weights: 256, bytes: 176 },
  Q3_K: { weights: 256, bytes: 110 },
  Q2_K: { weights: 256, bytes: 84 },
  Q4_0: { weights: 32, bytes: 18 },
  Q4_1: { weights: 32, bytes: 20 },
  Q5_1: { weights: 32, bytes: 24 },
  IQ4_NL: { weights: 32, bytes: 18 },
  IQ4_XS: { weights: 256, bytes: 136 },
  MXFP4: { weights: 32, bytes: 17 },
} as const;

export type QuantizedType = keyof typeof FORMATS;

/** A type's index here is its BlockFormat. */
export const QUANTIZED_TYPES = Object.keys(FORMATS) as readonly QuantizedType[];

/** Weights as a GGUF file holds them: row-major, each row of the last axis a run of whole blocks. */
export interface QuantizedArray {
  type: QuantizedType;
  shape: number[];
  bytes: Uint8Array;
}

/** Whether `value` is meant as a quantised array, sound or not. */
export function isQuantized(value: unknown): boolean {
  return typeof value === 'object' && value !== null && 'type' in value && 'bytes' in value;
}

export function checkQuantizedType(
  value: unknown,
  name: string,
  choices = QUANTIZED_TYPES,
): QuantizedType {
  if (choices.includes(value as QuantizedType)) return value as QuantizedType;
  throw invalid('ERR_DTYPE', name, `one of ${choices.map(describe).join(', ')}`, describe(value));
}

/** The bytes that `shape` takes as `type`. Throws unless its rows are whole blocks. */
export function quantizedBytes(type: QuantizedType, shape: Shape, name: string): number {
  const { weights, bytes } = FORMATS[type];
  const k = shape.at(-1);
  if (k !== undefined && k % weights === 0) return (elementsOf(shape) / weights) * bytes;
  const expected = `of shape [..., K] with K a multiple of ${weights}, the block of ${type}`;
  throw invalid('ERR_SHAPE', name, expected, formatShape(shape));
}

/** `value`, once it is known to hold exactly the blocks of `shape`. */
export function checkBlocks(
  value: unknown,
  type: QuantizedType,
  shape: Shape,
  name: string,
): Uint8Array {
  if (!types.isUint8Array(value)) throw invalid('ERR_DTYPE', name, 'a Uint8Array', describe(value));
  const length = quantizedBytes(type, shape, name);
  if (value.length === length) return value;
  const expected = `${length} bytes long for ${type} of shape ${formatShape(shape)}`;
  throw invalid('ERR_SHAPE', name, expected, `${value.length} bytes`);
}

/** `value`, with its own copy of the shape, once its type, shape and bytes are known to agree. */
export function checkQuantized(value: unknown, name: string): QuantizedArray {
  if (!isQuantized(value)) {
    throw invalid('ERR_DTYPE', name, 'a quantised array, { type, shape, bytes }', describe(value));
  }
  const fields = value as Record<string, unknown>;
  const type = checkQuantizedType(fields.type, `${name}.type`);
  const shape = checkShape(fields.shape, `${name}.shape`);
  quantizedBytes(type, shape, name);
  return { type, shape, bytes: checkBlocks(fields.bytes, type, shape, `${name}.bytes`) };
}

/** The bytes of an `out` for blocks: a Uint8Array, or a quantised array of this type and shape. */
export function checkBlocksOut(value: unknown, type: QuantizedType, shape: Shape): Uint8Array {
  if (!isQuantized(value)) return checkBlocks(value, type, shape, 'out');
  const out = checkQuantized(value, 'out');
  if (out.type !== type) throw invalid('ERR_DTYPE', 'out.type', describe(type), describe(out.type));
  requireShape('out', out.shape, shape);
  return out.bytes;
}
