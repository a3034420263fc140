// Chooses the GPU route of QR, and how stored reflectors are applied.
import type { MatrixType } from '../dtype.js';
import { invalid } from '../errors.js';
import { QR_GPU_ROUTES, type QrPlan, type QrProblem, type QrRoute } from './qr-types.js';
import type { ReflectorPlan, ReflectorProblem } from './qr-types.js';
import type { DeviceFacts } from './types.js';

/** The geometry of cuda/qr/: a thread holds 64 bytes of each of four columns. */
const TINY_LIMIT = 8;
const THREAD_COLUMNS = 4;
const MOST_THREADS = 512;
const WARP = 32;

/** A run of a tree has this many rows for each column, so that the stack of their Rs is short. */
const LEAF_ASPECT = 8;
/** Workspace is held to this share of the card, unless one member needs more. */
const WORKSPACE_SHARE = 1 / 16;
const MOST_GROUP = 2 ** 20;

const bytesOf = (dtype: MatrixType): number => (dtype === 'float64' ? 8 : 4);
const threadRows = (dtype: MatrixType): number => 64 / bytesOf(dtype);
const powerOfTwoFrom = (x: number): number => 2 ** Math.ceil(Math.log2(Math.max(x, 1)));

/** The threads that share a column. */
function threadsDown(m: number, dtype: MatrixType): number {
  const needed = Math.ceil(m / threadRows(dtype));
  return needed <= WARP ? powerOfTwoFrom(needed) : WARP * Math.ceil(needed / WARP);
}

/** The threads that hold a whole matrix. */
function threadsFor(m: number, columns: number, dtype: MatrixType): number {
  return threadsDown(m, dtype) * Math.ceil(columns / THREAD_COLUMNS);
}

/** Smaller blocks take each step sooner, so they serve where the card has room for them all. */
function blockThreads(threads: number, facts: DeviceFacts): number {
  return threads <= (MOST_THREADS / 2) * facts.multiprocessors ? MOST_THREADS / 2 : MOST_THREADS;
}

function groupSizeOf(batch: number, bytesEach: number, facts: DeviceFacts): number {
  const most = Math.floor((WORKSPACE_SHARE * facts.totalMemory) / bytesEach);
  return Math.ceil(batch / Math.ceil(batch / Math.min(Math.max(most, 1), MOST_GROUP)));
}

/** 0 where reflectors are better applied one at a time, to columns in registers. */
function panelOf(
  { batch, m, count, columns, dtype }: ReflectorProblem,
  facts: DeviceFacts,
): number {
  if (threadsDown(m, dtype) > MOST_THREADS) return 128;
  const waves = (batch * threadsFor(m, columns, dtype)) / (MOST_THREADS * facts.multiprocessors);
  if (count <= 192 || waves <= 2) return 0;
  return count >= 1024 ? 128 : 64;
}

/** For applyReflectors of cuda/qr/qr.h. */
export function planReflectors(problem: ReflectorProblem, facts: DeviceFacts): ReflectorPlan {
  const { batch, m, count, columns, dtype } = problem;
  const panel = panelOf(problem, facts);
  const elements = (m + 4) * (count + 1) + panel * (columns + panel);
  return {
    panel,
    threads: blockThreads(batch * threadsFor(m, columns, dtype), facts),
    groupSize: groupSizeOf(batch, elements * bytesOf(dtype), facts),
  };
}

function leafRowsOf({ m, n, dtype }: QrProblem): number {
  const wanted = Math.max(powerOfTwoFrom(LEAF_ASPECT * n), WARP * threadRows(dtype));
  const held = Math.min(wanted, MOST_THREADS * threadRows(dtype));
  return Math.max(2 * n, Math.min(held, Math.ceil(m / 2)));
}

/** What the route needs and the problem lacks. */
function lacks(route: QrRoute, problem: QrProblem): string | undefined {
  const { m, n, dtype, mode, extra = 0, dense } = problem;
  const mostRows = MOST_THREADS * threadRows(dtype);
  if (route === 'tiny' && (!dense || extra > 0 || Math.max(m, n) > TINY_LIMIT)) {
    return `sides of at most ${TINY_LIMIT}`;
  }
  if (route === 'block' && threadsFor(m, n + extra, dtype) > MOST_THREADS) {
    return "a size that fits one block's registers";
  }
  if (route === 'chain' && m > mostRows) return `at most ${mostRows} rows`;
  if (route === 'tree' && (mode === 'complete' || m <= 2 * n || 2 * n > mostRows)) {
    const columns = `at most ${mostRows / 2} columns`;
    return `${columns}, over twice as many rows, and a mode other than 'complete'`;
  }
  return undefined;
}

function chooseRoute(problem: QrProblem, facts: DeviceFacts): [QrRoute, string] {
  const { batch, m, n, dtype, extra = 0 } = problem;
  const size = `${m} × ${n}`;
  if (!lacks('tiny', problem)) return ['tiny', `${size} fits the registers of one thread`];
  if (!lacks('block', problem)) return ['block', `${size} fits the registers of one block`];
  const isTall = 2 * threadsDown(m, dtype) > MOST_THREADS && m >= LEAF_ASPECT * n;
  if (isTall && !lacks('tree', problem) && leafRowsOf(problem) >= 4 * n) {
    return ['tree', `${size} is tall enough to factor by runs of rows`];
  }
  if (panelOf({ batch, m, count: Math.min(m, n), columns: n + extra, dtype }, facts) === 0) {
    return ['chain', `${size} is shared among blocks that each hold some columns`];
  }
  return ['blocked', `${size} is large enough for panels and updates by products`];
}

export function planGpuQr(problem: QrProblem, facts: DeviceFacts): QrPlan {
  const { batch, m, n, dtype, extra = 0, route: forced } = problem;
  if (forced !== undefined) {
    if (!(QR_GPU_ROUTES as readonly string[]).includes(forced)) {
      const expected = `'tiny', 'block', 'chain', 'blocked' or 'tree' on ${facts.id}`;
      throw invalid('ERR_OPTION', 'route', expected, `'${forced}'`);
    }
    const need = lacks(forced, problem);
    if (need) throw invalid('ERR_OPTION', 'a', `of ${need} for route '${forced}'`, `${m} × ${n}`);
  }
  const [route, reason] = forced
    ? [forced, 'the route option forces it']
    : chooseRoute(problem, facts);

  const leafRows = route === 'tree' ? leafRowsOf(problem) : 0;
  const rows = leafRows || m;
  const columns = n + extra;
  const each = {
    batch: batch * Math.ceil(m / rows),
    m: rows,
    count: Math.min(m, n),
    columns,
    dtype,
  };
  const byProducts = panelOf(each, facts);
  const panel = route === 'blocked' ? byProducts || 64 : route === 'tree' ? byProducts : 0;
  const held = each.batch * threadsFor(rows, panel || columns, dtype);
  const bytes = 2 * (m + 4) * (columns + 2) * bytesOf(dtype);
  return {
    route,
    leafRows,
    panel,
    threads: route === 'block' ? MOST_THREADS : blockThreads(held, facts),
    groupSize: groupSizeOf(batch, bytes, facts),
    reason,
  };
}
