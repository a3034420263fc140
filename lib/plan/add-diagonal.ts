// Chooses how addDiagonal makes a new result.
import type { Dtype } from '../dtype.js';
import { elementsOf, type Shape } from '../shape.js';

/** The diagonals of matrices this small lie on so much of a large batch that one pass is quicker. */
const ONE_PASS = { mostOfMatrix: 128 * 128, leastOfAll: 2 ** 20 };

/** Whether to add one diagonal matrix to all. Its type must hold the amount as the sum would. */
export function addsAsMatrix(shape: Shape, dtype: Dtype, amount: unknown): boolean {
  if (typeof amount !== 'number') return false;
  const size = Math.abs(amount);
  const held =
    dtype === 'float64' || (dtype === 'float32' && size >= 2 ** -126 && size <= 2 ** 127);
  return (
    held &&
    elementsOf(shape.slice(-2)) <= ONE_PASS.mostOfMatrix &&
    elementsOf(shape) >= ONE_PASS.leastOfAll
  );
}
