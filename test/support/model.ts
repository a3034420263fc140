// What the content of tensors and results should be, matrix by matrix, in float64.
import { expect } from 'vitest';

import type { Plain } from './forms.js';
import { seededUniform } from './families.js';

/** Row-major elements; or 'spoiled', where queued work that failed was to write. */
export type Matrix = Float64Array | 'spoiled';

/** Far above float32's rounding for these matrices, and far below the gap between any two. */
const TOLERANCE = 1e-4;

/**
 * One in eight has no factor. The others are so dominant that the lower triangle of their factor
 * stands for such a matrix again, however often it is factored.
 */
export function matricesOf(seed: number, count: number, n: number): Float64Array[] {
  const uniform = seededUniform(seed);
  return Array.from({ length: count }, () => {
    const a = new Float64Array(n * n);
    for (let i = 0; i < n; i++) {
      for (let j = 0; j < i; j++) a[i * n + j] = a[j * n + i] = (0.1 + 0.1 * uniform()) / n;
      a[i * n + i] = 4 + 4 * uniform();
    }
    if (uniform() < 1 / 8) a[0] = -1;
    return a;
  });
}

export function factorOf(a: Matrix): Matrix {
  if (a === 'spoiled') return a;
  const n = Math.sqrt(a.length);
  const l = new Float64Array(a.length);
  for (let i = 0; i < n; i++) {
    for (let j = 0; j <= i; j++) {
      let rest = a[i * n + j];
      for (let k = 0; k < j; k++) rest -= l[i * n + k] * l[j * n + k];
      if (i === j && !(rest > 0)) return l.fill(NaN);
      l[i * n + j] = i === j ? Math.sqrt(rest) : rest / l[j * n + j];
    }
  }
  return l;
}

export function hasFailed(factor: Matrix): boolean {
  return factor !== 'spoiled' && Number.isNaN(factor[0]);
}

/** A factor is told from a symmetric matrix by its first zero. */
export function isTriangular(a: Matrix): boolean {
  return a !== 'spoiled' && a[1] === 0;
}

export function toHost(matrices: Float64Array[], n: number): Plain {
  const data = new Float32Array(matrices.length * n * n);
  matrices.forEach((matrix, b) => data.set(matrix, b * n * n));
  return { data, shape: [matrices.length, n, n] };
}

export function expectContent(data: ArrayLike<number>, matrices: Matrix[]): void {
  expect(matrices).not.toContain('spoiled');
  const expected = (matrices as Float64Array[]).flatMap((matrix) => [...matrix]);
  expect(data.length).toBe(expected.length);
  const firstWrong = expected.findIndex((value, i) =>
    Number.isNaN(value) ? !Number.isNaN(data[i]) : !(Math.abs(data[i] - value) < TOLERANCE),
  );
  expect(firstWrong, `${data[firstWrong]} stands for ${expected[firstWrong]}`).toBe(-1);
}
