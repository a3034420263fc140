// Chooses the GPU route of lstsq and of pinv.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Switches } from '../switches.js';
import { planQr, qrPlanArguments, type QrPlan } from './qr.js';
import { groupSizeOf } from './qr-geometry.js';
import { chooseGpuSolve } from './solve-gpu.js';
import { SOLVE_ROUTES, type SpdRoute } from './solve-types.js';
import type { LstsqProblem, PinvProblem, SpectralPlan } from './spectra-types.js';
import { bidiagonal, chipPlanArguments, planChip, sheet } from './svd-chip.js';
import type { ChipPlan } from './svd-chip.js';
import { dividedElements } from './svd-divided.js';
import { planSquareSvd, svdPlanArguments } from './svd-gpu.js';
import { MOST_GROUP, NO_SVD, type SvdGpuPlan } from './svd-gpu.js';
import type { DeviceFacts } from './types.js';

/** In the order of LstsqRoute in native/core/lstsq_plan.h: a route crosses as its index. */
export const LSTSQ_GPU_ROUTES: readonly string[] = ['small', 'tall', 'blocked'];

/** A thread on chip walks whole columns, so with more entries QR's own kernels win. */
const SMALL_ENTRIES = { leastSquares: 320, leastNorm: 640 };
/** With a larger R or more right-hand sides, products beat a thread to each column. */
const CHIP_ORDER = 64;
const CHIP_COLUMNS = 128;
const CHIP_SIDE_ENTRIES = 2304;
/** A matrix that this many members share is worth factoring once, if it is not tiny. */
const SHARED_FROM = { members: 64, order: 9 };

/** LstsqPlan of native/core/lstsq_plan.h. */
export interface LstsqGpuPlan extends SpectralPlan {
  readonly groupSize: number;
  readonly chip?: ChipPlan;
  readonly qr?: QrPlan;
  readonly inverse?: SpdRoute;
  readonly substitution?: SpdRoute;
  readonly svd?: SvdGpuPlan;
  readonly dampedQr?: QrPlan;
}

export type PinvGpuPlan = LstsqGpuPlan;

/** As cuda/lstsq/routes.h has it: the tall form of the matrix, and which system it is in. */
interface Systems extends LstsqProblem {
  readonly rows: number;
  readonly order: number;
  readonly leastNorm: boolean;
}

function planOnChip(
  { batch, dtype, rows, order, k, ridged }: Systems,
  facts: DeviceFacts,
): ChipPlan | undefined {
  const sheets = [rows, order].map((height) => sheet(height, order) + sheet(height, k));
  const rest =
    sheet(order, order) + sheet(ridged ? order : 0, k) + bidiagonal(order) + 3 * order + k;
  const elements = sheets.reduce((sum, each) => sum + each, rest);
  return planChip({ batch, dtype, elements, lines: order + Math.max(order, k) }, facts);
}

function planByQr(
  systems: Systems,
  facts: DeviceFacts,
  switches: Switches,
): [LstsqGpuPlan | undefined, LstsqGpuPlan] {
  const { matrices, dtype, rows, order, leastNorm, ridged } = systems;
  const k = (systems.k * systems.batch) / matrices;
  const elements =
    rows * (k + (leastNorm ? order : 0)) +
    ((ridged ? 8 : 5) * order + 8) * (order + k) +
    dividedElements(order, order, true);
  const batch = groupSizeOf(matrices, elements * sizeOf(dtype), facts);
  const mode = leastNorm && k > 0 ? 'reduced' : 'r';
  const common = { batch, n: order, dtype, tensorCores: switches.tensorCores };
  const qr = planQr({ ...common, m: rows, mode, extra: leastNorm ? 0 : k }, facts);
  const shared = { groupSize: batch, qr };
  const first = `QR takes route '${qr.route}'`;

  const chip = planOnChip({ ...systems, batch, rows: order, k }, facts);
  const triangles = { batch, matrices: batch, sides: batch, n: order, dtype, upper: true };
  const stack = { ...common, m: 2 * order, mode: 'r', extra: k } as const;
  const solveRoute = (columns: number): SpdRoute =>
    chooseGpuSolve(
      { ...triangles, op: 'solveTriangular', k: columns, precision: 'full', jittered: false },
      facts,
      switches,
    ).route;
  return [
    chip && { ...shared, route: 'tall', chip, reason: `${first}, and R is solved on chip` },
    {
      ...shared,
      route: 'blocked',
      inverse: solveRoute(order),
      substitution: solveRoute(Math.max(k, 1)),
      svd: planSquareSvd({ batch, n: order, dtype, vectors: k > 0 }, facts),
      dampedQr: ridged ? planQr(stack, facts) : undefined,
      reason: `${first}, and R is solved by substitution unless a member needs its SVD`,
    },
  ];
}

