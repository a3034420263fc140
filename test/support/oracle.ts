// Judges Cholesky factors in float64, sharing no code with the library.
//
// The measure is ρ = ‖S(LLᵀ − A)S‖₁ / (ε ‖SAS‖₁), with S = diag(A)^-½.

export type FloatType = 'float32' | 'float64';
export type FloatArray = Float32Array | Float64Array;

export const epsilon: Record<FloatType, number> = { float32: 2 ** -23, float64: 2 ** -52 };

/** What a returned matrix looks like. bench/native/check.h has the same numbers. */
export const Form = {
  Factor: 0,
  AllNan: 1,
  PartlyNonFinite: 2,
  OtherTriangleNotZero: 3,
  DiagonalNotPositive: 4,
} as const;

/** One entry per matrix. `rho` means something only where the form is `Form.Factor`. */
export interface Inspection {
  rho: Float32Array;
  forms: Uint8Array;
}

function formOf(factor: FloatArray, n: number, upper: boolean): number {
  for (let at = 0; at < factor.length; at++) {
    if (Number.isFinite(factor[at])) continue;
    return factor.every(Number.isNaN) ? Form.AllNan : Form.PartlyNonFinite;
  }
  for (let i = 0; i < n; i++) {
    if (factor[i * n + i] <= 0) return Form.DiagonalNotPositive;
    for (let j = 0; j < i; j++) {
      if (factor[upper ? i * n + j : j * n + i] !== 0) return Form.OtherTriangleNotZero;
    }
  }
  return Form.Factor;
}

/** Writes the lower triangle of `m`, or of its transpose, scaled by rows and by columns. */
function scaleTriangle(
  result: Float64Array,
  m: FloatArray,
  upper: boolean,
  rowScales: Float64Array,
  columnScales?: Float64Array,
): void {
  const n = rowScales.length;
  result.fill(0);
  for (let i = 0; i < n; i++) {
    for (let j = 0; j <= i; j++) {
      result[i * n + j] =
        m[upper ? j * n + i : i * n + j] * rowScales[i] * (columnScales?.[j] ?? 1);
    }
  }
}

/** Subtracts LLᵀ from the lower triangle of `a`. Two rows by two halve the loads. */
function subtractProduct(a: Float64Array, l: Float64Array, n: number): void {
  for (let i = 0; i < n; i += 2) {
    for (let j = 0; j <= i; j += 2) {
      const [top, left, at] = [i * n, j * n, i * n + j];
      let r00 = a[at];
      let r01 = a[at + 1];
      let r10 = a[at + n];
      let r11 = a[at + n + 1];
      for (let k = 0, end = Math.min(j + 2, n); k < end; k++) {
        const x0 = l[top + k];
        const x1 = l[top + n + k];
        const y0 = l[left + k];
        const y1 = l[left + n + k];
        r00 -= x0 * y0;
        r01 -= x0 * y1;
        r10 -= x1 * y0;
        r11 -= x1 * y1;
      }
      a[at] = r00;
      if (j < i) a[at + 1] = r01;
      a[at + n] = r10;
      a[at + n + 1] = r11;
    }
  }
}

/** ‖SMS‖₁ of the symmetric M whose lower triangle is given. */
function scaledNorm(lower: Float64Array, scales: Float64Array, sums: Float64Array): number {
  const n = scales.length;
  sums.fill(0);
  for (let i = 0; i < n; i++) {
    for (let j = 0; j <= i; j++) {
      const size = Math.abs(lower[i * n + j]) * scales[i] * scales[j];
      sums[j] += size;
      if (j < i) sums[i] += size;
    }
  }
  return sums.reduce((largest, sum) => Math.max(largest, sum), 0);
}

/** Measures ρ of one matrix after another, in the same memory. */
function rhoMeter(n: number, upper: boolean): (a: FloatArray, factor: FloatArray) => number {
  const [powers, rest, sums] = [0, 1, 2].map(() => new Float64Array(n));
  // A spare row of zeros lets the product take rows in pairs.
  const [residual, lower] = [0, 1].map(() => new Float64Array((n + 1) * n + 1));
  return (a, factor) => {
    // S is split into powers of two, which bring any input into range without rounding, and the rest.
    for (let i = 0; i < n; i++) {
      const root = Math.sqrt(a[i * n + i]);
      powers[i] = 2 ** -Math.round(Math.log2(root));
      rest[i] = 1 / (root * powers[i]);
    }
    scaleTriangle(residual, a, upper, powers, powers);
    scaleTriangle(lower, factor, upper, powers);
    const norm = scaledNorm(residual, rest, sums);
    subtractProduct(residual, lower, n);
    const unit = epsilon[factor instanceof Float32Array ? 'float32' : 'float64'];
    return scaledNorm(residual, rest, sums) / (unit * norm);
  };
}

/** Form and ρ of every matrix of a batch. Reads only the triangle of `a` that the library may. */
export function inspect(a: FloatArray, factor: FloatArray, n: number, upper = false): Inspection {
  if (a.length !== factor.length) {
    throw new Error(`The input has ${a.length} elements and its factor ${factor.length}`);
  }
  const size = n * n;
  const batch = a.length / size;
  const result = { rho: new Float32Array(batch), forms: new Uint8Array(batch) };
  const rhoOf = rhoMeter(n, upper);
  for (let b = 0; b < batch; b++) {
    const one = factor.subarray(b * size, (b + 1) * size);
    result.forms[b] = formOf(one, n, upper);
    if (result.forms[b] === Form.Factor) {
      result.rho[b] = rhoOf(a.subarray(b * size, (b + 1) * size), one);
    }
  }
  return result;
}

/** The worst ρ of a batch; Infinity if any matrix is not a finite, triangular factor. */
export function worstRho(a: FloatArray, factor: FloatArray, n: number, upper = false): number {
  const { rho, forms } = inspect(a, factor, n, upper);
  return rho.reduce((worst, one, b) => Math.max(worst, forms[b] ? Infinity : one), 0);
}
