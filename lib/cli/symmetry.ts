// The symmetry check by itself, on the CPU.
import { openCpu } from '../devices.js';
import { EPSILON } from '../dtype.js';
import { nativeCall, type Launch } from '../runtime/operations.js';
import { runAsync } from '../runtime/steps.js';
import { SYMMETRY_TOLERANCE, symmetryScreen } from '../ops/cholesky/op.js';

/** `data` is one or more n × n matrices, whose values were once rounded to `roundedTo`. */
export async function requireSymmetricData(
  data: Float32Array | Float64Array,
  n: number,
  roundedTo: 'float32' | 'float64',
): Promise<void> {
  const dtype = data instanceof Float32Array ? 'float32' : 'float64';
  const tolerance = SYMMETRY_TOLERANCE * Math.max(EPSILON[dtype], EPSILON[roundedTo]);
  const launch = symmetryScreen(tolerance, data.length / (n * n), n, dtype) as Launch;
  const { queue } = await runAsync(openCpu());
  await runAsync(queue.request(nativeCall(launch, [], [data])).value());
}
