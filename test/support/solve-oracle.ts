// Inputs for the solves, and their judge in float64, which shares no code with the library.
//
// The measure is the backward error ‖b − Mx‖∞ / (ε ‖|M||x| + |b|‖∞) of the worst column.
import { countOf } from './elements.js';
import { seededUniform } from './families.js';
import { epsilon, type FloatArray, type FloatType } from './oracle.js';

export interface Dense {
  data: FloatArray;
  shape: number[];
}

/** M is T, Tᵀ, the product whose factor T is, or the symmetric matrix whose triangle T is. */
export type Form = 'plain' | 'transposed' | 'factored' | 'symmetric';

/** The bound of docs/solves.md. */
export const BACKWARD_BOUND = 32;

/** Uniform in (−scale, scale). */
export function sides(shape: number[], dtype: FloatType, seed = 1, scale = 1): Dense {
  const data = new (dtype === 'float32' ? Float32Array : Float64Array)(countOf(shape));
  const uniform = seededUniform(seed);
  for (let at = 0; at < data.length; at++) data[at] = (2 * uniform() - 1) * scale;
  return { data, shape };
}

/** A copy with NaN in the triangle that is not to be read. */
export function poisoned({ data, shape }: Dense, upper: boolean): Dense {
  const n = shape[shape.length - 1];
  const copy = data.slice();
  for (let row = 0; row * n < data.length; row++) {
    const diagonal = row * n + (row % n);
    copy.fill(NaN, upper ? row * n : diagonal + 1, upper ? diagonal : (row + 1) * n);
  }
  return { data: copy, shape };
}

/** Well conditioned as triangles, and positive definite as symmetric matrices. */
export function triangles(
  batch: number[],
  n: number,
  dtype: FloatType,
  upper = false,
  seed = n,
): Dense {
  const t = sides([...batch, n, n], dtype, 7 * seed + 1, 1 / Math.sqrt(n));
  const uniform = seededUniform(seed);
  for (let row = 0; row * n < t.data.length; row++) t.data[row * n + (row % n)] = 2 + uniform();
  return poisoned(t, upper);
}

/** A column and the sums of the magnitudes of its terms. */
type Image = [values: Float64Array, sizes: Float64Array];

function applyTriangle(
  t: FloatArray,
  upper: boolean,
  transpose: boolean,
  from: Image,
  into: Image,
): void {
  const [[x, sizes], y, terms] = [from, into[0].fill(0), into[1].fill(0)];
  const n = x.length;
  for (let i = 0; i < n; i++) {
    for (let j = upper ? i : 0, end = upper ? n : i + 1; j < end; j++) {
      const to = transpose ? j : i;
      y[to] += t[i * n + j] * x[i + j - to];
      terms[to] += Math.abs(t[i * n + j]) * sizes[i + j - to];
    }
  }
}

function highHalf(value: number): number {
  const spread = 134217729 * value;
  return spread - (spread - value);
}

/** b − Ax, with every rounding error carried along, as solutions are compared below one ε. */
function symmetricResidual(
  a: FloatArray,
  upper: boolean,
  x: Float64Array,
  b: Float64Array,
  [residual, terms]: Image,
): void {
  const n = x.length;
  for (let i = 0; i < n; i++) {
    let sum = b[i];
    let carry = 0;
    let size = 0;
    for (let j = 0; j < n; j++) {
      const entry = -a[j > i === upper ? i * n + j : j * n + i];
      const product = entry * x[j];
      const p = highHalf(entry);
      const q = highHalf(x[j]);
      carry += p * q - product + p * (x[j] - q) + (entry - p) * q + (entry - p) * (x[j] - q);
      const next = sum + product;
      const part = next - sum;
      carry += sum - (next - part) + (product - part);
      sum = next;
      size += Math.abs(product);
    }
    residual[i] = sum + carry;
    terms[i] = size;
  }
}

/** Measures column c of one system after another, in the same memory. */
function errorMeter(
  form: Form,
  upper: boolean,
  n: number,
  k: number,
): (t: FloatArray, b: FloatArray, x: FloatArray, c: number) => number {
  const [column, half, image] = [0, 1, 2].map((): Image => [
    new Float64Array(n),
    new Float64Array(n),
  ]);
  const [side, [residual, terms]] = [new Float64Array(n), image];
  return (t, b, x, c) => {
    for (let i = 0; i < n; i++) {
      side[i] = b[i * k + c];
      column[0][i] = x[i * k + c];
      column[1][i] = Math.abs(x[i * k + c]);
    }
    if (form === 'symmetric') {
      symmetricResidual(t, upper, column[0], side, image);
    } else {
      if (form === 'factored') {
        applyTriangle(t, upper, !upper, column, half);
        applyTriangle(t, upper, upper, half, image);
      } else {
        applyTriangle(t, upper, form === 'transposed', column, image);
      }
      for (let i = 0; i < n; i++) residual[i] = side[i] - residual[i];
    }
    let largest = 0;
    let scale = 0;
    for (let i = 0; i < n; i++) {
      largest = Math.max(largest, Math.abs(residual[i]));
      scale = Math.max(scale, terms[i] + Math.abs(side[i]));
    }
    return largest / scale;
  };
}

/** The matrix of `operand` that goes with a member of the batch `to`. */
function memberOf({ data, shape }: Dense, to: readonly number[], member: number): FloatArray {
  const size = countOf(shape.slice(-2));
  let offset = 0;
  for (let back = 1, stride = size; back <= shape.length - 2; back++) {
    const own = shape[shape.length - 2 - back];
    offset += ((member % to[to.length - back]) % own) * stride;
    member = Math.floor(member / to[to.length - back]);
    stride *= own;
  }
  return data.subarray(offset, offset + size);
}

/** NaN if any element is. `b` and `x` are [..., n, k]; `step` thins out the columns. */
export function backwardError(
  form: Form,
  t: Dense,
  b: Dense,
  x: Dense,
  upper = false,
  step = 1,
): number {
  const [n, k] = x.shape.slice(-2);
  const batch = x.shape.slice(0, -2);
  const unit = epsilon[x.data instanceof Float32Array ? 'float32' : 'float64'];
  const errorOf = errorMeter(form, upper, n, k);
  let worst = x.data.some(Number.isNaN) ? NaN : 0;
  for (let member = 0; member < countOf(batch); member++) {
    const [matrix, given, found] = [t, b, x].map((operand) => memberOf(operand, batch, member));
    for (let c = k - 1; c >= 0; c -= step) {
      worst = Math.max(worst, errorOf(matrix, given, found, c) / unit);
    }
  }
  return worst;
}

export function identity(n: number): Dense {
  return { data: new Float64Array(n * n).map((_, at) => +(at % (n + 1) === 0)), shape: [n, n] };
}
