// Chooses the GPU route of eigh, and the stages of a large matrix's reduction to tridiagonal form.
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import { planReflectors, reflectorPlanArguments, type ReflectorPlan } from './qr.js';
import type { EighProblem, SpectralPlan } from './spectra-types.js';
import { requireAllowed, type Needs } from './switched.js';
import type { DeviceFacts } from './types.js';

/** The last three are one route of EighRoute, named by the stage that its reduction starts with. */
export const EIGH_GPU_ROUTES: readonly string[] = [
  'tiny',
  'block',
  'resident',
  'spread',
  'streamed',
];

/** As EighStage in native/core/eigh_plan.h. */
export interface EighStage {
  readonly steps: number;
  readonly blocks: number;
  readonly threads: number;
  readonly members: number;
}

export interface EighGpuPlan extends SpectralPlan {
  readonly groupSize: number;
  readonly streamed: EighStage;
  readonly spread: EighStage;
  readonly alone: EighStage;
  readonly reflectors?: ReflectorPlan;
}

type Stages = Pick<EighGpuPlan, 'streamed' | 'spread' | 'alone'>;

/** The geometry of cuda/eigh/. */
const TINY_LIMIT = 8;
const BLOCK_LIMIT = { float32: 128, float64: 96 };
const PANEL = 32;
const MOST_THREADS = 512;
const THREAD_ENTRIES = 6;

/** Where a team's meeting costs more than one block's pass over the whole matrix. */
const ALONE_BEST = { float32: 128, float64: 96 };
/** A matrix that one block can hold is spread only if that saves this many steps' passes. */
const SPREAD_LEAST_STEPS = 48;
const SPREAD_LEAST_ROWS = 16;
/** Of the triangle, for each thread of a team that streams it. */
const STREAMED_LEAST_ENTRIES = 32;
/** Workspace is held to this share of the card, unless one member needs more. */
const WORKSPACE_SHARE = 1 / 8;
/** In matrices, for each member. */
const WORKSPACE = { vectors: 3.5, values: 1.1 };
/** Rows that a member needs beside them, for a panel and for divide and conquer. */
const WORKSPACE_ROWS = 160;

const NEEDS: Needs<string> = { spread: ['cooperative'] };
const SKIPPED: EighStage = { steps: 0, blocks: 1, threads: 32, members: 1 };
const ON_CHIP = { groupSize: 1, streamed: SKIPPED, spread: SKIPPED, alone: SKIPPED };

const bytesOf = ({ dtype }: EighProblem): number => (dtype === 'float64' ? 8 : 4);
const clamp = (x: number, least: number, most: number): number =>
  Math.max(least, Math.min(x, most));
/** The size of the fewest equal groups of at most `most`. */
const evenly = (count: number, most: number): number =>
  Math.ceil(count / Math.ceil(count / Math.max(most, 1)));

/** As ResidentLayout in cuda/eigh/resident.cu. */
export function residentBytes(order: number, blocks: number, bytes: number): number {
  const pitch = ((Math.ceil((order * bytes) / 16) | 1) * 16) / bytes;
  const slots = Math.ceil(order / blocks);
  return ((slots + 3) * pitch + slots + 162) * bytes;
}

/** The largest order that a team holds in shared memory. */
function orderHeld(blocks: number, problem: EighProblem, facts: DeviceFacts): number {
  const bytes = bytesOf(problem);
  const room = facts.sharedMemoryPerBlock;
  let order = Math.min(
    Math.floor(Math.sqrt((blocks * room) / bytes)),
    THREAD_ENTRIES * MOST_THREADS,
  );
  while (order > 1 && residentBytes(order, blocks, bytes) > room) order--;
  return order;
}

function aloneStage(steps: number, members: number): EighStage {
  const threads = steps <= 32 ? 64 : steps <= 64 ? 128 : steps <= 128 ? 256 : MOST_THREADS;
  return steps > 0 ? { steps, blocks: 1, threads, members } : SKIPPED;
}

/** Two smaller blocks share a multiprocessor where one's waits can hide in the other's reading. */
function streamedStage(
  steps: number,
  { n, batch }: EighProblem,
  facts: DeviceFacts,
  teams: boolean,
): EighStage {
  if (steps === 0) return SKIPPED;
  const few = teams ? batch < 4 : batch <= facts.multiprocessors;
  const threads = few ? MOST_THREADS : MOST_THREADS / 2;
  const places = (facts.multiprocessors * MOST_THREADS) / threads;
  const useful = Math.ceil((n * n) / 2 / (STREAMED_LEAST_ENTRIES * threads));
  const blocks = teams ? clamp(Math.floor(places / batch), 1, Math.max(useful, 2)) : 1;
  return { steps, blocks, threads, members: batch };
}

