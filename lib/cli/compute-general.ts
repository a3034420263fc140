// The arithmetic of the commands that take no Cholesky factor, chunk by chunk.
//
// Every chunk runs on the device and the plan of the whole batch. So a result has the same bits
// however the batch is cut into shards and chunks.
import { functionsOf } from '../call/awaited.js';
import { placeDescribed } from '../call/explain.js';
import type { Op } from '../call/op.js';
import { BatchlinError } from '../errors.js';
import type { HostArray, WatchOptions } from '../index.js';
import { EIGH, EIGVALSH, INV, LSTSQ, RCOND, SOLVE, SVD, SVDVALS } from '../ops/index.js';
import { runAsync } from '../runtime/steps.js';
import { rangeOf, type Chunk, type Compute, type Load } from './chunks.js';
import type { Job } from './arguments.js';
import type { Floats } from './input.js';
import { judgeConditions, judgeRanks, nameMatrix, requireFinite } from './inspect.js';
import type { Findings } from './inspect.js';
import type { Problem } from './problem.js';
import { only, type Computed } from './results.js';

type Call<Result> = (chunks: Chunk[], watch: WatchOptions) => Promise<Result>;
type Ints = HostArray<Int32Array>;

/** The function of `op`, in its Ex form if it has one, as it would run on the whole batch. */
async function planned<Result>(
  op: Op,
  job: Job,
  { a, b, dtype }: Problem,
  settings: object = {},
): Promise<Call<Result>> {
  const sided = op.arity > 1 && b;
  const options = { ...settings, ...(sided && { vector: b.item.length === 1 }) };
  const whole = {
    shape: [a.count, ...a.item],
    ...(sided && { otherShape: [b.count, ...b.item] }),
    dtype,
    device: job.device,
  };
  const { device, plan } = await runAsync(placeDescribed(op, { ...options, ...whole }));
  const fixed: Op = { ...op, check: (...call) => ({ ...op.check(...call), plan: () => plan }) };
  const [call] = functionsOf<(...args: unknown[]) => Promise<Result>, unknown>(fixed, op.canReject);
  return (chunks, watch) => call(...chunks, { ...options, ...watch, device });
}

/** Gives the chunks of A, and of B if there is one. A matrix that all members share is read once. */
function operandsOf(
  job: Job,
  { a, b }: Problem,
  load: Load,
  judge?: (chunk: Chunk, first: number, watch: WatchOptions) => Promise<void>,
): (...range: Parameters<Compute>) => Promise<Chunk[]> {
  let matrices: Chunk | undefined;
  return async (begin, end, watch) => {
    if (!matrices || a.count !== 1) {
      const [first] = rangeOf(a, begin, end);
      matrices = await load(a, begin, end);
      requireFinite(job, a, matrices.data, first);
      await judge?.(matrices, first, watch);
    }
    return b ? [matrices, await load(b, begin, end)] : [matrices];
  };
}

/** solve --general and inv. A nearly singular matrix seldom fails, so each one's rcond is taken. */
export async function prepareLu(
  job: Job,
  problem: Problem,
  load: Load,
  findings: Findings,
): Promise<Compute> {
  const { a, b, dtype } = problem;
  const estimate = await planned<HostArray<Float64Array>>(RCOND, job, problem);
  const solve = await planned<Computed & { info: Ints }>(b ? SOLVE : INV, job, problem);
  const operands = operandsOf(job, problem, load, async (chunk, first, { signal }) => {
    const { data } = await estimate([chunk], { signal });
    judgeConditions(job, a, dtype, data, first, findings.singular);
  });
  return async (begin, end, watch) => {
    const { info, ...result } = await solve(await operands(begin, end, watch), watch);
    const at = info.data.findIndex((pivot) => pivot !== 0);
    if (at < 0) return only(result[b ? 'solution' : 'inverse']);
    throw new BatchlinError(
      'ERR_SINGULAR',
      `${nameMatrix(a, rangeOf(a, begin, end)[0] + at)} is singular: pivot ${info.data[at]} of ` +
        'its LU factorisation is zero. A row or a column may repeat another, or be a sum of others ' +
        `as totals are. ${b ? 'lstsq takes such a matrix' : 'svd shows its rank'}.`,
    );
  };
}

/** eigh and svd, which leave out the vectors if they can. */
export async function prepareSpectrum(job: Job, problem: Problem, load: Load): Promise<Compute> {
  const { upper, full, result } = job;
  const operands = operandsOf(job, problem, load);
  if (result === 'values' || result === 's') {
    const [op, settings] = result === 's' ? [SVDVALS, {}] : [EIGVALSH, { upper }];
    const values = await planned<HostArray<Floats>>(op, job, problem, settings);
    return async (...range) => ({ [result]: await values(await operands(...range), range[2]) });
  }
  const [op, settings] = job.command === 'svd' ? [SVD, { full }] : [EIGH, { upper }];
  const decompose = await planned<Computed>(op, job, problem, settings);
  return async (...range) => decompose(await operands(...range), range[2]);
}

export async function prepareFit(
  job: Job,
  problem: Problem,
  load: Load,
  findings: Findings,
): Promise<Compute> {
  const { a } = problem;
  const { rcond, ridge } = job;
  const fit = await planned<Computed & { rank: Ints }>(LSTSQ, job, problem, { rcond, ridge });
  const operands = operandsOf(job, problem, load);
  return async (begin, end, watch) => {
    const result = await fit(await operands(begin, end, watch), watch);
    const ranks = result.rank.data;
    if (!ridge) judgeRanks(a, ranks, rangeOf(a, begin, end)[0], findings.singular);
    // Each member has a rank, so that the results of shards can be joined.
    const data = a.count === 1 ? new Int32Array(end - begin).fill(ranks[0]) : ranks;
    return { ...result, rank: { data } };
  };
}
