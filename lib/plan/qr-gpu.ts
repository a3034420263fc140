// Chooses the GPU route of QR.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { groupSizeOf, MOST_THREADS, threadRows, threadsFor, WARP } from './qr-geometry.js';
import { BARE_QR_PLAN, QR_GPU_ROUTES } from './qr-types.js';
import type { QrPlan, QrProblem, QrRoute } from './qr-types.js';
import type { DeviceFacts } from './types.js';

const TINY_LIMIT = 8;
/** In cuda/qr/warp.cuh a lane holds two columns, each of up to this many bytes. */
const LANE_COLUMN_BYTES = 256;
/** As in cuda/qr/wave.h. */
const BAND_ROWS = 128;
const STRIP_COLUMNS = 16;

/** A run of a tree has this many rows for each column, so that the stack of their Rs is short. */
const LEAF_ASPECT = 16;
/** Up to this many columns, a block holds a whole run. */
const NARROW = 16;

const stripsOf = ({ n, extra = 0 }: QrProblem): number => Math.ceil((n + extra) / STRIP_COLUMNS);
const isNarrow = ({ n, extra = 0 }: QrProblem): boolean => n + extra <= NARROW;

function leafRowsOf(problem: QrProblem): number {
  const { n, dtype } = problem;
  if (isNarrow(problem)) return WARP * threadRows(dtype);
  return BAND_ROWS * Math.ceil((LEAF_ASPECT * n) / BAND_ROWS);
}

/** What the route needs and the problem lacks. */
function lacks(route: QrRoute, problem: QrProblem): string | undefined {
  const { m, n, dtype, mode, extra = 0, dense } = problem;
  if (route === 'tiny' && (!dense || extra > 0 || Math.max(m, n) > TINY_LIMIT)) {
    return `sides of at most ${TINY_LIMIT}`;
  }
  const laneRows = LANE_COLUMN_BYTES / sizeOf(dtype);
  if (route === 'warp' && (m > laneRows || n + extra > 2 * WARP)) {
    return `at most ${laneRows} rows and ${2 * WARP} columns`;
  }
  if (route === 'block' && threadsFor(m, n + extra, dtype) > MOST_THREADS) {
    return "a size that fits one block's registers";
  }
  if (route === 'tree' && (mode === 'complete' || m <= 2 * n)) {
    return "over twice as many rows as columns, and a mode other than 'complete'";
  }
  return undefined;
}

function chooseRoute(problem: QrProblem): [QrRoute, string] {
  const size = `${problem.m} × ${problem.n}`;
  if (!lacks('tiny', problem)) return ['tiny', `${size} fits the registers of one thread`];
  if (!lacks('warp', problem)) return ['warp', `${size} fits the registers of one warp`];
  if (!lacks('block', problem)) return ['block', `${size} fits the registers of one block`];
  if (problem.m > 2 * leafRowsOf(problem) && !lacks('tree', problem)) {
    return ['tree', `${size} is tall enough to factor by runs of rows`];
  }
  return ['wave', `${size} is shared among blocks that each hold a tile`];
}

function waveOf(problem: QrProblem, facts: DeviceFacts): Partial<QrPlan> {
  const { tensorCores = true } = problem;
  return {
    strips: Math.min(stripsOf(problem), 4),
    cohort: facts.multiprocessors,
    depth: 4,
    tensorCores,
  };
}

export function planGpuQr(problem: QrProblem, facts: DeviceFacts): QrPlan {
  const { batch, m, n, dtype, extra = 0, route: forced } = problem;
  if (forced !== undefined) {
    if (!(QR_GPU_ROUTES as readonly string[]).includes(forced)) {
      const expected = `'tiny', 'warp', 'block', 'wave' or 'tree' on ${facts.id}`;
      throw invalid('ERR_OPTION', 'route', expected, `'${forced}'`);
    }
    const need = lacks(forced, problem);
    if (need) throw invalid('ERR_OPTION', 'a', `of ${need} for route '${forced}'`, `${m} × ${n}`);
  }
  const [route, reason] = forced ? [forced, 'the route option forces it'] : chooseRoute(problem);
  const isWave = route === 'wave' || (route === 'tree' && !isNarrow(problem));
  const elements = isWave ? 3 * (m + BAND_ROWS) * (n + extra + STRIP_COLUMNS) : 2 * (m + 5) * n;
  return {
    ...BARE_QR_PLAN,
    route,
    leafRows:
      route === 'tree' ? Math.max(2 * n, Math.min(leafRowsOf(problem), Math.ceil(m / 2))) : 0,
    groupSize: groupSizeOf(batch, elements * sizeOf(dtype), facts),
    ...(isWave && waveOf(problem, facts)),
    reason,
  };
}
