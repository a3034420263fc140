// Chooses the GPU route of eigh, and the stages of a large matrix's reduction to tridiagonal form.
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import { evenly, type HeldStage, orderHeld, planHeld, widestSide } from './eigh-stages.js';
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

/** As StreamedStage in native/core/eigh_plan.h. */
export interface StreamedStage {
  readonly steps: number;
  readonly blocks: number;
  readonly keptBytes: number;
}

export interface EighGpuPlan extends SpectralPlan {
  readonly groupSize: number;
  readonly streamed: StreamedStage;
  readonly held: readonly HeldStage[];
  readonly reflectors?: ReflectorPlan;
}

/** The geometry of cuda/eigh/. */
const TINY_LIMIT = { float32: 12, float64: 9 };
const BLOCK_LIMIT = { float32: 128, float64: 96 };
const PANEL = 32;

/** Of the triangle, for each block of a team that streams it. */
const STREAMED_LEAST_ENTRIES = 2 ** 14;
/** Of such a block's shared memory, this is left for its sums and for the cache. */
const STREAMED_SPARE_BYTES = 51 * 1024;
/** Workspace is held to this share of the card, unless one member needs more. */
const WORKSPACE_SHARE = 1 / 8;
/** In matrices, for each member. */
const WORKSPACE = { vectors: 3.5, values: 1.1 };
/** Rows that a member needs beside them, for a panel and for divide and conquer. */
const WORKSPACE_ROWS = 160;

const NEEDS: Needs<string> = { spread: ['cooperative'] };
const NOT_STREAMED: StreamedStage = { steps: 0, blocks: 1, keptBytes: 0 };

function streamedStage(
  { n, batch, dtype, route }: EighProblem,
  facts: DeviceFacts,
  teams: boolean,
): StreamedStage {
  const held = orderHeld(teams ? widestSide(facts) : 1, dtype, facts);
  const fewest = route === 'streamed' && n > PANEL ? 1 : 0;
  const steps = PANEL * Math.max(Math.ceil((n - held) / PANEL), fewest);
  if (steps === 0) return NOT_STREAMED;
  const useful = Math.max(Math.ceil((n * n) / 2 / STREAMED_LEAST_ENTRIES), 2);
  const share = teams ? Math.floor(facts.multiprocessors / batch) : 1;
  const keptBytes = facts.sharedMemoryPerBlock - STREAMED_SPARE_BYTES;
  return { steps, blocks: Math.max(Math.min(share, useful), 1), keptBytes };
}

function limitOf(route: string, problem: EighProblem, facts: DeviceFacts): number {
  if (route === 'tiny') return TINY_LIMIT[problem.dtype];
  if (route === 'block') return BLOCK_LIMIT[problem.dtype];
  if (route === 'resident') return orderHeld(1, problem.dtype, facts);
  return route === 'spread' ? orderHeld(widestSide(facts), problem.dtype, facts) : Infinity;
}

function reasonOf(route: string, n: number): string {
  const size = `n = ${n}`;
  if (route === 'tiny') return `${size} fits the registers of one thread`;
  if (route === 'block') return `a row of ${size} fits the registers of one thread`;
  if (route === 'resident') return `${size} is reduced on chip, by one block`;
  if (route === 'spread') return `${size} is reduced on chip, by a team of blocks`;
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
  if (small) return { ...named(small), groupSize: 1, streamed: NOT_STREAMED, held: [] };

  const rows = n * WORKSPACE[vectors ? 'vectors' : 'values'] + WORKSPACE_ROWS;
  const bytes = rows * (n + PANEL) * (dtype === 'float64' ? 8 : 4);
  const groupSize = evenly(batch, Math.floor((WORKSPACE_SHARE * facts.totalMemory) / bytes));
  const group = { ...problem, batch: groupSize };
  const streamed = streamedStage(group, facts, switches.cooperative);
  const teams = switches.cooperative && forced !== 'resident';
  const held = planHeld({ ...group, n: n - streamed.steps }, facts, teams ? widestSide(facts) : 1);
  const first = streamed.steps > 0 ? 'streamed' : held[0].side > 1 ? 'spread' : 'resident';
  const back = { batch: groupSize, m: n, count: n - 1, columns: n, dtype };
  const reflectors = vectors ? planReflectors(back, facts) : undefined;
  return { ...named(forced ?? first), groupSize, streamed, held, reflectors };
}

/** As EighPlan::read in native/core/eigh_plan.h. */
export function eighPlanArguments(plan: EighGpuPlan): (number | boolean)[] {
  const { streamed, held } = plan;
  return [
    Math.min(EIGH_GPU_ROUTES.indexOf(plan.route), 2),
    plan.groupSize,
    streamed.steps,
    streamed.blocks,
    streamed.keptBytes,
    held.length,
    ...held.flatMap(({ steps, side, members }) => [steps, side, members]),
    ...reflectorPlanArguments(plan.reflectors),
  ];
}
