// Chooses the CPU route of QR. The number of threads plays no part, so that it changes no bit.
import { invalid } from '../errors.js';
import {
  BARE_QR_PLAN,
  QR_CPU_ROUTES,
  type QrPlan,
  type QrProblem,
  type QrRoute,
} from './qr-types.js';
import type { DeviceFacts } from './types.js';

/** The longest side that native/cpu/qr/interleaved_kernel.h takes. */
const INTERLEAVED_LIMIT = 32;
/** Fewer members leave most lanes idle. */
const INTERLEAVED_BATCH = 4;
/** A run of rows of this size stays in a core's cache. */
const LEAF_BYTES = 256 * 1024;
/** The widest row of a strip, to which narrower matrices are padded. */
const STRIP_BYTES = 128;
/** A run has at least this many rows for each column, so that the stack of their Rs is short. */
const LEAF_ASPECT = 8;

function leafRowsOf({ n, extra = 0, dtype }: QrProblem): number {
  const rowBytes = Math.max((n + extra) * (dtype === 'float64' ? 8 : 4), STRIP_BYTES);
  return 16 * Math.ceil(Math.max(LEAF_BYTES / rowBytes, LEAF_ASPECT * n) / 16);
}

/** What the route needs and the problem lacks. */
function lacks(route: QrRoute, { m, n, mode, extra, dense }: QrProblem): string | undefined {
  if (route === 'interleaved' && (!dense || extra || Math.max(m, n) > INTERLEAVED_LIMIT)) {
    return `sides of at most ${INTERLEAVED_LIMIT}`;
  }
  if (route === 'stacked' && (mode === 'complete' || m <= 2 * n)) {
    return "over twice as many rows as columns, and a mode other than 'complete'";
  }
  return undefined;
}

function chooseRoute(problem: QrProblem): [QrRoute, string] {
  const { batch, m, n } = problem;
  if (batch >= INTERLEAVED_BATCH && !lacks('interleaved', problem)) {
    return ['interleaved', `${m} × ${n} is small enough for a matrix in each SIMD lane`];
  }
  if (m > 2 * leafRowsOf(problem) && !lacks('stacked', problem)) {
    return ['stacked', `${m} × ${n} is tall enough to factor by runs of rows`];
  }
  return ['panel', `${m} × ${n} is factored by panels of columns`];
}

export function planCpuQr(problem: QrProblem, facts: DeviceFacts): QrPlan {
  const { m, n, route: forced } = problem;
  if (forced !== undefined) {
    if (!(QR_CPU_ROUTES as readonly string[]).includes(forced)) {
      const expected = `'interleaved', 'panel' or 'stacked' on ${facts.id}`;
      throw invalid('ERR_OPTION', 'route', expected, `'${forced}'`);
    }
    const need = lacks(forced, problem);
    if (need) throw invalid('ERR_OPTION', 'a', `of ${need} for route '${forced}'`, `${m} × ${n}`);
  }
  const [route, reason] = forced ? [forced, 'the route option forces it'] : chooseRoute(problem);
  const leafRows = Math.min(leafRowsOf(problem), Math.max(2 * n, Math.ceil(m / 2)));
  return { ...BARE_QR_PLAN, route, leafRows: route === 'stacked' ? leafRows : 0, reason };
}
