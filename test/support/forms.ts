// The same host array in each form that the library takes.
import type { FloatArray } from './oracle.js';
import { resizable } from './samples.js';

export interface Plain {
  data: FloatArray;
  shape: number[];
}

/** The flat index of each element of a strided view, in row-major order. */
export function indicesOf(shape: number[], stride: number[], offset: number): number[] {
  return shape.reduce(
    (starts, size, axis) =>
      starts.flatMap((start) => Array.from({ length: size }, (_, i) => start + i * stride[axis])),
    [offset],
  );
}

/** A copy that starts `skipped` elements into a buffer made by `allocate`. */
function copyInto(
  allocate: (bytes: number) => ArrayBufferLike,
  data: FloatArray,
  skipped = 0,
): FloatArray {
  const start = skipped * data.BYTES_PER_ELEMENT;
  const buffer = allocate(start + data.byteLength);
  const copy = Reflect.construct(data.constructor, [buffer, start, data.length]) as FloatArray;
  copy.set(data);
  return copy;
}

/** Column-major, every axis reversed, and a NaN between any two elements. */
function scattered({ data, shape }: Plain): object {
  const stride = shape.map((_, axis) => shape.slice(0, axis).reduce((a, b) => a * b, -2));
  const offset = 2 * data.length;
  const spread = (Reflect.construct(data.constructor, [offset + 1]) as FloatArray).fill(NaN);
  indicesOf(shape, stride, offset).forEach((at, i) => (spread[at] = data[i]));
  return { data: spread, shape, stride, offset };
}

function nested({ data, shape: [length, ...rest] }: Plain): unknown[] {
  const size = data.length / length;
  return Array.from({ length }, (_, i) =>
    rest.length === 0
      ? data[i]
      : nested({ data: data.subarray(i * size, (i + 1) * size), shape: rest }),
  );
}

/** JavaScript numbers are float64, and empty nested arrays lose their inner axes. */
const nestable = ({ data }: Plain): boolean => data instanceof Float64Array && data.length > 0;

/** Each gives an input that shares no memory with `a`, or undefined if it cannot express `a`. */
export const forms = {
  plain: ({ data, shape }) => ({ data: data.slice(), shape }),
  bare: ({ data, shape }) => (shape.length === 3 && data.length > 0 ? data.slice() : undefined),
  dims: ({ data, shape }) => ({ data: data.slice(), dims: shape }),
  unaligned: ({ data, shape }) => ({
    data: copyInto((bytes) => new ArrayBuffer(bytes), data, 1),
    shape,
  }),
  shared: ({ data, shape }) => ({
    data: copyInto((bytes) => new SharedArrayBuffer(bytes), data),
    shape,
  }),
  resizable: ({ data, shape }) => ({ data: copyInto(resizable, data), shape }),
  scattered,
  nested: (a) => (nestable(a) ? nested(a) : undefined),
  numbers: (a) => (nestable(a) ? { data: Array.from(a.data), shape: a.shape } : undefined),
  to2DArray: (a) =>
    nestable(a) && a.shape.length === 2 ? { to2DArray: () => nested(a) } : undefined,
} satisfies Record<string, (a: Plain) => object | undefined>;

/** Those that can also receive a result. */
export const OUT_FORMS = ['plain', 'unaligned', 'shared', 'resizable'] as const;
