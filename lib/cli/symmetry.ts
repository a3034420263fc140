// The symmetry check by itself, on the CPU.
import { EPSILON } from '../dtype.js';
import { requireSymmetricOnHost } from '../ops/cholesky-host.js';
import { checkTask } from '../ops/cholesky-options.js';
import { runAsync } from '../runtime/steps.js';

/** `data` is one or more n × n matrices, whose values were once rounded to `roundedTo`. */
export async function requireSymmetricData(
  data: Float32Array | Float64Array,
  n: number,
  roundedTo: 'float32' | 'float64',
): Promise<void> {
  const dtype = data instanceof Float32Array ? 'float32' : 'float64';
  const task = checkTask([data.length / (n * n), n, n], dtype, { checkSymmetric: true });
  const coarser = Math.max(EPSILON[roundedTo] / EPSILON[dtype], 1);
  const symmetryTolerance = task.symmetryTolerance * coarser;
  await runAsync(requireSymmetricOnHost({ ...task, symmetryTolerance }, data));
}
