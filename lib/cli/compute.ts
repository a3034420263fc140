// The arithmetic of a job, chunk by chunk.
//
// The device and the routes are chosen once, for the whole batch, and then forced. So a result has
// the same bits however the batch is cut into shards and chunks.
import { choleskyEx, choleskyLogDet, choleskySolve, explain, solveSpd } from '../index.js';
import { BatchlinError, NotPositiveDefiniteError, type WatchOptions } from '../index.js';
import { quote } from '../io/reading.js';
import type { SolveRoute } from '../plan/solve-types.js';
import type { Job } from './arguments.js';
import type { Floats } from './input.js';
import { diagonalsOf, judgeAsymmetry, judgePivots, judgeSides, nameMatrix } from './inspect.js';
import { requireFinite, type Findings, type Tally } from './inspect.js';
import type { Operand, Problem } from './problem.js';
import { requireSymmetricData } from './symmetry.js';

interface Chunk {
  readonly data: Floats;
  readonly shape: number[];
}

/** The result for the members from `begin` to before `end`. */
export type Compute = (begin: number, end: number, watch: WatchOptions) => Promise<Floats>;

function rangeOf({ count }: Operand, begin: number, end: number): [begin: number, end: number] {
  return count === 1 ? [0, 1] : [begin, end];
}

/** `first` is the index of the chunk's first matrix. */
async function checkSymmetry(a: Operand, chunk: Chunk, first: number, tally: Tally): Promise<void> {
  const { data } = chunk;
  // Widening a file does not take away the rounding of its own type.
  const roundedTo = a.input.dtype === 'float32' ? 'float32' : 'float64';
  try {
    await requireSymmetricData(data, a.item[0], roundedTo);
  } catch (error) {
    if (!(error instanceof BatchlinError && error.code === 'ERR_NOT_SYMMETRIC')) throw error;
    judgeAsymmetry(a, data, first, tally);
  }
}

async function requireFactors(
  job: Job,
  problem: Problem,
  info: Int32Array,
  first: number,
): Promise<void> {
  const at = info.findIndex((order) => order !== 0);
  if (at < 0) return;
  const { a, dtype } = problem;
  const matrix = first + at;
  // The factor has overwritten the matrix.
  requireFinite(a, matrix, await a.input.read(matrix, matrix + 1, a.item, dtype), job.upper);
  const label = (a.input.labels?.rows ?? a.input.labels?.columns)?.[info[at] - 1];
  const advice = job.jitter
    ? 'Even --jitter did not mend it: it has a negative eigenvalue.'
    : 'That row may repeat another, or be a sum of others as totals are. If only rounding is to ' +
      'blame, --jitter adds a little to the diagonal.';
  throw new BatchlinError(
    'ERR_NOT_POSITIVE_DEFINITE',
    `${nameMatrix(a, matrix)} is not positive definite: its leading minor of order ${info[at]}` +
      `${label === undefined ? '' : `, which ends at ${quote(label)},`} is not. ${advice}`,
  );
}

export async function prepare(job: Job, problem: Problem, findings: Findings): Promise<Compute> {
  const { a, b, dtype } = problem;
  const { upper, jitter } = job;
  const whole = { shape: [a.count, ...a.item], dtype, upper };

  async function load(operand: Operand, begin: number, end: number): Promise<Chunk> {
    const [from, to] = rangeOf(operand, begin, end);
    const data = await operand.input.read(from, to, operand.item, dtype);
    const chunk = { data, shape: [to - from, ...operand.item] };
    if (operand !== a) judgeSides(operand, data, from, findings.sides);
    else if ((job.checkSymmetric || a.input.reordered) && data.length > 0) {
      await checkSymmetry(a, chunk, from, findings.asymmetry);
    }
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
      const diagonals = diagonalsOf(chunk.data, a.item[0]);
      const report = await choleskyEx(chunk, { ...forced, ...watch, upper, jitter, out: chunk });
      await requireFactors(job, problem, report.info.data, first);
      for (const [at, amount] of jitter ? report.jitter.data.entries() : []) {
        if (amount === 0) continue;
        const where = `the diagonal of ${nameMatrix(a, first + at)}`;
        findings.jitter.add(first + at, () => `${amount.toExponential(2)} to ${where}`, amount);
        // Its small pivots have been spoken of with that.
        diagonals.fill(NaN, at * a.item[0], (at + 1) * a.item[0]);
      }
      judgePivots(a, chunk.data, diagonals, first, findings.pivots);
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
        if (error instanceof NotPositiveDefiniteError)
          await requireFactors(job, problem, error.info, rangeOf(a, begin, end)[0]);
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
