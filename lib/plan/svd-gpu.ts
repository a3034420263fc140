// Chooses the GPU route of svd.
import { type MatrixType, sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Switches } from '../switches.js';
import { planQr, type QrPlan, qrPlanArguments } from './qr.js';
import { groupSizeOf } from './qr-geometry.js';
import type { SpectralPlan, SvdProblem } from './spectra-types.js';
import { bidiagonal, type ChipPlan, chipPlanArguments, planChip, sheet } from './svd-chip.js';
import { dividedElements, dividedPlanArguments, planDivided } from './svd-divided.js';
import type { DividedPlan, TallForm } from './svd-divided.js';
import type { DeviceFacts } from './types.js';

/** In the order of SvdRoute in native/core/svd_plan.h: a route crosses as its index. */
export const SVD_GPU_ROUTES: readonly string[] = ['tiny', 'small', 'divided', 'tall'];

/** The most rows and columns that cuda/svd/tiny.cu holds in a thread. */
const TINY_NARROW = { rows: 12, order: 4 };
const TINY_SIDE: Record<MatrixType, number> = { float32: 8, float64: 6 };
/**
 * A thread on chip walks whole columns, and one makes each sweep. Past this many entries the other
 * routes win, and sooner if there are too few members to fill the card.
 */
const SMALL_ENTRIES = { busy: 1600, idle: 800 };
const SMALL_ROWS = 128;
const BUSY_MEMBERS = 8;
/** From this many rows to a column, QR saves more than it costs. Panels cost more than the chip. */
const TALL_ASPECT = { small: 2, large: 1.3, largeFrom: 160 };
/** The reduction counts its rows in 32 bits, with room to spare. */
const MOST_DIVIDED_ROWS = 2 ** 21;

/** Members of one launch on chip, so that a caller who watches is answered between launches. */
export const MOST_GROUP = 2 ** 24;

/** SvdPlan of native/core/svd_plan.h. */
export interface SvdGpuPlan extends SpectralPlan {
  readonly groupSize: number;
  /** The route, or on route 'tall' that of R. `chip` and `divided` belong to it. */
  readonly core: string;
  readonly chip?: ChipPlan;
  readonly divided?: DividedPlan;
  readonly qr?: QrPlan;
}

function planSmall(form: TallForm, facts: DeviceFacts): ChipPlan | undefined {
  const { rows, order, width, vectors } = form;
  const elements = sheet(rows, width) + bidiagonal(order) + width - order;
  return planChip(
    vectors
      ? { ...form, elements: elements + sheet(order, order), lines: rows + order }
      : { ...form, elements, lines: rows },
    facts,
  );
}

function fitsThread({ rows, order, width, dtype }: TallForm): boolean {
  const isNarrow = rows <= TINY_NARROW.rows && order <= TINY_NARROW.order;
  return width === order && (isNarrow || rows <= TINY_SIDE[dtype]);
}

function chooseRoute(form: TallForm, facts: DeviceFacts): [route: string, why: string] {
  const { batch, rows, order, width } = form;
  if (fitsThread(form)) return ['tiny', 'is rotated in the registers of one thread'];
  const most = SMALL_ENTRIES[batch >= BUSY_MEMBERS * facts.multiprocessors ? 'busy' : 'idle'];
  if (rows <= SMALL_ROWS && rows * width <= most && planSmall(form, facts)) {
    return ['small', 'is reduced and swept in shared memory'];
  }
  if (rows >= TALL_ASPECT[order >= TALL_ASPECT.largeFrom ? 'large' : 'small'] * order) {
    return ['tall', 'is far from square, so QR comes first'];
  }
  return ['divided', 'is reduced to a bidiagonal, which is divided and conquered'];
}

/** The SVD of `batch` square matrices at once. Its reason goes on from their name. */
export function planSquareSvd(
  { batch, n, dtype, vectors }: Pick<SvdProblem, 'batch' | 'n' | 'dtype' | 'vectors'>,
  facts: DeviceFacts,
): SvdGpuPlan {
  const form = { batch, dtype, vectors, rows: n, order: n, width: n };
  const [route, reason] = chooseRoute(form, facts);
  const plan = { route, core: route, reason, groupSize: batch };
  if (route === 'small') return { ...plan, chip: planSmall(form, facts) };
  return route === 'divided' ? { ...plan, divided: planDivided(form, facts) } : plan;
}

function planTall(form: TallForm, facts: DeviceFacts, { tensorCores }: Switches): SvdGpuPlan {
  const { dtype, vectors, rows, order, width } = form;
  const elements =
    (vectors ? rows * width : 0) +
    (width + 3 * order) * order +
    dividedElements(order, order, vectors);
  const batch = groupSizeOf(form.batch, elements * sizeOf(dtype), facts);
  const core = planSquareSvd({ batch, n: order, dtype, vectors }, facts);
  const mode = width > order ? 'complete' : vectors ? 'reduced' : 'r';
  const qr = planQr({ batch, m: rows, n: order, dtype, mode, tensorCores }, facts);
  return {
    ...core,
    route: 'tall',
    qr,
    reason: `QR takes route '${qr.route}', and R ${core.reason}`,
  };
}

export function planGpuSvd(
  problem: SvdProblem,
  facts: DeviceFacts,
  switches: Switches,
): SvdGpuPlan {
  const { batch, m, n, dtype, vectors, full, route: forced } = problem;
  const [rows, order, size] = [Math.max(m, n), Math.min(m, n), `${m} × ${n}`];
  const form = { batch, dtype, vectors, rows, order, width: vectors && full ? rows : order };
  const [chosen, why] = chooseRoute(form, facts);
  const route = forced ?? chosen;
  const reason = forced ? 'the route option forces it' : `${size} ${why}`;
  const plan = { route, core: route, reason, groupSize: Math.min(batch, MOST_GROUP) };
  const lacks = (need: string): Error =>
    invalid('ERR_OPTION', 'a', `${need} for route '${route}'`, size);

  if (route === 'tiny') {
    if (fitsThread(form)) return plan;
    throw lacks("of a size that fits one thread's registers, with reduced factors,");
  }
  if (route === 'small') {
    const chip = planSmall(form, facts);
    if (chip) return { ...plan, chip };
    throw lacks('of a size that fits shared memory');
  }
  if (route === 'divided') {
    if (rows > MOST_DIVIDED_ROWS) throw lacks(`of sides up to ${MOST_DIVIDED_ROWS}`);
    const bytes = dividedElements(rows, order, vectors) * sizeOf(dtype);
    const groupSize = groupSizeOf(batch, bytes, facts);
    return { ...plan, groupSize, divided: planDivided({ ...form, batch: groupSize }, facts) };
  }
  const tall = planTall(form, facts, switches);
  return { ...tall, reason: `${reason}. ${tall.reason}` };
}

/** What crosses in place of a plan that the call does not need. */
export const NO_SVD: SvdGpuPlan = {
  route: 'tiny',
  core: 'tiny',
  groupSize: 1,
  reason: 'it is not needed',
};

/** As SvdPlan::read in native/core/svd_plan.h. */
export function svdPlanArguments(plan: SvdGpuPlan): number[] {
  return [
    SVD_GPU_ROUTES.indexOf(plan.route),
    plan.groupSize,
    SVD_GPU_ROUTES.indexOf(plan.core),
    ...chipPlanArguments(plan.chip),
    ...dividedPlanArguments(plan.divided),
    ...qrPlanArguments(plan.qr),
  ];
}