function planSystems(systems: Systems, facts: DeviceFacts, switches: Switches): LstsqGpuPlan {
  const { batch, matrices, m, n, rows, order, k, route, leastNorm } = systems;
  const size = `${m} × ${n}`;
  const chip = planOnChip(systems, facts);
  const small = chip && {
    route: 'small',
    groupSize: Math.min(batch, MOST_GROUP),
    chip,
    reason: `${size} is factored and solved in shared memory`,
  };
  const repeats = batch / matrices;
  const isShared = repeats >= SHARED_FROM.members && order >= SHARED_FROM.order;
  const suitsChip = order <= CHIP_ORDER && k <= CHIP_COLUMNS && order * k <= CHIP_SIDE_ENTRIES;
  const isSmall = rows * order <= SMALL_ENTRIES[leastNorm ? 'leastNorm' : 'leastSquares'];
  if (small && route === undefined && suitsChip && isSmall && !isShared) return small;

  const [tall, blocked] = planByQr(systems, facts, switches);
  if (route === undefined) {
    const plan = tall && suitsChip && k * repeats <= CHIP_COLUMNS ? tall : blocked;
    return { ...plan, reason: `${size} is factored in device memory. ${plan.reason}` };
  }
  const forced = [small, tall, blocked].find((plan) => plan?.route === route);
  if (forced) return { ...forced, reason: `the route option forces it. ${forced.reason}` };
  const expected = `of a size that fits shared memory, with its right-hand sides, for route '${route}'`;
  throw invalid('ERR_OPTION', 'a', expected, size);
}

export function planGpuLstsq(
  problem: LstsqProblem,
  facts: DeviceFacts,
  switches: Switches,
): LstsqGpuPlan {
  const { m, n } = problem;
  const form = { rows: Math.max(m, n), order: Math.min(m, n), leastNorm: m < n };
  return planSystems({ ...problem, ...form }, facts, switches);
}

/** The pseudo-inverse, or its transpose, is the least-norm solution for the identity. */
export function planGpuPinv(
  problem: PinvProblem,
  facts: DeviceFacts,
  switches: Switches,
): PinvGpuPlan {
  const { batch, m, n } = problem;
  const order = Math.min(m, n);
  const form = { rows: Math.max(m, n), order, leastNorm: true, matrices: batch, k: order };
  return planSystems({ ...problem, ...form, ridged: false }, facts, switches);
}

/** As LstsqPlan::read in native/core/lstsq_plan.h. */
export function lstsqPlanArguments(plan: LstsqGpuPlan): number[] {
  const solves = [plan.inverse, plan.substitution].map((route) =>
    (SOLVE_ROUTES as readonly string[]).indexOf(route ?? 'tiled'),
  );
  return [
    LSTSQ_GPU_ROUTES.indexOf(plan.route),
    plan.groupSize,
    ...chipPlanArguments(plan.chip),
    ...qrPlanArguments(plan.qr),
    ...solves,
    ...svdPlanArguments(plan.svd ?? NO_SVD),
    ...qrPlanArguments(plan.dampedQr),
  ];
}

export const pinvPlanArguments = lstsqPlanArguments;
