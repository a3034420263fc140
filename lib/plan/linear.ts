// Chooses the route of a product with quantised weights, and its tiles.
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import { SMALL_TOKENS, tilingOf } from './linear-tiles.js';
import { insteadOf, ownKernels, requireAllowed, whyBarred, type Needs } from './switched.js';
import type { DeviceFacts } from './types.js';

/** In the order of LinearRoute in native/core/product.h: a route crosses as its index. */
export const LINEAR_ROUTES = ['rows', 'naive', 'gemv', 'tensor'] as const;

export type LinearRoute = (typeof LINEAR_ROUTES)[number];

/** x is [m, k] and the weights [n, k]. Each size is at least 1. */
export interface LinearProblem {
  readonly m: number;
  readonly n: number;
  readonly k: number;
  /** Of one row of the weights, in GGUF's layout. */
  readonly rowBytes: number;
  readonly resident: boolean;
  /** Whether the weights were uploaded with `promote`. */
  readonly promote: boolean;
  readonly route?: LinearRoute;
}

/** LinearPlan of native/core/product.h, and the reason for it. */
export interface LinearPlan {
  readonly route: LinearRoute;
  /** Tensor: products may use wgmma and bulk copies. */
  readonly hopper: boolean;
  /** Tensor: cuBLASLt multiplies by the weights' float16 copy. */
  readonly cublasLt: boolean;
  /** Tensor: rows of x to a thread block. 16, 64, or with hopper 128. */
  readonly tokens: number;
  /** Tensor: thread blocks that share k. */
  readonly splits: number;
  /** Weights that are not resident: rows that are on the device at once. */
  readonly runRows: number;
  readonly reason: string;
}

const GEMV_UP_TO = 8;
const CUBLAS_LT_FROM = 256;

/** GGUF bytes that cross to the device at once. */
const RUN_BYTES = 64 * 2 ** 20;
/** Backend::packWeights takes runs of a multiple of this. */
export const RUN_ALIGNMENT = 16;

const NEEDS: Needs<LinearRoute> = { gemv: ['tensorCores', 'cooperative'], tensor: ['tensorCores'] };

export function planRunRows(rowBytes: number): number {
  return Math.max(Math.floor(RUN_BYTES / rowBytes / RUN_ALIGNMENT), 1) * RUN_ALIGNMENT;
}

/** Whether weights get a float16 copy, which only cuBLASLt reads. */
export function isPromoted(
  { promote, resident }: Pick<LinearProblem, 'promote' | 'resident'>,
  facts: DeviceFacts,
): boolean {
  return promote && resident && facts.cublasLt;
}

type Choice = Pick<LinearPlan, 'route' | 'reason'> & Partial<LinearPlan>;

/** Refuses a forced route that the device lacks. */
export function checkLinearRoute(route: LinearRoute | undefined, { kind }: DeviceFacts): void {
  if (route === undefined || (route === 'rows') === (kind === 'cpu')) return;
  const expected = kind === 'cpu' ? "'rows' on the CPU" : "'naive', 'gemv' or 'tensor' on a GPU";
  throw invalid('ERR_OPTION', 'route', expected, `'${route}'`);
}

function onCpu({ route = 'rows' }: LinearProblem, facts: DeviceFacts): Choice {
  return { route, reason: `threads share the rows of the weights, ${facts.simd} kernels` };
}

/** The GPU route and its reason: the forced one, or `best`, or the next that the switches allow. */
export function chooseLinearRoute(
  forced: LinearRoute | undefined,
  [best, why]: ['gemv' | 'tensor', string],
  switches: Switches,
): [LinearRoute, string] {
  requireAllowed(forced, NEEDS, switches);
  if (forced) return [forced, 'forced'];
  const barred = whyBarred(best, NEEDS, switches);
  return barred
    ? [switches.tensorCores ? 'tensor' : 'naive', insteadOf(best, barred)]
    : [best, why];
}

function onGpu(problem: LinearProblem, facts: DeviceFacts, switches: Switches): Choice {
  const { m } = problem;
  const [route, why] = chooseLinearRoute(
    problem.route,
    m <= GEMV_UP_TO ? ['gemv', `m ≤ ${GEMV_UP_TO}`] : ['tensor', `m > ${GEMV_UP_TO}`],
    switches,
  );
  if (route === 'naive') return { route, reason: `${why}: the plainest kernel` };
  if (route === 'gemv') return { route, reason: `${why}: bound by reading the weights` };
  const { hopper } = facts;
  const { tokens, splits } = tilingOf(problem, facts);
  const wantsCublasLt = isPromoted(problem, facts) && m >= CUBLAS_LT_FROM;
  const cublasLt = wantsCublasLt && switches.cublasLt;
  const note = wantsCublasLt ? ownKernels(facts, switches) : '';
  const parts = splits === 1 ? 'one part' : `${splits} parts`;
  const how = cublasLt
    ? "cuBLASLt on the weights' float16 copy"
    : `tensor cores, ${tokens} rows of x to a block, k in ${parts}`;
  return { route, hopper, cublasLt, tokens, splits, reason: `${why}: ${how}${note}` };
}

export function planLinear(
  problem: LinearProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): LinearPlan {
  checkLinearRoute(problem.route, facts);
  const choice = facts.kind === 'cpu' ? onCpu(problem, facts) : onGpu(problem, facts, switches);
  const runRows = planRunRows(problem.rowBytes);
  let { reason } = choice;
  if (!problem.resident) reason += `; the weights are streamed in runs of up to ${runRows} rows`;
  if (problem.promote && !isPromoted(problem, facts)) {
    const lacking = problem.resident ? 'cuBLASLt' : 'resident weights';
    reason += `; promote changes nothing without ${lacking}`;
    if (problem.resident && facts.cublasLtFault) reason += `, and ${facts.cublasLtFault}`;
  }
  const defaults = { hopper: false, cublasLt: false, tokens: SMALL_TOKENS, splits: 1 };
  return { ...defaults, ...choice, runRows, reason };
}
