// Elimination in float64, and the ratios by which factors and solutions are judged.
import { EPSILON, type Matrix, matrixAt, matrixOf, norm1 } from '../support/general-judges.js';
import { difference, product, ratioOf, residualRatio } from '../support/general-judges.js';
import { scaled, solveRatio, unitScale, vectorAt } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import type { Floats } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';

type Numbers = { data: ArrayLike<number>; shape: readonly number[] };

export interface Factored {
  factor: Numbers;
  permutation: Numbers;
}

/** Above this order a residual is taken along a few vectors, which costs n² and not n³. */
const WHOLE_UP_TO = 70;

export const identityOf = (n: number): Matrix => matrixOf(n, n, (i, j) => +(i === j));

/** Signed permutations plus a little noise: each needs exchanges, and has a condition under 4. */
export function scrambled(batch: number[], n: number, dtype: FloatType, seed = 1): Floats {
  const { data, shape } = sides([...batch, n, n], dtype, seed, 0.3 / Math.sqrt(n));
  for (let line = 0; line * n < data.length; line++) {
    const [member, row] = [Math.floor(line / n), line % n];
    data[line * n + ((2 * n - 1 - row + member + seed) % n)] += (line + seed) % 3 ? 1 : -1;
  }
  return { data, shape };
}

/** For n a power of two. Pivots tie at every step, and all of the arithmetic is exact. */
export function hadamard(n: number, dtype: FloatType): Floats {
  const parity = (bits: number): number => (bits ? 1 - parity(bits & (bits - 1)) : 0);
  const { data } = matrixOf(n, n, (i, j) => 1 - 2 * parity(((5 * i + 3) % n) & j));
  return { data: dtype === 'float32' ? Float32Array.from(data) : data, shape: [n, n] };
}

export interface Reference {
  factor: Matrix;
  permutation: number[];
  sign: number;
  logAbs: number;
}

/** By partial pivoting, as LAPACK breaks ties. The factor is of the matrix times `scale`. */
export function eliminate(a: Matrix, scale = 1): Reference {
  const n = a.rows;
  const rows = Array.from({ length: n }, (_, i) =>
    a.data.slice(i * n, i * n + n).map((x) => x * scale),
  );
  const permutation = rows.map((_, i) => i);
  let [sign, logAbs] = [1, -n * Math.log(scale)];
  for (let j = 0; j < n; j++) {
    let p = j;
    for (let i = j + 1; i < n; i++) if (Math.abs(rows[i][j]) > Math.abs(rows[p][j])) p = i;
    [rows[j], rows[p]] = [rows[p], rows[j]];
    [permutation[j], permutation[p]] = [permutation[p], permutation[j]];
    const u = rows[j];
    sign *= (p === j ? 1 : -1) * Math.sign(u[j]);
    logAbs += Math.log(Math.abs(u[j]));
    for (let i = j + 1; i < n && u[j] !== 0; i++) {
      const row = rows[i];
      const l = (row[j] /= u[j]);
      for (let c = j + 1; c < n && l !== 0; c++) row[c] -= l * u[c];
    }
  }
  return { factor: matrixOf(n, n, (i, j) => rows[i][j]), permutation, sign: sign + 0, logAbs };
}

/** 1 / (‖A‖₁ ‖A⁻¹‖₁), from the whole inverse. */
export function exactRcond(a: Matrix): number {
  const [n, scale] = [a.rows, unitScale(a)];
  const { data } = eliminate(a, scale).factor;
  let largest = 0;
  for (let column = 0; column < n; column++) {
    const x = new Float64Array(n);
    x[column] = 1;
    for (let i = column + 1; i < n; i++) {
      for (let j = column; j < i; j++) x[i] -= data[i * n + j] * x[j];
    }
    for (let i = n - 1; i >= 0; i--) {
      for (let j = i + 1; j < n; j++) x[i] -= data[i * n + j] * x[j];
      x[i] /= data[i * n + i];
    }
    largest = Math.max(largest, norm1({ rows: n, columns: 1, data: x }));
  }
  return 1 / (norm1(scaled(a, scale)) * largest) || 0;
}

/** ‖LU − PA‖₁ / (n ε ‖A‖₁). Infinity for no permutation, or for a multiplier above 1. */
export function luRatio(a: Numbers, result: Factored, member: number, dtype: FloatType): number {
  const [{ rows: n, data }, f] = [matrixAt(a, member), matrixAt(result.factor, member).data];
  const order = vectorAt(result.permutation, member);
  const l = matrixOf(n, n, (i, j) => (i > j ? f[i * n + j] : +(i === j)));
  if (order.toSorted().some((row, at) => row !== at) || l.data.some((x) => Math.abs(x) > 1)) {
    return Infinity;
  }
  const u = matrixOf(n, n, (i, j) => (i > j ? 0 : f[i * n + j]));
  const permuted = matrixOf(n, n, (i, j) => data[order[i] * n + j]);
  if (n <= WHOLE_UP_TO) return residualRatio(permuted, l, u, dtype);

  // Along a vector of signs, the columns' errors add up as random ones: to √n times one.
  const scale = unitScale(permuted);
  const probes = matrixOf(n, 2, (i, j) => Math.sign(Math.sin((i + 1) ** 2 * (j + 1))));
  const unit = scaled(permuted, scale);
  const error = difference(product(l, product(scaled(u, scale), probes)), product(unit, probes));
  return ratioOf(norm1(error), n ** 1.5 * EPSILON[dtype] * norm1(unit));
}

/** solveRatio of all columns, or of a spread of them that has the first and the last. */
export function columnsRatio(a: Matrix, x: Matrix, b: Matrix, dtype: FloatType): number {
  const count = a.rows <= WHOLE_UP_TO ? x.columns : Math.min(x.columns, 7);
  const pick = ({ rows, columns, data }: Matrix): Matrix =>
    matrixOf(rows, count, (i, j) => {
      return data[i * columns + Math.round((j * (columns - 1)) / Math.max(count - 1, 1))];
    });
  return solveRatio(a, pick(x), pick(b), dtype);
}
