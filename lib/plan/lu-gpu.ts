// Chooses the GPU route of LU, from the shape alone.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Switches } from '../switches.js';
import type { LuBlocking, LuChoice, LuProblem } from './lu-types.js';
import { isOff } from './switched.js';
import type { DeviceFacts } from './types.js';

const WARP = 32;
/** The largest n of each route. A block has 512 bytes of registers for each row. */
const LIMITS = {
  float32: { thread: 4, warp: WARP, block: 128, blocked: Infinity },
  float64: { thread: 4, warp: WARP, block: 64, blocked: Infinity },
};

/** As cuda/lu has them: the rows that a block's registers hold, and each one's shared memory. */
const MOST_PANEL_ROWS = { float32: 1024, float64: 512 };
const LINE_BYTES = { float32: 144, float64: 304 };
const FIXED_SHARED_BYTES = 4096;
const MOST_BLOCKS = 64;
/** Blocks that share a panel are no larger than they need be, while there are at most this many. */
const FEW_BLOCKS = 8;
const LEAST_SHARED_ROWS = 256;

/** Products of depth 128 are bound by memory, which matters once the matrices leave the cache. */
const OUTER_WIDTHS = { narrow: 128, wide: 512 };
const WIDE_FROM = 5000;

function chooseBlocking(
  { n, dtype, matrices }: LuProblem,
  facts: DeviceFacts,
  switches: Switches,
): LuBlocking {
  const lines = (facts.sharedMemoryPerBlock - FIXED_SHARED_BYTES) / LINE_BYTES[dtype];
  const whole = (rows: number): number =>
    Math.min(Math.floor(rows / WARP) * WARP, MOST_PANEL_ROWS[dtype]);
  // Half of the card, so that two streams that each have part of a panel running can both go on.
  const mostBlocks = Math.min(Math.floor(facts.multiprocessors / 2), MOST_BLOCKS);
  const blocks = Math.min(FEW_BLOCKS, Math.max(facts.multiprocessors / matrices, 1));
  const wanted = Math.max(Math.ceil(n / blocks / WARP) * WARP, LEAST_SHARED_ROWS);
  return {
    panelRows: whole(lines),
    sharedRows: Math.min(wanted, whole(lines - MOST_BLOCKS)),
    mostBlocks: switches.cooperative ? Math.max(mostBlocks, 1) : 1,
    outerWidth: n < WIDE_FROM ? OUTER_WIDTHS.narrow : OUTER_WIDTHS.wide,
    tensorCores: switches.tensorCores,
  };
}

function describePanels(n: number, blocking: LuBlocking, switches: Switches): string {
  const { panelRows, sharedRows, mostBlocks } = blocking;
  const blocks = Math.ceil(n / sharedRows);
  if (n <= panelRows) return 'a thread block holds each panel';
  if (blocks <= mostBlocks) return `up to ${blocks} thread blocks share a panel`;
  const why = switches.cooperative ? 'the card is too small to share them' : isOff('cooperative');
  return `the tallest panels stay in global memory, as ${why}`;
}

export function chooseGpuLu(problem: LuProblem, facts: DeviceFacts, switches: Switches): LuChoice {
  const { n, dtype } = problem;
  const limits = LIMITS[dtype];
  const routes = Object.keys(limits) as (keyof typeof limits)[];
  const route = routes.find((own) => (problem.route ? own === problem.route : n <= limits[own]));
  if (!route) {
    throw invalid('ERR_OPTION', 'route', `a GPU's route on ${facts.id}`, `'${problem.route}'`);
  }
  if (n > limits[route]) {
    const expected = `at most ${limits[route]} for route '${route}' in ${dtype}`;
    throw invalid('ERR_OPTION', 'n', expected, String(n));
  }
  const why = problem.route ? 'the route option forces it' : `n = ${n}`;
  if (route !== 'blocked') {
    const holds = route === 'thread' ? 'a matrix' : `a row of ${n * sizeOf(dtype)} bytes`;
    return { route, reason: `${why}: a thread holds ${holds} in registers` };
  }
  const blocking = chooseBlocking(problem, facts, switches);
  const plain = switches.tensorCores ? '' : `, with plain updates as ${isOff('tensorCores')}`;
  return { route, blocking, reason: `${why}: ${describePanels(n, blocking, switches)}${plain}` };
}
