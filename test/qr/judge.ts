// Judges Q and R by LAPACK's ratios, and by the form that qr promises.
import { expect } from 'vitest';

import { EPSILON, difference, matrixAt, membersOf, norm1 } from '../support/general-judges.js';
import { orthogonalityRatio, product, ratioBound, ratioOf } from '../support/general-judges.js';
import { residualRatio, scaled, transposed, unitScale } from '../support/general-judges.js';
import { worstOf, type Matrix } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import { dtypeOf, type Floats } from '../support/row.js';

interface Batch {
  readonly data: ArrayLike<number>;
  readonly shape: readonly number[];
}

function isTriangle({ columns, data }: Matrix): boolean {
  return data.every((value, at) => {
    const [i, j] = [Math.floor(at / columns), at % columns];
    return i < j || (i === j ? value >= 0 : Object.is(value, 0));
  });
}

/** ‖RᵀR − AᵀA‖₁ / (max(m, n) ε ‖Aᵀ‖₁ ‖A‖₁), which is what can be said of R by itself. */
function gramRatio(a: Matrix, r: Matrix, dtype: FloatType): number {
  const [unitA, unitR] = [scaled(a, unitScale(a)), scaled(r, unitScale(a))];
  const error = difference(product(transposed(unitR), unitR), product(transposed(unitA), unitA));
  const size = norm1(unitA) * norm1(transposed(unitA));
  return ratioOf(norm1(error), Math.max(a.rows, a.columns) * EPSILON[dtype] * size);
}

export function expectQr(a: Floats, { q, r }: { q?: Batch; r: Batch }, label = ''): void {
  const dtype = dtypeOf(a) as FloatType;
  const ratios: Record<string, (member: number) => number> = {
    form: (i) => (isTriangle(matrixAt(r, i)) ? 0 : Infinity),
  };
  if (q) {
    ratios.residual = (i) => residualRatio(matrixAt(a, i), matrixAt(q, i), matrixAt(r, i), dtype);
    ratios.orthogonality = (i) => orthogonalityRatio(matrixAt(q, i), dtype);
  } else {
    ratios.gram = (i) => gramRatio(matrixAt(a, i), matrixAt(r, i), dtype);
  }
  for (const [name, ratioAt] of Object.entries(ratios)) {
    const { ratio, member } = worstOf(membersOf(a), ratioAt);
    const where = `${label} ${name} of member ${member} of ${a.shape.join(' × ')}`;
    expect(ratio, where).toBeLessThanOrEqual(ratioBound(Math.max(...a.shape.slice(-2))));
  }
}
