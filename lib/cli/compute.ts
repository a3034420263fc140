// The arithmetic of a job, chunk by chunk.
//
// The device and the routes are chosen once, for the whole batch, and then forced. So a result has
// the same bits however the batch is cut into shards and chunks.
import { choleskyEx, choleskyLogDet, choleskySolve, explain, solveSpd } from '../index.js';
import { BatchlinError, NotPositiveDefiniteError, type WatchOptions } from '../index.js';
import type { SolveRoute } from '../plan/solve-types.js';
import type { Job } from './arguments.js';
import type { Floats } from './input.js';
import type { Operand, Problem } from './problem.js';
import { requireSymmetricData } from './symmetry.js';

interface Chunk {
  readonly data: Floats;
  readonly shape: number[];
}

/** The result for the members from `begin` to before `end`. */
export type Compute = (begin: number, end: number, watch: WatchOptions) => Promise<Floats>;

/** Hears of each matrix that needed jitter, by its index in the whole batch. */
export type OnJitter = (matrix: number, amount: number) => void;

function rangeOf({ count }: Operand, begin: number, end: number): [begin: number, end: number] {
  return count === 1 ? [0, 1] : [begin, end];
}

export function nameMatrix({ input }: Operand, matrix: number): string {
  return input.shape.length > 2 ? `matrix ${matrix} of ${input.name}` : input.name;
}

/** `first` is the index of the chunk's first matrix. */
async function requireSymmetric(a: Operand, { data, shape }: Chunk, first: number): Promise<void> {
  // Widening a file does not take away the rounding of its own type.
  const roundedTo = a.input.dtype === 'float32' ? 'float32' : 'float64';
  try {
    await requireSymmetricData(data, shape[shape.length - 1], roundedTo);
  } catch (error) {
    const found = error instanceof BatchlinError && /matrix (\d+) has (.*)\.$/.exec(error.message);
    if (!found) throw error;
    throw new BatchlinError(
      'ERR_NOT_SYMMETRIC',
      `${nameMatrix(a, first + Number(found[1]))} is not symmetric: it has ${found[2]}, counting from 0. ` +
        'With --no-check-symmetric only the lower triangle is read, or with --upper the upper.',
    );
  }
}

function requireFactors({ jitter }: Job, a: Operand, info: Int32Array, first: number): void {
  const at = info.findIndex((order) => order !== 0);
  if (at < 0) return;
  const label = (a.input.labels?.rows ?? a.input.labels?.columns)?.[info[at] - 1];
  const advice = jitter
    ? 'Even --jitter did not mend it: look for NaN, infinity or a negative eigenvalue.'
    : 'If only rounding is to blame, --jitter adds a little to the diagonal.';
  throw new BatchlinError(
    'ERR_NOT_POSITIVE_DEFINITE',
    `${nameMatrix(a, first + at)} is not positive definite: its leading minor of order ${info[at]}` +
      `${label === undefined ? '' : `, which ends at '${label}',`} is not. ${advice}`,
  );
}

export async function prepare(job: Job, problem: Problem, onJitter: OnJitter): Promise<Compute> {
  const { a, b, dtype } = problem;
  const { upper, jitter } = job;
  const whole = { shape: [a.count, ...a.item], dtype, upper };

  async function load(operand: Operand, begin: number, end: number): Promise<Chunk> {
    const [from, to] = rangeOf(operand, begin, end);
    const data = await operand.input.read(from, to, operand.item, dtype);
    const chunk = { data, shape: [to - from, ...operand.item] };
    if (operand === a && job.checkSymmetric && data.length > 0)
      await requireSymmetric(a, chunk, from);
    return chunk;
  }

  async function factoring(device: string, allowed: Job['precision']): Promise<typeof factor> {
    const planned = await explain('cholesky', { ...whole, device, precision: allowed });
    const forced = {
      device: planned.device,
      route: planned.route,
      precision: planned.plan.precision,
    };
    let shared: Chunk | undefined;
    async function factor(begin: number, end: number, watch: WatchOptions): Promise<Chunk> {
      if (shared) return shared;
      const [first] = rangeOf(a, begin, end);
      const chunk = await load(a, begin, end);
      const report = await choleskyEx(chunk, { ...forced, ...watch, upper, jitter, out: chunk });
      requireFactors(job, a, report.info.data, first);
      if (jitter)
        report.jitter.data.forEach((amount, at) => amount > 0 && onJitter(first + at, amount));
      if (a.count === 1) shared = chunk;
      return chunk;
    }
    return factor;
  }

  if (!b) {
    const factor = await factoring(job.device, job.precision);
    return async (begin, end, watch) => {
      const l = await factor(begin, end, watch);
      return job.command === 'logdet' ? (await choleskyLogDet(l, { device: 'cpu' })).data : l.data;
    };
  }

  const vector = b.item.length === 1;
  const system = { ...whole, otherShape: [b.count, ...b.item], vector };
  const { precision } = job;
  const { device, route } = await explain('solveSpd', {
    ...system,
    device: job.device,
    precision,
    jitter,
  });
  if (route === 'refined') {
    return async (begin, end, watch) => {
      const options = { ...watch, device, route, precision, upper, vector };
      try {
        return (await solveSpd(await load(a, begin, end), await load(b, begin, end), options)).data;
      } catch (error) {
        if (error instanceof NotPositiveDefiniteError) requireFactors(job, a, error.info, begin);
        throw error;
      }
    };
  }
  // Two calls, as solveSpd neither tells its jitter nor lets the route of its factor be forced.
  const factor = await factoring(device, 'full');
  const solveRoute = (await explain('choleskySolve', { ...system, device })).route as SolveRoute;
  return async (begin, end, watch) => {
    const options = { signal: watch.signal, device, route: solveRoute, upper, vector };
    return (
      await choleskySolve(await factor(begin, end, watch), await load(b, begin, end), options)
    ).data;
  };
}
