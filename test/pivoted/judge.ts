// Positive semidefinite test matrices, and what choleskyPivoted promises of their factors.
import type { HostArray } from '../../lib/index.js';
import { type Families, familyOf, generalMatrices } from '../support/general-families.js';
import { EPSILON, type Matrix, matrixAt, matrixOf, membersOf } from '../support/general-judges.js';
import { product, ratioBound, residualRatio, scaled } from '../support/general-judges.js';
import { transposed, vectorAt } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import type { Floats } from '../support/row.js';

/** G Gᵀ, for a G of n × `rank` from each family. A large or small one has G's scale, not its square. */
export function semidefinite(
  families: Families,
  batch: readonly number[],
  [n, rank]: readonly [n: number, rank: number],
  dtype: FloatType,
  seed = 1,
): Floats {
  const roots = generalMatrices(families, [...batch, n, rank], dtype, seed);
  const data = new (dtype === 'float32' ? Float32Array : Float64Array)(membersOf(roots) * n * n);
  const far = dtype === 'float32' ? 1e30 : 1e300;
  for (let member = 0; member * n * n < data.length; member++) {
    const family = familyOf(families, member);
    const root = matrixAt(roots, member);
    const unit = scaled(root, family === 'large' ? 1 / far : family === 'small' ? far : 1);
    const gram = product(root, transposed(unit)).data;
    const mirrored = matrixOf(n, n, (i, j) => gram[Math.max(i, j) * n + Math.min(i, j)]);
    data.set(mirrored.data, member * n * n);
  }
  return { data, shape: [...batch, n, n] };
}

export type Results = Record<'factor' | 'permutation' | 'rank', HostArray>;

/** In pivot order F is lower trapezoidal, and the rows that were never pivots follow, rising. */
function formFault(f: Matrix, order: Float64Array, rank: number): string | undefined {
  const { rows, columns, data } = f;
  if (!(rank >= 0 && rank <= Math.min(rows, columns))) return `the rank is ${rank}`;
  if (order.toSorted().some((row, at) => row !== at)) return 'it has no permutation';
  if (order.some((row, at) => at > rank && row < order[at - 1])) return 'the other rows fall';
  for (const [place, row] of order.entries()) {
    for (let j = Math.min(place + 1, rank); j < columns; j++) {
      if (data[row * columns + j] !== 0) return `element (${row}, ${j}) is not zero`;
    }
    if (place < rank && !(data[row * columns + place] > 0)) return `pivot ${place} is not positive`;
  }
  return undefined;
}

/** To within `slack`, each pivot was the largest and above `floor`, and no more were due. */
function choiceFault(a: Matrix, f: Matrix, order: Float64Array, rank: number, limits: number[]) {
  const [floor, slack] = limits;
  const remaining = order.map((_, i) => a.data[i * (a.rows + 1)]);
  for (let k = 0; k < rank; k++) {
    const pivot = remaining[order[k]];
    if (pivot + slack < Math.max(floor, ...remaining)) return `pivot ${k} is only ${pivot}`;
    remaining.forEach((value, i) => (remaining[i] = value - f.data[i * f.columns + k] ** 2));
  }
  const left = Math.max(...remaining);
  return rank < f.columns && left > floor + slack ? `it stopped with ${left} left` : undefined;
}

/** What is wrong with the first member that has a fault. */
export function faultOf(a: Floats, results: Results, tolerance?: number): string | undefined {
  const dtype = a.data instanceof Float32Array ? 'float32' : 'float64';
  for (let member = 0; member < membersOf(a); member++) {
    const [own, f] = [matrixAt(a, member), matrixAt(results.factor, member)];
    const [order, rank] = [vectorAt(results.permutation, member), results.rank.data[member]];
    const n = own.rows;
    const largest = Math.max(...order.map((_, i) => own.data[i * (n + 1)]));
    const limits = [tolerance ?? n * EPSILON[dtype], (rank + 4) * EPSILON[dtype]];
    const scaledLimits = limits.map((share) => share * largest);
    let fault = formFault(f, order, rank) ?? choiceFault(own, f, order, rank, scaledLimits);
    if (!fault) {
      // A factor that was cut short gives back only the pivots' columns.
      const whole = tolerance === undefined && (rank < f.columns || rank === n);
      const count = whole ? n : rank;
      const columns = matrixOf(n, count, (i, j) => own.data[i * n + order[j]]);
      const right = matrixOf(f.columns, count, (i, j) => f.data[order[j] * f.columns + i]);
      const ratio = residualRatio(columns, f, right, dtype);
      if (ratio > ratioBound(n)) fault = `the residual's ratio is ${ratio}`;
    }
    if (fault) return `member ${member}: ${fault}`;
  }
  return undefined;
}
