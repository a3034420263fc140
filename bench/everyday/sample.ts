// Reads a few elements, rows or columns of a tensor, and holds an error to its bound.
import type { Tensor } from 'batchlin';

import { owning } from '../owning.js';
import type { Float } from '../products/inputs.js';
import { lineOf, spread } from '../products/reference.js';
import { figure } from '../report.js';

export const EPSILON: Record<Float, number> = {
  float16: 2 ** -10,
  float32: 2 ** -23,
  float64: 2 ** -52,
};

const MOST_LINES = 6;
const MOST_ELEMENTS = 2 ** 18;

/** Which of `count` lines to check: fewer if they are long, but always the first and the last. */
export function someLines(count: number, length: number): number[] {
  return spread(count, Math.min(MOST_LINES, Math.max(2, Math.floor(MOST_ELEMENTS / length))));
}

/** The chosen rows of the tensor, seen as rows of `length`. */
export function readRows(tensor: Tensor, length: number, rows: number[]): Promise<Float64Array[]> {
  return owning((own) => {
    const matrix = own(tensor.reshape([-1, length]));
    return Promise.all(
      rows.map(async (row) =>
        lineOf(await own(matrix.slice(row, row + 1)).read(), { start: 0, step: 1, length }),
      ),
    );
  });
}

/** By their flat indices. */
export async function readElements(tensor: Tensor, indices: number[]): Promise<number[]> {
  return (await readRows(tensor, 1, indices)).map(([value]) => value);
}

/** The chosen rows or columns of one member of a batch. A lone matrix stands for every member. */
export function readLines(
  tensor: Tensor,
  member: number,
  way: 'rows' | 'columns',
  lines: number[],
): Promise<Float64Array[]> {
  return owning((own) => {
    const matrix = tensor.shape.length > 2 ? own(tensor.slice(member, member + 1)) : tensor;
    const turned = way === 'rows' ? matrix : own(matrix.transpose());
    return readRows(turned, turned.shape[turned.shape.length - 1], lines);
  });
}

/** Where the chosen rows and columns of one member cross, row by row. */
export function readCrossings(
  tensor: Tensor,
  member: number,
  rows: number[],
  columns: number[],
): Promise<number[][]> {
  const [m, n] = tensor.shape.slice(-2);
  const indicesOf = (i: number): number[] => columns.map((j) => (member * m + i) * n + j);
  return Promise.all(rows.map((i) => readElements(tensor, indicesOf(i))));
}

/** The distance from `exact`, less what storing a float16 result may add. */
export function missOf(value: number, exact: number, dtype: Float): number {
  const rounding = dtype === 'float16' ? Math.max(2 ** -11 * Math.abs(exact), 2 ** -25) : 0;
  return Math.max(0, Math.abs(value - exact) - rounding);
}

/** The ε of the arithmetic behind a result: float16 is computed in float32. */
export function workingEpsilon(dtype: Float): number {
  return EPSILON[dtype === 'float16' ? 'float32' : dtype];
}

/** Gives the worst of the errors, or throws if one is NaN or past the bound. */
export function worstWithin(errors: number[], bound: number): number {
  const worst = Math.max(...errors);
  if (worst <= bound) return worst;
  throw new Error(`an error of ${figure(worst)} ε, past ${figure(bound)}`);
}
