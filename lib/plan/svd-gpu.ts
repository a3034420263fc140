// Chooses the GPU route of svd.
import { sizeOf } from '../dtype.js';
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
export const SVD_GPU_ROUTES: readonly string[] = ['small', 'divided', 'tall'];

/** Sweeps take a time that grows as the square of the order, and dividing wins past this. */
export const SMALL_ORDER = 64;
/** A thread on chip walks whole columns, so longer ones are better left to QR. */
export const SMALL_ROWS = 256;
/** From this many rows to a column, QR saves the reduction more than it costs. */
const TALL_ASPECT = 1.6;
/** The reduction counts its rows in 32 bits, with room to spare. */
const MOST_DIVIDED_ROWS = 2 ** 21;

/** Members of one launch on chip, so that a caller who watches is answered between launches. */
export const MOST_GROUP = 2 ** 24;

/** SvdPlan of native/core/svd_plan.h. On route 'tall', `chip` or `divided` is for R. */
export interface SvdGpuPlan extends SpectralPlan {
  readonly groupSize: number;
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

/** The SVD of `batch` square matrices at once, on chip or by dividing. */
export function planSquareSvd(
  { batch, n, dtype, vectors }: Pick<SvdProblem, 'batch' | 'n' | 'dtype' | 'vectors'>,
  facts: DeviceFacts,
): SvdGpuPlan {
  const form = { batch, dtype, vectors, rows: n, order: n, width: n };
  const chip = n <= SMALL_ORDER ? planSmall(form, facts) : undefined;
  return chip
    ? { route: 'small', groupSize: batch, chip, reason: 'on chip' }
    : {
        route: 'divided',
        groupSize: batch,
        divided: planDivided(form, facts),
        reason: 'by divide and conquer',
      };
}

function chooseRoute(form: TallForm, size: string, fits: boolean): [string, string] {
  const { rows, order } = form;
  if (fits && order <= SMALL_ORDER && rows <= SMALL_ROWS) {
    return ['small', `${size} is reduced and swept in shared memory`];
  }
  if (rows >= TALL_ASPECT * order) return ['tall', `${size} is far from square, so QR comes first`];
  return ['divided', `${size} is reduced by panels, and its bidiagonal divided and conquered`];
}

export function planGpuSvd(
  problem: SvdProblem,
  facts: DeviceFacts,
  { tensorCores }: Switches,
): SvdGpuPlan {
  const { batch, m, n, dtype, vectors, route: forced } = problem;
  const [rows, order, size] = [Math.max(m, n), Math.min(m, n), `${m} × ${n}`];
  const full = vectors && problem.full;
  const form = { batch, dtype, vectors, rows, order, width: full ? rows : order };
  const chip = planSmall(form, facts);
  const [route, reason] =
    forced === undefined
      ? chooseRoute(form, size, chip !== undefined)
      : [forced, 'the route option forces it'];

  if (route === 'small') {
    if (chip) return { route, reason, chip, groupSize: Math.min(batch, MOST_GROUP) };
    throw invalid('ERR_OPTION', 'a', "of a size that fits shared memory for route 'small'", size);
  }
  if (route === 'divided') {
    if (rows > MOST_DIVIDED_ROWS) {
      const expected = `of sides up to ${MOST_DIVIDED_ROWS} for route 'divided'`;
      throw invalid('ERR_OPTION', 'a', expected, size);
    }
    const bytes = dividedElements(rows, order, vectors) * sizeOf(dtype);
    const groupSize = groupSizeOf(batch, bytes, facts);
    return { route, reason, groupSize, divided: planDivided({ ...form, batch: groupSize }, facts) };
  }
  const elements =
    (vectors ? rows * form.width : 0) +
    (form.width + 3 * order) * order +
    (order > SMALL_ORDER ? dividedElements(order, order, vectors) : 0);
  const groupSize = groupSizeOf(batch, elements * sizeOf(dtype), facts);
  const core = planSquareSvd({ batch: groupSize, n: order, dtype, vectors }, facts);
  const mode = full ? 'complete' : vectors ? 'reduced' : 'r';
  const qr = planQr({ batch: groupSize, m: rows, n: order, dtype, mode, tensorCores }, facts);
  const how = `QR takes route '${qr.route}', and R is decomposed ${core.reason}`;
  return { ...core, route, qr, reason: `${reason}. ${how}` };
}

/** What crosses in place of a plan that the call does not need. */
export const NO_SVD: SvdGpuPlan = { route: 'small', groupSize: 1, reason: 'it is not needed' };

/** As SvdPlan::read in native/core/svd_plan.h. */
export function svdPlanArguments(plan: SvdGpuPlan): number[] {
  return [
    SVD_GPU_ROUTES.indexOf(plan.route),
    plan.groupSize,
    ...chipPlanArguments(plan.chip),
    ...dividedPlanArguments(plan.divided),
    ...qrPlanArguments(plan.qr),
  ];
}
