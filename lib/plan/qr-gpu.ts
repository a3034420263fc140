// Chooses the GPU route of QR.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { groupSizeOf, MOST_THREADS, threadRows, threadsFor, WARP } from './qr-geometry.js';
import { BARE_QR_PLAN, QR_GPU_ROUTES } from './qr-types.js';
import type { QrPlan, QrProblem, QrRoute } from './qr-types.js';
import type { DeviceFacts } from './types.js';

/** Of a side, in cuda/qr/tiny.cu. */
const TINY_BYTES = 32;
/** In cuda/qr/warp.cuh a lane holds two columns, each of up to this many bytes. */
const LANE_COLUMN_BYTES = 256;
/** As in cuda/qr/wave.h. */
const BAND_ROWS = 128;
const STRIP_COLUMNS = 16;

/** The warps of a wave that a multiprocessor holds. */
const WAVE_WARPS = { float32: 12, float64: 8 };

/** A run of a tree has at most this many rows for each column, as its bands go one after another. */
const LEAF_ASPECT = 16;
/** From this many rows for each column, a second level takes less time than those bands. */
const TREE_ASPECT = 20;
/** Each band rounds R once more. */
const MOST_BANDS = 32;
/** Up to this many columns, a block holds a whole run. */
const NARROW = 32;
/** A wave outruns single blocks past all of these: the sides, and members to a multiprocessor. */
const BLOCK_BEST = { float32: { m: 64, n: 48, members: 2 }, float64: { m: 64, n: 24, members: 1 } };

const stripsOf = ({ n, extra = 0 }: QrProblem): number => Math.ceil((n + extra) / STRIP_COLUMNS);
const isNarrow = ({ n, extra = 0 }: QrProblem): boolean => n + extra <= NARROW;

/** How many times over the strips of one band of each item fill the card. */
function roundsOf(problem: QrProblem, items: number, facts: DeviceFacts): number {
  return (items * stripsOf(problem)) / (WAVE_WARPS[problem.dtype] * facts.multiprocessors);
}

/** Where two levels will do, runs are as tall as the stack of their Rs. */
function leafRowsOf(problem: QrProblem): number {
  const { m, n, dtype } = problem;
  const rows = isNarrow(problem)
    ? WARP * threadRows(dtype)
    : BAND_ROWS * Math.ceil(Math.min(LEAF_ASPECT * n, Math.sqrt(m * n) + n) / BAND_ROWS);
  return Math.max(2 * n, Math.min(rows, Math.ceil(m / 2)));
}

function isTall(problem: QrProblem, facts: DeviceFacts): boolean {
  const { batch, m, n } = problem;
  const bands = roundsOf(problem, batch, facts) < 1 || isNarrow(problem) ? 2 : MOST_BANDS;
  return m > TREE_ASPECT * n + bands * BAND_ROWS;
}

/** What the route needs and the problem lacks. */
function lacks(route: QrRoute, problem: QrProblem): string | undefined {
  const { m, n, dtype, mode, extra = 0, dense } = problem;
  const tinySide = TINY_BYTES / sizeOf(dtype);
  if (route === 'tiny' && (!dense || extra > 0 || Math.max(m, n) > tinySide)) {
    return `sides of at most ${tinySide}`;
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

function chooseRoute(problem: QrProblem, facts: DeviceFacts): [QrRoute, string] {
  const { batch, m, n, dtype } = problem;
  const size = `${m} × ${n}`;
  if (!lacks('tiny', problem)) return ['tiny', `${size} fits the registers of one thread`];
  if (!lacks('warp', problem)) return ['warp', `${size} fits the registers of one warp`];
  const tall = isTall(problem, facts);
  const best = BLOCK_BEST[dtype];
  const isFew = batch <= best.members * facts.multiprocessors;
  const suitsBlock = tall || isFew || m <= best.m || n <= best.n;
  if (suitsBlock && !lacks('block', problem))
    return ['block', `${size} fits the registers of one block`];
  if (tall && !lacks('tree', problem))
    return ['tree', `${size} is tall enough to factor by runs of rows`];
  return ['wave', `${size} is shared among blocks that each hold a tile`];
}

/** All warps of a tile wait while one makes a panel, so a full card is better off with fewer. */
function waveOf(problem: QrProblem, items: number, facts: DeviceFacts): Partial<QrPlan> {
  const { tensorCores = true } = problem;
  const strips = roundsOf(problem, items, facts) >= 2 ? 2 : 4;
  return { strips: Math.min(stripsOf(problem), strips), tensorCores };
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
  const [route, reason] = forced
    ? [forced, 'the route option forces it']
    : chooseRoute(problem, facts);
  const leafRows = route === 'tree' ? leafRowsOf(problem) : 0;
  const isWave = route === 'wave' || (route === 'tree' && !isNarrow(problem));
  const elements = isWave ? 3 * (m + BAND_ROWS) * (n + extra + STRIP_COLUMNS) : 2 * (m + 5) * n;
  return {
    ...BARE_QR_PLAN,
    route,
    leafRows,
    groupSize: groupSizeOf(batch, elements * sizeOf(dtype), facts),
    ...(isWave && waveOf(problem, batch * Math.ceil(m / (leafRows || m)), facts)),
    reason,
  };
}