/** `problem.batch` is a group's. Each stage hands over as soon as the next is the faster. */
function planStages(problem: EighProblem, facts: DeviceFacts, teams: boolean): Stages {
  const { n, batch, dtype, route } = problem;
  const single = orderHeld(1, problem, facts);
  let team = teams ? Math.max(Math.floor(facts.multiprocessors / batch), 1) : 1;
  if (route === 'spread') {
    team = Math.max(team, 2);
    while (orderHeld(team, problem, facts) < n) team++;
  }
  const held = route === 'resident' ? n : orderHeld(team, problem, facts);
  const fewest = route === 'streamed' && n > PANEL ? 1 : 0;
  const streamed = PANEL * Math.max(Math.ceil((n - held) / PANEL), fewest);
  const rest = n - streamed;

  const best = Math.min(ALONE_BEST[dtype], single);
  const spreads =
    route === 'spread' ||
    (route !== 'resident' && team > 1 && rest > Math.min(best + SPREAD_LEAST_STEPS, single));
  const alone = spreads ? Math.min(best, Math.floor(rest / 2)) : rest;
  let blocks = clamp(Math.ceil(rest / SPREAD_LEAST_ROWS), Math.min(2, rest), team);
  while (blocks < team && orderHeld(blocks, problem, facts) < rest) blocks++;
  const members = evenly(batch, Math.floor(facts.multiprocessors / blocks));
  return {
    streamed: streamedStage(streamed, problem, facts, teams),
    spread: spreads ? { steps: rest - alone, blocks, threads: MOST_THREADS, members } : SKIPPED,
    alone: aloneStage(alone, batch),
  };
}

function limitOf(route: string, problem: EighProblem, facts: DeviceFacts): number {
  if (route === 'tiny') return TINY_LIMIT;
  if (route === 'block') return BLOCK_LIMIT[problem.dtype];
  if (route === 'resident') return orderHeld(1, problem, facts);
  return route === 'spread' ? orderHeld(facts.multiprocessors, problem, facts) : Infinity;
}

function reasonOf(route: string, n: number): string {
  const size = `n = ${n}`;
  if (route === 'tiny') return `${size} fits the registers of one thread`;
  if (route === 'block') return `a row of ${size} fits the registers of one thread`;
  if (route === 'resident') return `${size} fits the shared memory of one block`;
  if (route === 'spread') return `${size} fits the shared memory of a matrix's share of the card`;
  return `${size} is reduced from global memory until the rest fits on chip`;
}

export function planGpuEigh(
  problem: EighProblem,
  facts: DeviceFacts,
  switches: Switches = DEFAULT_SWITCHES,
): EighGpuPlan {
  const { n, batch, dtype, vectors, route: forced } = problem;
  requireAllowed(forced, NEEDS, switches);
  const limit = (route: string): number => limitOf(route, problem, facts);
  if (forced !== undefined && n > limit(forced)) {
    throw invalid('ERR_OPTION', 'n', `at most ${limit(forced)} for route '${forced}'`, String(n));
  }
  const named = (route: string): SpectralPlan => ({
    route,
    reason: forced ? 'the route option forces it' : reasonOf(route, n),
  });
  const small = ['tiny', 'block'].find((route) => (forced ? route === forced : n <= limit(route)));
  if (small) return { ...named(small), ...ON_CHIP };

  const rows = n * WORKSPACE[vectors ? 'vectors' : 'values'] + WORKSPACE_ROWS;
  const bytes = rows * (n + PANEL) * bytesOf(problem);
  const groupSize = evenly(batch, Math.floor((WORKSPACE_SHARE * facts.totalMemory) / bytes));
  const teams = switches.cooperative && facts.multiprocessors > 1;
  const stages = planStages({ ...problem, batch: groupSize }, facts, teams);
  const first = stages.streamed.steps ? 'streamed' : stages.spread.steps ? 'spread' : 'resident';
  const back = { batch: groupSize, m: n, count: n - 1, columns: n, dtype };
  const reflectors = vectors ? planReflectors(back, facts) : undefined;
  return { ...named(forced ?? first), groupSize, ...stages, reflectors };
}

/** As EighPlan::read in native/core/eigh_plan.h. */
export function eighPlanArguments(plan: EighGpuPlan): (number | boolean)[] {
  const stages = [plan.streamed, plan.spread, plan.alone];
  return [
    Math.min(EIGH_GPU_ROUTES.indexOf(plan.route), 2),
    plan.groupSize,
    ...stages.flatMap(({ steps, blocks, threads, members }) => [steps, blocks, threads, members]),
    ...reflectorPlanArguments(plan.reflectors),
  ];
}
