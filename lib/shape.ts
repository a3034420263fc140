// Shapes: checking, counting and comparing. A tensor's shape is frozen, which makes the methods of
// arrays slow on it, so what every call runs is written as loops.
import { describe, invalid } from './errors.js';

export type Shape = readonly number[];

export function isCount(value: unknown): value is number {
  return Number.isSafeInteger(value) && (value as number) >= 0;
}

export function elementsOf(shape: Shape): number {
  let elements = 1;
  for (let axis = 0; axis < shape.length; axis++) elements *= shape[axis];
  return elements;
}

/** All but the last two axes. */
export function batchAxesOf(shape: Shape): number[] {
  const axes: number[] = [];
  for (let axis = 0; axis < shape.length - 2; axis++) axes.push(shape[axis]);
  return axes;
}

export function sameShape(a: Shape, b: Shape): boolean {
  if (a.length !== b.length) return false;
  for (let axis = 0; axis < a.length; axis++) if (a[axis] !== b[axis]) return false;
  return true;
}

export function formatShape(shape: Shape): string {
  return `[${shape.join(', ')}]`;
}

/** A copy of `value`, once it is known to be a shape whose byte counts are exact in a number. */
export function checkShape(value: unknown, name: string): number[] {
  const shape: unknown[] | undefined = Array.isArray(value) ? Array.from(value) : undefined;
  if (!shape?.every(isCount)) {
    throw invalid('ERR_SHAPE', name, 'an array of non-negative integers', describe(value));
  }
  if (elementsOf(shape.filter((size) => size > 0)) >= 2 ** 50) {
    throw invalid('ERR_SHAPE', name, 'a shape of fewer than 2^50 elements', formatShape(shape));
  }
  return shape;
}

export function requireShape(name: string, actual: Shape, expected: Shape): void {
  if (sameShape(actual, expected)) return;
  throw invalid('ERR_SHAPE', name, `of shape ${formatShape(expected)}`, formatShape(actual));
}

/** The range of axes that `axis` names: one, or all if it is undefined. */
export function checkAxis(axis: unknown, shape: Shape): [start: number, end: number] {
  const rank = shape.length;
  if (axis === undefined) return [0, rank];
  if (typeof axis === 'number' && Number.isInteger(axis) && axis >= -rank && axis < rank) {
    const start = (axis + rank) % rank;
    return [start, start + 1];
  }
  const range = rank > 0 ? `an integer from ${-rank} to ${rank - 1}, or ` : '';
  const expected = `${range}undefined for all axes of ${formatShape(shape)}`;
  throw invalid('ERR_SHAPE', 'axis', expected, describe(axis));
}

/** An index from 0 to `length`. A negative one counts from the end. */
export function checkBound(value: unknown, name: string, length: number): number {
  if (typeof value === 'number' && Number.isInteger(value) && Math.abs(value) <= length) {
    return value < 0 ? value + length : value + 0;
  }
  throw invalid('ERR_SHAPE', name, `an integer from ${-length} to ${length}`, describe(value));
}

/** Gives n of a shape [..., n, n]. */
export function checkSquare(shape: Shape, name: string): number {
  const rank = shape.length;
  if (rank >= 2 && shape[rank - 1] === shape[rank - 2]) return shape[rank - 1];
  throw invalid('ERR_SHAPE', name, 'of shape [..., n, n]', formatShape(shape));
}

/** The shape that both broadcast to, as in NumPy; undefined if there is none. */
export function broadcastShapes(a: Shape, b: Shape): number[] | undefined {
  const shape: number[] = [];
  for (let back = Math.max(a.length, b.length); back > 0; back--) {
    const one = back > a.length ? 1 : a[a.length - back];
    const other = back > b.length ? 1 : b[b.length - back];
    if (one !== other && one !== 1 && other !== 1) return undefined;
    shape.push(one === 1 ? other : one);
  }
  return shape;
}

export function requireBroadcast(name: string, actual: Shape, to: Shape): void {
  if (sameShape(broadcastShapes(actual, to) ?? actual, to)) return;
  const expected = `of a shape that broadcasts to ${formatShape(to)}`;
  throw invalid('ERR_SHAPE', name, expected, formatShape(actual));
}

/** The strides, in elements, of a row-major array that is broadcast to `rank` axes. */
export function broadcastStrides(shape: Shape, rank: number): number[] {
  const strides: number[] = [];
  while (strides.length < rank) strides.push(0);
  for (let back = 1, stride = 1; back <= shape.length; back++) {
    const size = shape[shape.length - back];
    if (size !== 1) strides[rank - back] = stride;
    stride *= size;
  }
  return strides;
}

/** Drops axes of size 1, and joins neighbours that every operand's strides step through as one. */
export function coalesce(sizes: number[], operands: readonly number[][]): void {
  for (let axis = sizes.length - 1; axis >= 0; axis--) {
    const inner = sizes[axis + 1];
    const joins =
      axis + 1 < sizes.length &&
      operands.every((strides) => strides[axis] === strides[axis + 1] * inner);
    if (joins) sizes[axis + 1] *= sizes[axis];
    else if (sizes[axis] !== 1) continue;
    sizes.splice(axis, 1);
    for (const strides of operands) strides.splice(axis, 1);
  }
}

/** `requested`, with its -1 replaced so that it has as many elements as `current`. */
export function inferShape(requested: unknown, current: Shape): number[] {
  const elements = elementsOf(current);
  const shape: unknown[] | undefined = Array.isArray(requested) ? Array.from(requested) : undefined;
  if (shape?.every((size) => isCount(size) || size === -1)) {
    const free = shape.indexOf(-1);
    if (free >= 0) shape[free] = Math.abs(elements / elementsOf(shape));
    if (shape.every(isCount) && elementsOf(shape) === elements) return checkShape(shape, 'shape');
  }
  const expected = `sizes whose product is ${elements}, of which one may be -1`;
  throw invalid('ERR_SHAPE', 'shape', expected, describe(requested));
}
