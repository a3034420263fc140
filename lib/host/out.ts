// Host memory as the place of a result: the rules of `out`, and the form of what is returned.
import type { Dtype, TypedData } from '../dtype.js';
import { describe, invalid, type BatchlinError } from '../errors.js';
import { requireShape, type Shape } from '../shape.js';
import { isTensor } from '../tensor-checks.js';
import { toSource } from './source.js';
import type { HostArray } from './types.js';

export type Overlap = 'none' | 'partial' | 'exact';

/** How two ranges of one buffer lie. */
export function overlapOf(aStart: number, aBytes: number, bStart: number, bBytes: number): Overlap {
  if (Math.max(aStart, bStart) >= Math.min(aStart + aBytes, bStart + bBytes)) return 'none';
  return aStart === bStart && aBytes === bBytes ? 'exact' : 'partial';
}

export function hostOverlap(a: ArrayBufferView, b: ArrayBufferView): Overlap {
  if (a.buffer !== b.buffer) return 'none';
  return overlapOf(a.byteOffset, a.byteLength, b.byteOffset, b.byteLength);
}

/** `mayCoincide` says that the other's very memory would have been allowed. */
export function forbiddenOverlap(name: string, other: string, mayCoincide = false): BatchlinError {
  const expected = mayCoincide
    ? `either ${other} itself or disjoint from it`
    : `disjoint from ${other}`;
  return invalid(
    'ERR_OPTION',
    name,
    expected,
    `memory that overlaps it${mayCoincide ? ' in part' : ''}`,
  );
}

/** The memory of `value`, once it is known to fit a result exactly. */
export function checkHostOut(value: unknown, name: string, shape: Shape, dtype: Dtype): TypedData {
  const expected = 'a typed array or a contiguous { data, shape }, as the input is on the host';
  if (isTensor(value)) throw invalid('ERR_OPTION', name, expected, 'a tensor');
  const shaped = typeof value === 'object' && value !== null && 'data' in value;
  const bare = { shape: () => shape, dtype };
  const source = shaped || ArrayBuffer.isView(value) ? toSource(value, name, bare) : undefined;
  if (!source?.contiguous) throw invalid('ERR_OPTION', name, expected, describe(value));
  requireShape(name, source.shape, shape);
  if (source.dtype !== dtype) throw invalid('ERR_DTYPE', name, dtype, source.dtype);
  return source.contiguous;
}

export function hostArray(data: TypedData, shape: Shape, dtype: Dtype): HostArray {
  return dtype === 'float16' ? { data, shape: [...shape], dtype } : { data, shape: [...shape] };
}
