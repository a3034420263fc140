// A sample of a product's elements, computed in float64 on the host.
import type { HostArray } from 'batchlin';

import { valueAt } from './inputs.js';

/** Up to `most` indices below `size`, evenly spread, the first and the last among them. */
export function spread(size: number, most: number): number[] {
  const count = Math.min(size, most);
  return Array.from({ length: count }, (_, i) =>
    Math.floor((i * (size - 1)) / Math.max(1, count - 1)),
  );
}

/** `length` elements of `array`, `step` apart, each times the SiLU of its element of `gate`. */
export function lineOf(
  array: HostArray,
  { start, step, length }: { start: number; step: number; length: number },
  gate?: HostArray,
): Float64Array {
  const line = new Float64Array(length);
  for (let i = 0, at = start; i < length; i++, at += step) {
    line[i] = valueAt(array, at);
    if (!gate) continue;
    const g = valueAt(gate, at);
    line[i] *= g / (1 + Math.exp(-g));
  }
  return line;
}

/** The sum of an element's terms, of their magnitudes and of their squares. */
export interface Sums {
  exact: number;
  magnitudes: number;
  squares: number;
}

/** The sum is compensated, so that a long one can judge a float64 result. */
export function sumsOf(a: Float64Array, b: Float64Array, residual: number): Sums {
  let [sum, lost, magnitudes, squares] = [residual, 0, Math.abs(residual), residual ** 2];
  for (let i = 0; i < a.length; i++) {
    const term = a[i] * b[i];
    const next = sum + term;
    lost += Math.abs(sum) >= Math.abs(term) ? sum - next + term : term - next + sum;
    sum = next;
    magnitudes += Math.abs(term);
    squares += term * term;
  }
  return { exact: Number.isFinite(sum) ? sum + lost : sum, magnitudes, squares };
}
