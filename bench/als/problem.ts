// The data of a half-step of alternating least squares, and the step as a plain JavaScript loop.
import { normalFrom, seededUniform } from '../../test/support/families.js';
import type { FloatArray, FloatType } from '../../test/support/oracle.js';

export interface Sizes {
  users: number;
  items: number;
  ratings: number;
  rank: number;
}

/** The ratings of user u are those from offsets[u] up to offsets[u + 1]. */
export interface Ratings<Values extends FloatArray = FloatArray> {
  offsets: Int32Array;
  /** The item of each rating. */
  indices: Int32Array;
  values: Values;
  /** [items, rank], which this half-step holds fixed. */
  factors: Values;
}

export const PENALTY = 5;
/** The share of users with more than c ratings falls as c to this power. */
const TAIL = 1.5;

/** Counts follow Pareto's law, in no order. Some items are far more popular than others too. */
export function drawRatings(sizes: Sizes, seed: number): Ratings<Float32Array> {
  const { users, items, ratings, rank } = sizes;
  const uniform = seededUniform(seed);
  const most = (items * users) / ratings;
  const shares = new Float64Array(users).map(() => Math.min(uniform() ** (-1 / TAIL), most));
  const total = shares.reduce((sum, share) => sum + share);
  const offsets = new Int32Array(users + 1);
  for (let user = 0, sum = 0; user < users; user++) {
    offsets[user + 1] = Math.round(((sum += shares[user]) / total) * ratings);
  }
  const [indices, values] = [new Int32Array(ratings), new Float32Array(ratings)];
  for (let at = 0; at < ratings; at++) {
    const root = uniform();
    indices[at] = Math.floor(root * root * items);
    values[at] = Math.ceil(5 * uniform());
  }
  const factors = new Float32Array(items * rank).map(() => normalFrom(uniform) / Math.sqrt(rank));
  return { offsets, indices, values, factors };
}

export function inType(data: Ratings<Float32Array>, dtype: FloatType): Ratings {
  if (dtype === 'float32') return data;
  return {
    ...data,
    values: new Float64Array(data.values),
    factors: new Float64Array(data.factors),
  };
}

/** Overwrites the lower triangle of `a` with its Cholesky factor, and `b` with the solution. */
function solveInPlace(a: Float64Array, b: Float64Array, n: number): void {
  for (let i = 0; i < n; i++) {
    for (let j = 0; j <= i; j++) {
      let sum = a[i * n + j];
      for (let k = 0; k < j; k++) sum -= a[i * n + k] * a[j * n + k];
      a[i * n + j] = j < i ? sum / a[j * n + j] : Math.sqrt(sum);
    }
    let sum = b[i];
    for (let k = 0; k < i; k++) sum -= a[i * n + k] * b[k];
    b[i] = sum / a[i * n + i];
  }
  for (let i = n - 1; i >= 0; i--) {
    const x = (b[i] /= a[i * n + i]);
    for (let k = 0; k < i; k++) b[k] -= a[i * n + k] * x;
  }
}

/** The factors of the given users, in float64. It sums one triangle, and allocates nothing per user. */
export function solveByLoop(data: Ratings, rank: number, users: readonly number[]): Float64Array {
  const { offsets, indices, values, factors } = data;
  const solutions = new Float64Array(users.length * rank);
  const [a, b] = [new Float64Array(rank * rank), new Float64Array(rank)];
  for (const [place, user] of users.entries()) {
    a.fill(0);
    b.fill(0);
    for (let at = offsets[user]; at < offsets[user + 1]; at++) {
      const start = indices[at] * rank;
      for (let i = 0; i < rank; i++) {
        const x = factors[start + i];
        b[i] += x * values[at];
        for (let j = 0; j <= i; j++) a[i * rank + j] += x * factors[start + j];
      }
    }
    for (let i = 0; i < rank; i++) a[i * rank + i] += PENALTY;
    solveInPlace(a, b, rank);
    solutions.set(b, place * rank);
  }
  return solutions;
}
