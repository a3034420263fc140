// Chooses the GPU route of svd.
import type { MatrixType } from '../dtype.js';
import { invalid } from '../errors.js';
import { planQr, planReflectors, qrPlanArguments, reflectorPlanArguments } from './qr.js';
import type { QrPlan, ReflectorPlan } from './qr.js';
import type { SpectralPlan, SvdProblem } from './spectra-types.js';
import { bidiagonal, bytesOf, chipPlanArguments, planChip, sheet } from './svd-chip.js';
import type { ChipPlan } from './svd-chip.js';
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

const MOST_LEAF = 24;
/** The geometry of cuda/svd/reduction.cu and resident.cu, whose registers fill a multiprocessor. */
const PANEL_DEPTH = 32;
const MOST_WARPS = 16;
const WARP = 32;
const WORD_BYTES = 16;
const MOST_RESIDENT_WORDS = 128;
/** With more parts, a step takes another trip to memory for their sums. */
const MOST_PARTS = 128;
/** Less than this is not worth another block. */
const PART_BYTES = 32 * 1024;
/** A lane of a merge sums few terms while the card has idle lanes, and otherwise many. */
const TERMS_PER_LANE = { idle: 4, busy: 32 };
const BUSY_SLOTS = 256;

/** Workspace is held to this share of the card, unless one member needs more. */
const WORKSPACE_SHARE = 1 / 16;
/** Members of one launch on chip, so that a caller who watches is answered between launches. */
export const MOST_GROUP = 2 ** 24;

interface Reduction {
  readonly threads: number;
  readonly mostParts: number;
  readonly partBytes: number;
  readonly residentOrder: number;
  readonly residentThreads: number;
}

/** DividedPlan of native/core/svd_plan.h. */
export interface DividedPlan extends Reduction {
  readonly levels: number;
  readonly termsPerLane: number;
  readonly leaves?: ChipPlan;
  readonly left: ReflectorPlan;
  readonly right: ReflectorPlan;
}

/** SvdPlan of native/core/svd_plan.h. On route 'tall', `chip` or `divided` is for R. */
export interface SvdGpuPlan extends SpectralPlan {
  readonly groupSize: number;
  readonly chip?: ChipPlan;
  readonly divided?: DividedPlan;
  readonly qr?: QrPlan;
}

/** The matrix or its transpose, whichever is not wide. `width` counts its left vectors. */
interface TallForm extends Pick<SvdProblem, 'batch' | 'dtype' | 'vectors'> {
  readonly rows: number;
  readonly order: number;
  readonly width: number;
}

/** Equal groups, each within the share of the card's memory. */
export function groupSizeOf(batch: number, bytesEach: number, facts: DeviceFacts): number {
  const most = Math.floor((WORKSPACE_SHARE * facts.totalMemory) / bytesEach);
  return Math.ceil(batch / Math.ceil(batch / Math.min(Math.max(most, 1), MOST_GROUP)));
}

