// LAPACK's test ratios, in float64 and at any scale, and the plain matrix algebra behind them.
//
// A ratio is an error in units of what rounding alone explains. NaN anywhere makes it Infinity.
import type { FloatType } from './oracle.js';

export const EPSILON: Readonly<Record<FloatType, number>> = {
  float32: 2 ** -23,
  float64: 2 ** -52,
};

/** The most that a ratio may be, where `order` is the greater side of the matrix. */
export function ratioBound(order: number): number {
  return order >= 32 ? 10 : 30;
}

/** Row-major. */
export interface Matrix {
  readonly rows: number;
  readonly columns: number;
  readonly data: Float64Array;
}

interface Batch {
  readonly data: ArrayLike<number>;
  readonly shape: readonly number[];
}

export function zeros(rows: number, columns: number): Matrix {
  return { rows, columns, data: new Float64Array(rows * columns) };
}

/** The number of matrices in [..., m, n]. */
export function membersOf({ shape }: Batch): number {
  return shape.slice(0, -2).reduce((product, size) => product * size, 1);
}

/** A copy of one vector of [..., n]. */
export function vectorAt({ data, shape }: Batch, member: number): Float64Array {
  const vector = new Float64Array(shape[shape.length - 1]);
  for (let at = 0; at < vector.length; at++) vector[at] = data[member * vector.length + at];
  return vector;
}

/** A copy of one matrix of [..., m, n]. */
export function matrixAt({ data, shape }: Batch, member: number): Matrix {
  const [rows, columns] = shape.slice(-2);
  return { rows, columns, data: vectorAt({ data, shape: [rows * columns] }, member) };
}

/** The matrix whose entries are `entry(i, j)`. */
export function matrixOf(
  rows: number,
  columns: number,
  entry: (i: number, j: number) => number,
): Matrix {
  const result = zeros(rows, columns);
  for (let i = 0; i < rows; i++) {
    for (let j = 0; j < columns; j++) result.data[i * columns + j] = entry(i, j);
  }
  return result;
}

export function transposed({ rows, columns, data }: Matrix): Matrix {
  return matrixOf(columns, rows, (i, j) => data[j * columns + i]);
}

/** The first `weights.length` columns, each times its weight. */
export function timesDiagonal({ rows, columns, data }: Matrix, weights: ArrayLike<number>): Matrix {
  return matrixOf(rows, weights.length, (i, j) => data[i * columns + j] * weights[j]);
}

/** If b has more rows than a has columns, the rest are ignored. */
export function product(a: Matrix, b: Matrix): Matrix {
  const { columns: k, data: x } = a;
  const { columns: n, data: y } = b;
  const result = zeros(a.rows, n);
  const c = result.data;
  for (let i = 0; i < a.rows; i++) {
    let p = 0;
    // Four rows of b at a time save most of the passes over c.
    for (; p + 4 <= k; p += 4) {
      const [x0, x1, x2, x3] = [x[i * k + p], x[i * k + p + 1], x[i * k + p + 2], x[i * k + p + 3]];
      for (let to = i * n, at = p * n, end = at + n; at < end; to++, at++) {
        c[to] += x0 * y[at] + x1 * y[at + n] + (x2 * y[at + 2 * n] + x3 * y[at + 3 * n]);
      }
    }
    for (; p < k; p++) for (let j = 0; j < n; j++) c[i * n + j] += x[i * k + p] * y[p * n + j];
  }
  return result;
}

export function difference(a: Matrix, b: Matrix): Matrix {
  return { ...a, data: a.data.map((value, at) => value - b.data[at]) };
}

/** The greatest sum of magnitudes down a column; NaN if there is one. */
export function norm1({ rows, columns, data }: Matrix): number {
  const sums = new Float64Array(columns);
  for (let i = 0; i < rows; i++) {
    for (let j = 0; j < columns; j++) sums[j] += Math.abs(data[i * columns + j]);
  }
  return sums.reduce((most, sum) => Math.max(most, sum), 0);
}

/** The power of two that brings the largest entry near 1, as far as float64 has one. */
export function unitScale({ data }: Matrix): number {
  const largest = data.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest > 0 ? 2 ** Math.min(-Math.floor(Math.log2(largest)), 1023) : 1;
}

export function scaled(a: Matrix, factor: number): Matrix {
  return { ...a, data: a.data.map((value) => value * factor) };
}

/** error / unit, where no error is 0 even in no unit, and NaN is Infinity. */
export function ratioOf(error: number, unit: number): number {
  const ratio = error === 0 ? 0 : error / unit;
  return Number.isNaN(ratio) ? Infinity : ratio;
}

/** ‖left · right − A‖₁ / (max(m, n) ε ‖A‖₁), for a factorisation such as QR, LU or (U S) Vᵀ. */
export function residualRatio(a: Matrix, left: Matrix, right: Matrix, dtype: FloatType): number {
  const [ofA, ofLeft] = [unitScale(a), unitScale(left)];
  const unit = scaled(a, ofA);
  const rebuilt = product(scaled(left, ofLeft), scaled(right, ofA / ofLeft));
  const order = Math.max(a.rows, a.columns);
  return ratioOf(norm1(difference(rebuilt, unit)), order * EPSILON[dtype] * norm1(unit));
}

/** ‖QᵀQ − I‖₁ / (m ε), for the columns of an m × n Q. */
export function orthogonalityRatio(q: Matrix, dtype: FloatType): number {
  const gram = product(transposed(q), q);
  for (let at = 0; at < gram.data.length; at += q.columns + 1) gram.data[at] -= 1;
  return ratioOf(norm1(gram), q.rows * EPSILON[dtype]);
}

/** The worst column's ‖A x − b‖₁ / (max(m, n) ε ‖A‖₁ ‖x‖₁), for a system that has a solution. */
export function solveRatio(a: Matrix, x: Matrix, b: Matrix, dtype: FloatType): number {
  const ofA = unitScale(a);
  const unit = scaled(a, ofA);
  const allowed = Math.max(a.rows, a.columns) * EPSILON[dtype] * norm1(unit);
  const column = ({ rows, columns, data }: Matrix, j: number): Matrix =>
    matrixOf(rows, 1, (i) => data[i * columns + j]);
  return worstOf(x.columns, (j) => {
    const ofX = unitScale(column(x, j));
    const solution = scaled(column(x, j), ofX);
    const side = scaled(scaled(column(b, j), ofA), ofX);
    return ratioOf(norm1(difference(product(unit, solution), side)), allowed * norm1(solution));
  }).ratio;
}

/** The greatest of `count` ratios, and whose it is. */
export function worstOf(
  count: number,
  ratioAt: (member: number) => number,
): { ratio: number; member: number } {
  let worst = { ratio: 0, member: 0 };
  for (let member = 0; member < count; member++) {
    const ratio = ratioOf(ratioAt(member), 1);
    if (ratio > worst.ratio) worst = { ratio, member };
  }
  return worst;
}
