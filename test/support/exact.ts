// A dot product for judges whose own sums must lose nothing.

/** a − Σ x[i] y[i], as if in twice float64's precision. */
export function exactResidual(a: number, x: ArrayLike<number>, y: ArrayLike<number>): number {
  const high = (z: number): number => z * 134217729 - (z * 134217729 - z);
  let [sum, lost] = [a, 0];
  for (let i = 0; i < x.length; i++) {
    const [p, q] = [high(x[i]), high(y[i])];
    const term = x[i] * y[i];
    lost -= p * q - term + p * (y[i] - q) + (x[i] - p) * q + (x[i] - p) * (y[i] - q);
    const next = sum - term;
    const moved = next - sum;
    lost += sum - (next - moved) + (-term - moved);
    sum = next;
  }
  return sum + lost;
}
