// The input of the programs here.

/**
 * Matrices 4·I, whose factor is 2·I.
 * @param {number} batch
 * @param {number} n
 * @returns {{ data: Float32Array, shape: number[] }}
 */
export function diagonal(batch, n) {
  const data = new Float32Array(batch * n * n);
  for (let row = 0; row < batch * n; row++) data[row * n + (row % n)] = 4;
  return { data, shape: [batch, n, n] };
}
