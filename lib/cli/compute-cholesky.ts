// The arithmetic of cholesky, solve and logdet, chunk by chunk.
//
// The device and the routes are chosen once, for the whole batch, and then forced. So a result has
// the same bits however the batch is cut into shards and chunks.
import { choleskyEx, choleskyLogDet, choleskySolve, explain, solveSpd } from '../index.js';
import { BatchlinError, NotPositiveDefiniteError, type WatchOptions } from '../index.js';
import { quote } from '../io/reading.js';
import type { SolveRoute } from '../plan/solve-types.js';
import type { Job } from './arguments.js';
import { rangeOf, type Chunk, type Compute, type Load } from './chunks.js';
import { generalAdvice } from './commands.js';
import { diagonalsOf, judgePivots, nameMatrix, requireFinite, type Findings } from './inspect.js';
import type { Problem } from './problem.js';
import { only } from './results.js';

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
  requireFinite(job, a, await a.input.read(matrix, matrix + 1, a.item, dtype), matrix);
  const label = (a.input.labels?.rows ?? a.input.labels?.columns)?.[info[at] - 1];
  const advice = job.jitter
    ? 'Even --jitter did not mend it: it has a negative eigenvalue.'
    : 'That row may repeat another, or be a sum of others as totals are. If only rounding is to ' +
      'blame, --jitter adds a little to the diagonal.';
  throw new BatchlinError(
    'ERR_NOT_POSITIVE_DEFINITE',
    `${nameMatrix(a, matrix)} is not positive definite: its leading minor of order ${info[at]}` +
      `${label === undefined ? '' : `, which ends at ${quote(label)},`} is not. ${advice} ` +
      generalAdvice(job.command),
  );
}

export async function prepareCholesky(
  job: Job,
  problem: Problem,
  load: Load,
  findings: Findings,
): Promise<Compute> {
  const { a, b, dtype } = problem;
  const { upper, jitter } = job;
  const whole = { shape: [a.count, ...a.item], dtype, upper };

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
      judgePivots(a, chunk.data, diagonals, first, findings.singular);
      if (a.count === 1) shared = chunk;
      return chunk;
    }
    return factor;
  }

  if (!b) {
    const factor = await factoring(job.device, job.precision);
    return async (begin, end, watch) => {
      const l = await factor(begin, end, watch);
      return only(job.command === 'logdet' ? await choleskyLogDet(l, { device: 'cpu' }) : l);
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
        return only(await solveSpd(await load(a, begin, end), await load(b, begin, end), options));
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
    return only(
      await choleskySolve(await factor(begin, end, watch), await load(b, begin, end), options),
    );
  };
}
