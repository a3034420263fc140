// What a case of the self-test is, and the plain arithmetic that gives its answer.
import type { HostArray } from '../index.js';
import type { FloatType } from './arguments.js';

export type Rows = number[][];

/** What the device gave, and what it should have. */
export type Outcome = [actual: HostArray, expected: Rows];

export interface Case {
  readonly op: string;
  readonly route: string;
  readonly dtype: FloatType | 'float16';
  /** As a share of the answer's largest element. */
  readonly tolerance: number;
  run(): Promise<Outcome>;
}

export const TOLERANCE = { float32: 1e-4, float64: 1e-12 };

export function tabulate(
  rows: number,
  columns: number,
  at: (i: number, j: number) => number,
): Rows {
  return Array.from({ length: rows }, (_, i) =>
    Array.from({ length: columns }, (_, j) => at(i, j)),
  );
}

/** From -1 to 1, and exact in every type. */
export const pattern = (i: number, j: number): number => (((7 * i + 13 * j + i * j) % 17) - 8) / 8;

/** a bᵀ */
export function product(a: Rows, b: Rows): Rows {
  return tabulate(a.length, b.length, (i, j) => {
    const [p, q] = [a[i], b[j]];
    let sum = 0;
    for (let k = 0; k < p.length; k++) sum += p[k] * q[k];
    return sum;
  });
}

export const transposed = (a: Rows): Rows => tabulate(a[0].length, a.length, (i, j) => a[j][i]);

export function host(
  rows: Rows,
  dtype: FloatType = 'float32',
): HostArray<Float32Array | Float64Array> {
  const data = (dtype === 'float32' ? Float32Array : Float64Array).from(rows.flat());
  return { data, shape: [rows.length, rows[0].length] };
}
