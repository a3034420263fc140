// LAPACK's ratios for one member of eigh, svd, lstsq and pinv. A broken promise gives Infinity.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { type Families, familyOf } from '../support/general-families.js';
import { difference, EPSILON, type Matrix, matrixAt, matrixOf } from '../support/general-judges.js';
import { membersOf, norm1, orthogonalityRatio, product } from '../support/general-judges.js';
import { ratioBound, ratioOf, residualRatio, scaled } from '../support/general-judges.js';
import { timesDiagonal, transposed, unitScale, vectorAt } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import { dtypeOf } from '../support/row.js';

export type Ratios = Record<string, number>;

const typeOf = (array: HostArray): FloatType => dtypeOf(array) as FloatType;
const holds = (promise: boolean): number => (promise ? 0 : Infinity);
const rises = (values: Float64Array): boolean =>
  values.every((value, at) => value >= values[Math.max(at - 1, 0)]);

/** Every ratio of every member of `a` must be within the bound for its order. */
export function expectRatios(
  a: HostArray,
  ratiosOf: (member: number) => Ratios,
  families?: Families,
): void {
  const bound = ratioBound(Math.max(...a.shape.slice(-2)));
  const faults: string[] = [];
  for (let member = 0; member < membersOf(a) && faults.length < 10; member++) {
    const whose = `member ${member}${families ? ` (${familyOf(families, member)})` : ''}`;
    for (const [name, ratio] of Object.entries(ratiosOf(member))) {
      if (!(ratio <= bound)) faults.push(`${whose}: ${name} ${ratio.toPrecision(3)}`);
    }
  }
  expect(faults).toEqual([]);
}

/** In each row, the first of the entries of largest magnitude is positive. */
function leadsArePositive({ rows, columns, data }: Matrix): boolean {
  for (let start = 0; start < rows * columns; start += columns) {
    let lead = 0;
    for (let at = start; at < start + columns; at++) {
      if (Math.abs(data[at]) > Math.abs(lead)) lead = data[at];
    }
    if (!(lead > 0)) return false;
  }
  return true;
}

/** `a` is symmetric. */
export function eighRatios(
  a: HostArray,
  { values, vectors }: Record<'values' | 'vectors', HostArray>,
  member: number,
): Ratios {
  const [w, v] = [vectorAt(values, member), matrixAt(vectors, member)];
  const rows = transposed(v);
  return {
    residual: residualRatio(matrixAt(a, member), timesDiagonal(v, w), rows, typeOf(a)),
    orthogonality: orthogonalityRatio(v, typeOf(a)),
    order: holds(rises(w)),
    signs: holds(leadsArePositive(rows)),
  };
}

export function svdRatios(
  a: HostArray,
  { u, s, vt }: Record<'u' | 's' | 'vt', HostArray>,
  member: number,
): Ratios {
  const [left, values, right] = [matrixAt(u, member), vectorAt(s, member), matrixAt(vt, member)];
  return {
    residual: residualRatio(matrixAt(a, member), timesDiagonal(left, values), right, typeOf(a)),
    'orthogonality of u': orthogonalityRatio(left, typeOf(a)),
    'orthogonality of vt': orthogonalityRatio(transposed(right), typeOf(a)),
    order: holds(rises(values.reverse()) && values[0] >= 0),
    signs: holds(leadsArePositive(right)),
  };
}

/** Values alone, against those of a decomposition that has passed its own ratios. */
export function valueRatios(
  a: HostArray,
  values: HostArray,
  proven: HostArray,
  member: number,
): Ratios {
  const [ours, theirs] = [vectorAt(values, member), vectorAt(proven, member)];
  const largest = theirs.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  const error = ours.reduce((most, value, at) => Math.max(most, Math.abs(value - theirs[at])), 0);
  const order = Math.max(...a.shape.slice(-2));
  return {
    values: ratioOf(error && error / largest, order * EPSILON[typeOf(values)]),
    order: holds(rises(ours) || rises(ours.reverse())),
  };
}

export interface Fit {
  a: Matrix;
  b: Matrix;
  x: Matrix;
  dtype: FloatType;
  ridge?: number;
}

/** The same fit, in the units that make the largest entries of a and b about 1. */
function inUnits({ a, b, x, dtype, ridge = 0 }: Fit): Required<Fit> {
  const [ofA, ofB] = [unitScale(a), unitScale(b)];
  const solution = scaled(x, ofB / ofA);
  return { a: scaled(a, ofA), b: scaled(b, ofB), x: solution, dtype, ridge: ridge * ofA * ofA };
}

/** ‖Aᵀ(B − A X) − ridge X‖₁, which is 0 at a minimum, over what rounding explains. */
export function gradientRatio(fit: Fit): number {
  const { a, b, x, dtype, ridge } = inUnits(fit);
  const flipped = transposed(a);
  const gradient = difference(product(flipped, difference(b, product(a, x))), scaled(x, ridge));
  const size = norm1(flipped) * (norm1(b) + norm1(a) * norm1(x)) + ridge * norm1(x);
  return ratioOf(norm1(gradient), Math.max(a.rows, a.columns) * EPSILON[dtype] * size);
}

export interface Decomposition {
  u: Matrix;
  s: Float64Array;
  vt: Matrix;
}

/** The ranks that rounding leaves open: a value within 2 √order ε of the cut may fall either way. */
export function ranksOf(s: Float64Array, rcond: number, order: number, dtype: FloatType): number[] {
  const slack = 2 * Math.sqrt(order) * EPSILON[dtype];
  return [rcond + slack, rcond - slack].map((cut) => s.filter((v) => v / s[0] > cut).length);
}

/** The distance from the solution of this rank, over what the problem's conditioning explains. */
export function forwardRatio(fit: Fit, { u, s, vt }: Decomposition, rank: number): number {
  const { a, b, x, dtype, ridge } = inUnits(fit);
  if (rank === 0) return holds(norm1(x) === 0);
  const ofA = unitScale(fit.a);
  const kept = s.slice(0, rank).map((value) => value * ofA);
  const weights = kept.map((value) => 1 / (value + ridge / value));
  const projected = product(transposed(timesDiagonal(u, weights)), b);
  const basis = matrixOf(a.columns, rank, (i, j) => vt.data[j * a.columns + i]);
  const exact = product(basis, projected);
  const condition = kept[0] / (kept[rank - 1] - (s[rank] ?? 0) * ofA);
  const residual = norm1(difference(b, product(a, exact)));
  const size = condition * (norm1(exact) + (condition * residual) / kept[0]);
  const order = Math.max(a.rows, a.columns);
  return ratioOf(norm1(difference(x, exact)), order * EPSILON[dtype] * size);
}
