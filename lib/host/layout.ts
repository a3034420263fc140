// Where the elements of a { data, shape } lie in its data, by the fields that each library uses.
import { describe, invalid } from '../errors.js';
import { elementsOf, formatShape, isCount, type Shape } from '../shape.js';

/** Element [i, j, ...] is data[offset + i * strides[0] + j * strides[1] + ...]. */
export interface Layout {
  readonly strides: Shape;
  readonly offset: number;
}

type Fields = Readonly<Record<string, unknown>>;
type Data = ArrayLike<unknown> & { readonly BYTES_PER_ELEMENT?: number };

export function rowMajorStrides(shape: Shape): number[] {
  return shape.map((_, axis) => elementsOf(shape.slice(axis + 1)));
}

function checkStrides(value: unknown, shape: Shape, name: string): number[] {
  if (Array.isArray(value) && value.length === shape.length) {
    const strides: unknown[] = Array.from(value);
    if (strides.every(Number.isSafeInteger)) return strides as number[];
  }
  throw invalid('ERR_SHAPE', name, `${shape.length} integers`, describe(value));
}

/** Undefined where the value only repeats that the elements are row-major. */
function stridesOf(value: Fields, shape: Shape, name: string): number[] | undefined {
  const { stride, strides, order } = value;
  if (stride !== undefined) return checkStrides(stride, shape, `${name}.stride`);
  if (strides === undefined || strides === null) {
    if (order !== 'column-major') return undefined;
    return shape.map((_, axis) => elementsOf(shape.slice(0, axis)));
  }
  // stdlib gives a scalar one stride, and TensorFlow.js leaves out that of the last axis.
  if (shape.length === 0) return undefined;
  const allButLast = rowMajorStrides(shape).slice(0, -1);
  if (Array.isArray(strides) && strides.join() === allButLast.join()) return undefined;
  return checkStrides(strides, shape, `${name}.strides`);
}

function offsetOf(value: Fields, name: string): number | undefined {
  // numpy-ts has it in `storage`.
  const { offset = (value.storage as Fields | null | undefined)?.offset } = value;
  if (offset === undefined || isCount(offset)) return offset;
  throw invalid('ERR_SHAPE', `${name}.offset`, 'a non-negative integer', describe(offset));
}

/** The least and the greatest index of a view that has elements. */
function spanOf(shape: Shape, { strides, offset }: Layout): [lowest: number, highest: number] {
  const reaches = shape.map((size, axis) => (size - 1) * strides[axis]);
  return [
    reaches.reduce((sum, reach) => sum + Math.min(reach, 0), offset),
    reaches.reduce((sum, reach) => sum + Math.max(reach, 0), offset),
  ];
}

/** The reading of `strides`, as elements or as bytes, by which a view spans exactly its data. */
function spanningAll(data: Data, shape: Shape, given: Shape): Layout | undefined {
  return [1, data.BYTES_PER_ELEMENT ?? 1]
    .map((unit) => ({ strides: given.map((stride) => stride / unit), offset: 0 }))
    .find((layout) => {
      const [lowest, highest] = spanOf(shape, layout);
      return layout.strides.every(Number.isInteger) && lowest === 0 && highest === data.length - 1;
    });
}

/** Undefined for data that is exactly the elements, row-major. Refuses a view that leaves its data. */
export function layoutOf(
  value: Fields,
  data: Data,
  shape: Shape,
  name: string,
): Layout | undefined {
  const elements = elementsOf(shape);
  const [strides, offset] = [stridesOf(value, shape, name), offsetOf(value, name)];
  const isView = value.strides !== undefined && offset !== undefined;
  if (!strides && !offset && !isView) {
    if (data.length === elements) return undefined;
    const expected = `of length ${elements} for shape ${formatShape(shape)}`;
    throw invalid('ERR_SHAPE', `${name}.data`, expected, `length ${data.length}`);
  }

  const layout = { strides: strides ?? rowMajorStrides(shape), offset: offset ?? 0 };
  if (elements === 0) return layout;
  const [lowest, highest] = spanOf(shape, layout);
  const within = lowest >= 0 && highest < data.length;
  // A library with `strides` may keep its offset out of sight, so none is assumed.
  if (within && (offset !== undefined || value.stride !== undefined)) return layout;
  const whole = value.stride === undefined && !offset && spanningAll(data, shape, layout.strides);
  if (whole) return whole;
  const expected = within
    ? `a view with an offset, or one that spans all its ${data.length} elements of data`
    : `a view within its ${data.length} elements of data, with strides in elements`;
  throw invalid('ERR_SHAPE', name, expected, `one that spans indices ${lowest} to ${highest}`);
}