/** The elements of workspace that route 'divided' takes for a member, near enough. */
export function dividedElements(rows: number, order: number, vectors: boolean): number {
  return (rows + order) * 2 * PANEL_DEPTH + rows * (order + 3) + (vectors ? 6 * order ** 2 : 0);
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

/** As Chip in cuda/svd/resident.cu. Infinite if a column is too long. */
function residentBytes(rows: number, order: number, warps: number, dtype: MatrixType): number {
  const words = Math.ceil((rows * bytesOf(dtype)) / WORD_BYTES);
  if (words > MOST_RESIDENT_WORDS) return Infinity;
  const pitch = (words + 1 - (words % 2)) * WORD_BYTES;
  return (order + 2 + warps) * pitch + (MOST_WARPS + 1) * bytesOf(dtype);
}

function planReduction({ batch, dtype, rows, order }: TallForm, facts: DeviceFacts): Reduction {
  const each = Math.ceil(batch / facts.multiprocessors);
  const bytesAt = (rest: number, warps: number): number =>
    residentBytes(rows - order + rest, rest, warps, dtype);
  let rest = Math.min(order, (MOST_RESIDENT_WORDS * WORD_BYTES) / bytesOf(dtype));
  while (rest > 0 && bytesAt(rest, MOST_WARPS) > facts.sharedMemoryPerBlock) rest--;
  const together = Math.min(each, Math.floor(facts.sharedMemoryPerBlock / bytesAt(rest, 4)));
  const warpsFor = (blocks: number): number =>
    Math.max(Math.floor(MOST_WARPS / Math.max(blocks, 1)), 2);
  // A few members each get several blocks, so that no multiprocessor has much more than its share.
  const blocks = each > 2 || 4 * batch <= facts.multiprocessors ? each : 4;
  return {
    threads: WARP * warpsFor(blocks),
    mostParts: Math.min(Math.floor((blocks * facts.multiprocessors) / batch), MOST_PARTS),
    partBytes: PART_BYTES,
    residentOrder: rest,
    residentThreads: WARP * Math.min(warpsFor(together), Math.ceil(rest / 8)),
  };
}

function planDivided(form: TallForm, facts: DeviceFacts): DividedPlan {
  const { batch, dtype, rows, order, width, vectors } = form;
  const levels = Math.max(Math.ceil(Math.log2(order / MOST_LEAF)), 0);
  const leaf = Math.ceil(order / 2 ** levels);
  const turned = vectors ? 2 * leaf : 2;
  const busy = batch * order >= BUSY_SLOTS * facts.multiprocessors;
  return {
    ...planReduction(form, facts),
    levels,
    termsPerLane: TERMS_PER_LANE[busy ? 'busy' : 'idle'],
    leaves: planChip(
      {
        batch: batch * 2 ** levels,
        dtype,
        elements: sheet(turned, leaf) + bidiagonal(leaf),
        lines: turned,
      },
      facts,
    ),
    left: planReflectors({ batch, m: rows, count: order, columns: width, dtype }, facts),
    right: planReflectors({ batch, m: order, count: order, columns: order, dtype }, facts),
  };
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

export function planGpuSvd(problem: SvdProblem, facts: DeviceFacts): SvdGpuPlan {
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
    const bytes = dividedElements(rows, order, vectors) * bytesOf(dtype);
    const groupSize = groupSizeOf(batch, bytes, facts);
    return { route, reason, groupSize, divided: planDivided({ ...form, batch: groupSize }, facts) };
  }
  const elements =
    (vectors ? rows * form.width : 0) +
    (form.width + 3 * order) * order +
    (order > SMALL_ORDER ? dividedElements(order, order, vectors) : 0);
  const groupSize = groupSizeOf(batch, elements * bytesOf(dtype), facts);
  const core = planSquareSvd({ batch: groupSize, n: order, dtype, vectors }, facts);
  const mode = full ? 'complete' : vectors ? 'reduced' : 'r';
  const qr = planQr({ batch: groupSize, m: rows, n: order, dtype, mode }, facts);
  const how = `QR takes route '${qr.route}', and R is decomposed ${core.reason}`;
  return { ...core, route, qr, reason: `${reason}. ${how}` };
}

/** What crosses in place of a plan that the call does not need. */
export const NO_SVD: SvdGpuPlan = { route: 'small', groupSize: 1, reason: 'it is not needed' };

/** As SvdPlan::read in native/core/svd_plan.h. */
export function svdPlanArguments(plan: SvdGpuPlan): number[] {
  const divided = plan.divided;
  return [
    SVD_GPU_ROUTES.indexOf(plan.route),
    plan.groupSize,
    ...chipPlanArguments(plan.chip),
    ...(divided
      ? [
          divided.threads,
          divided.mostParts,
          divided.partBytes,
          divided.residentOrder,
          divided.residentThreads,
          divided.levels,
          divided.termsPerLane,
        ]
      : [0, 1, 1, 0, 0, 0, 1]),
    ...chipPlanArguments(divided?.leaves),
    ...reflectorPlanArguments(divided?.left),
    ...reflectorPlanArguments(divided?.right),
    ...qrPlanArguments(plan.qr),
  ];
}
