// Chooses the GPU route of LU, from the shape alone.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Switches } from '../switches.js';
import { evenly } from './eigh-stages.js';
import type { LuBlocking, LuChoice, LuProblem } from './lu-types.js';
import { isOff } from './switched.js';
import type { DeviceFacts } from './types.js';

const WARP = 32;
/** The largest n of each route, where shared memory allows. */
const LIMITS = { thread: { float32: 12, float64: 8 }, warp: WARP, block: 192, blocked: Infinity };

/** As cuda/lu has them: the tallest strip, and its most threads. */
const STRIP = { rows: 4096, threads: 256 };
/** Of a taller panel: the rows that a block's registers hold, and each one's shared memory. */
const MOST_SHARED_ROWS = { float32: 1024, float64: 512 };
const LINE_BYTES = { float32: 144, float64: 304 };
const FIXED_SHARED_BYTES = 4096;
const BLOCK_FIXED_BYTES = 1024;
const MOST_BLOCKS = 64;
/** Blocks that share a panel are no larger than they need be, while there are at most this many. */
const FEW_BLOCKS = 8;

const PANEL_WIDTH = 128;
/** Products of a panel's depth are bound by memory, which matters once a matrix leaves the cache. */
const WIDE = { from: 5000, width: 512 };
/** A matrix is one panel while each multiprocessor has at most this many of the batch's elements. */
const ONE_PANEL_ELEMENTS = { float32: 45_000, float64: 25_000 };
const ONE_PANEL_UP_TO = 2048;
/** float64 strips are slow beside products, so many small matrices take narrower panels. */
const NARROW = { upTo: 256, fromElements: 120_000, width: 64 };
/** Short float64 strips are the faster with half the threads, and twice the rows in each. */
const HALF_THREADS_UP_TO = 768;
/** Of the card's memory, for the copies of the panels that are factored at once. */
const PANELS_SHARE = 1 / 64;

function chooseBlocking(
  { n, dtype, matrices }: LuProblem,
  { multiprocessors, sharedMemoryPerBlock, totalMemory }: DeviceFacts,
  switches: Switches,
): LuBlocking {
  const lines = (sharedMemoryPerBlock - FIXED_SHARED_BYTES) / LINE_BYTES[dtype] - MOST_BLOCKS;
  const fitting = Math.min(Math.floor(lines / WARP) * WARP, MOST_SHARED_ROWS[dtype]);
  // Half of the card, so that two streams that each have part of a panel running can both go on.
  const mostBlocks = Math.min(Math.floor(multiprocessors / 2), MOST_BLOCKS);
  const elements = (matrices * n * n) / multiprocessors;
  const onePanel = n <= ONE_PANEL_UP_TO && elements <= ONE_PANEL_ELEMENTS[dtype];
  const isDouble = dtype === 'float64';
  const narrow = isDouble && n <= NARROW.upTo && elements >= NARROW.fromElements;
  const panelWidth = onePanel ? Math.max(n, 1) : narrow ? NARROW.width : PANEL_WIDTH;
  const most = Math.floor((PANELS_SHARE * totalMemory) / ((n || 1) * panelWidth * sizeOf(dtype)));
  return {
    stripRows: STRIP.rows,
    stripThreads: STRIP.threads / (isDouble && n <= HALF_THREADS_UP_TO ? 2 : 1),
    sharedRows: Math.min(Math.ceil((n || 1) / FEW_BLOCKS / WARP) * WARP, fitting),
    mostBlocks: switches.cooperative ? Math.max(mostBlocks, 1) : 1,
    panelWidth,
    outerWidth: n < WIDE.from ? panelWidth : WIDE.width,
    batch: evenly(matrices || 1, most),
    tensorCores: switches.tensorCores,
    looksAhead: !onePanel,
  };
}

function describePanels(n: number, blocking: LuBlocking, switches: Switches): string {
  const { stripRows, sharedRows, mostBlocks, panelWidth } = blocking;
  const blocks = Math.ceil(n / sharedRows);
  if (n <= panelWidth) return 'a thread block holds each strip of the matrix';
  if (n <= stripRows) return `a thread block holds each strip of a panel of ${panelWidth} columns`;
  if (blocks <= mostBlocks) return `up to ${blocks} thread blocks share the tallest panels`;
  const why = switches.cooperative ? 'the card is too small to share them' : isOff('cooperative');
  return `the tallest panels stay in global memory, as ${why}`;
}

/** Route 'block' holds whole squares of eight, and an odd number of them to a row. */
function largestInBlock(dtype: LuProblem['dtype'], facts: DeviceFacts): number {
  const room = (facts.sharedMemoryPerBlock - BLOCK_FIXED_BYTES) / sizeOf(dtype);
  let n = LIMITS.block;
  while (n * (n | 8) > room) n -= 8;
  return n;
}

export function chooseGpuLu(problem: LuProblem, facts: DeviceFacts, switches: Switches): LuChoice {
  const { n, dtype } = problem;
  const limits = { ...LIMITS, thread: LIMITS.thread[dtype], block: largestInBlock(dtype, facts) };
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
  if (route === 'thread' || route === 'warp') {
    const holds = route === 'thread' ? 'a matrix' : `a row of ${n * sizeOf(dtype)} bytes`;
    return { route, reason: `${why}: a thread holds ${holds} in registers` };
  }
  const blocking = chooseBlocking(problem, facts, switches);
  const plain = switches.tensorCores ? '' : `, with plain updates as ${isOff('tensorCores')}`;
  const how =
    route === 'block' ? 'a thread block holds a matrix' : describePanels(n, blocking, switches);
  return { route, blocking, reason: `${why}: ${how}${plain}` };
}
