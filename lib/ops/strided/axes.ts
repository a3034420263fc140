// The arguments that name axes.
import { describe, invalid } from '../../errors.js';
import { elementsOf, formatShape, type Shape } from '../../shape.js';

function indexOf(axis: unknown, rank: number): number | undefined {
  const valid = typeof axis === 'number' && Number.isInteger(axis) && axis >= -rank && axis < rank;
  return valid ? (axis + rank) % rank : undefined;
}

/** One axis, from 0. `rank` is that of the shape unless the axis is a new one. */
export function checkOneAxis(axis: unknown, shape: Shape, rank = shape.length): number {
  const index = indexOf(axis, rank);
  if (index !== undefined) return index;
  const expected =
    rank > 0
      ? `an integer from ${-rank} to ${rank - 1}, for ${formatShape(shape)}`
      : 'an axis of the tensor, which has rank 0';
  throw invalid('ERR_SHAPE', 'axis', expected, describe(axis));
}

/** Different axes, from 0 and in their given order. With `all`, each one must be there. */
export function checkAxisList(value: unknown, name: string, shape: Shape, all = false): number[] {
  const rank = shape.length;
  if (Array.isArray(value) && value.length <= rank && (!all || value.length === rank)) {
    const axes = Array.from(value, (axis) => indexOf(axis, rank) ?? -1);
    if (axes.every((axis, at) => axis >= 0 && axes.indexOf(axis) === at)) return axes;
  }
  const expected = `a list of ${all ? `all ${rank}` : 'different'} axes of ${formatShape(shape)}`;
  throw invalid('ERR_SHAPE', name, expected, describe(value));
}

/** The elements of the axes before `start`, of those up to `end`, and of the rest. */
export function sizesAround(
  shape: Shape,
  start: number,
  end = start + 1,
): [before: number, within: number, after: number] {
  return [
    elementsOf(shape.slice(0, start)),
    elementsOf(shape.slice(start, end)),
    elementsOf(shape.slice(end)),
  ];
}
