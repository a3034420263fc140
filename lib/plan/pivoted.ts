// Routes Cholesky with diagonal pivoting. The rank is not known, so plans go by the most it may be.
import { sizeOf, type MatrixType } from '../dtype.js';
import { invalid } from '../errors.js';
import { checkChoice } from '../options.js';
import type { DeviceFacts } from './types.js';

/** In the order of PivotedRoute in native/core/pivoted.h. */
export const PIVOTED_ROUTES = ['interleaved', 'panel', 'warp', 'block', 'grid'] as const;
export const PIVOTED_CPU_ROUTES = PIVOTED_ROUTES.slice(0, 2);
const GPU_ROUTES = PIVOTED_ROUTES.slice(2);

export type PivotedRoute = (typeof PIVOTED_ROUTES)[number];

export interface PivotedProblem {
  readonly batch: number;
  readonly n: number;
  /** The most columns that can be formed: maxRank, or n if that is less. */
  readonly steps: number;
  readonly dtype: MatrixType;
  readonly route: PivotedRoute | undefined;
}

export interface PivotedPlan {
  readonly route: PivotedRoute;
  /** 'block' and 'grid': of a thread block. */
  readonly threads: number;
  /** 'grid': the thread blocks of each matrix. */
  readonly blocks: number;
  readonly reason: string;
}

const WARP = 32;
const MOST_THREADS = 1024;
const MOST_BLOCKS = 512;
const LARGEST: Partial<Record<PivotedRoute, number>> = { interleaved: 16, warp: WARP };
/** Past this order, or for fewer matrices, selecting among the lanes' pivots costs more than it saves. */
const INTERLEAVED_UP_TO = 12;
const INTERLEAVED_BATCH = 4;
/** One block reads a matrix of this order about as soon as several could. */
const ONE_BLOCK_UP_TO = 384;
/** The pivots of each warp, in cuda/pivoted/block.cu. */
const BLOCK_STATIC_BYTES = 1024;
const LEAST_BAND_ROWS = 32;
/** An estimate, of a step on a GPU however little it has to do. */
const MICROSECONDS_PER_STEP = { shared: 0.5, global: 3 };

/** The factor's rows have an odd number of 16-byte words. */
function fitsBlock({ n, steps, dtype }: PivotedProblem, sharedMemory: number): boolean {
  const rowBytes = (Math.ceil((steps * sizeOf(dtype)) / 16) | 1) * 16 + sizeOf(dtype);
  return n * rowBytes + BLOCK_STATIC_BYTES <= sharedMemory;
}

function requireFit(route: PivotedRoute, problem: PivotedProblem, facts: DeviceFacts): void {
  checkChoice(
    route,
    facts.kind === 'cpu' ? PIVOTED_CPU_ROUTES : GPU_ROUTES,
    `route on ${facts.id}`,
  );
  const { n, steps } = problem;
  if (n > (LARGEST[route] ?? n)) {
    throw invalid('ERR_OPTION', 'n', `at most ${LARGEST[route]} for route '${route}'`, String(n));
  }
  if (route === 'block' && !fitsBlock(problem, facts.sharedMemoryPerBlock)) {
    const expected = `small enough for the shared memory of ${facts.id}, for route 'block'`;
    throw invalid('ERR_OPTION', 'the factor', expected, `${n} × ${steps}`);
  }
}

function chooseRoute(problem: PivotedProblem, facts: DeviceFacts): [PivotedRoute, string] {
  const { batch, n, route } = problem;
  if (route !== undefined) {
    requireFit(route, problem, facts);
    return [route, 'the route option forces it'];
  }
  if (facts.kind === 'cpu') {
    return n <= INTERLEAVED_UP_TO && batch >= INTERLEAVED_BATCH
      ? ['interleaved', `matrices of n = ${n} fit the lanes of a vector`]
      : ['panel', 'vectors run along the rows of each matrix'];
  }
  if (n <= WARP) return ['warp', `n = ${n} needs only part of a warp`];
  if (!fitsBlock(problem, facts.sharedMemoryPerBlock)) {
    return ['grid', 'the factor does not fit shared memory'];
  }
  return n <= ONE_BLOCK_UP_TO || 2 * batch > facts.multiprocessors
    ? ['block', 'the factor fits shared memory']
    : ['grid', 'a block to each matrix would leave most of the card idle'];
}

export function planPivoted(problem: PivotedProblem, facts: DeviceFacts): PivotedPlan {
  const { batch, n } = problem;
  const [route, reason] = chooseRoute(problem, facts);
  if (route === 'block') {
    const threads = Math.min(Math.ceil(Math.max(n, 1) / WARP) * WARP, MOST_THREADS);
    return { route, threads, blocks: 0, reason };
  }
  if (route !== 'grid') return { route, threads: 0, blocks: 0, reason };
  const spare = Math.floor(facts.multiprocessors / Math.max(batch, 1));
  const blocks = Math.max(Math.min(spare, Math.ceil(n / LEAST_BAND_ROWS), MOST_BLOCKS), 1);
  return { route, threads: spare > 0 ? MOST_THREADS : MOST_THREADS / 2, blocks, reason };
}

/** The microseconds on a GPU however few the matrices, if they have full rank. */
export function pivotedLatency({ n, steps }: PivotedProblem): number {
  return steps * MICROSECONDS_PER_STEP[n <= ONE_BLOCK_UP_TO ? 'shared' : 'global'];
}
