// Judges solutions on the host, as bench/native/residual.h does on a GPU, but with plain float64 sums.
import { epsilon, type FloatArray } from './oracle.js';

/** The greatest ‖b − Ax‖∞ / (ε (‖A‖∞ ‖x‖∞ + ‖b‖∞)) over the columns of x and b, [batch][n][k]. */
export function backwardError(
  a: FloatArray,
  x: FloatArray,
  b: FloatArray,
  n: number,
  k: number,
): number {
  let worst = 0;
  for (let first = 0; first < a.length / n; first += n) {
    for (let column = 0; column < k; column++) {
      let [residual, normOfA, normOfX, normOfB] = [0, 0, 0, 0];
      for (let row = first; row < first + n; row++) {
        let [sum, magnitudes] = [b[row * k + column], 0];
        for (let j = 0; j < n; j++) {
          sum -= a[row * n + j] * x[(first + j) * k + column];
          magnitudes += Math.abs(a[row * n + j]);
        }
        residual = Math.max(residual, Math.abs(sum));
        normOfA = Math.max(normOfA, magnitudes);
        normOfX = Math.max(normOfX, Math.abs(x[row * k + column]));
        normOfB = Math.max(normOfB, Math.abs(b[row * k + column]));
      }
      worst = Math.max(worst, residual / (normOfA * normOfX + normOfB));
    }
  }
  return worst / epsilon[x instanceof Float32Array ? 'float32' : 'float64'];
}
