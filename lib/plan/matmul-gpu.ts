// Chooses the GPU route of a dense product.
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import type { MatmulPlan, MatmulProblem, MatmulRoute } from './matmul-types.js';
import { insteadOf, isOff, OWN_KERNELS, requireAllowed, type Needs } from './switched.js';
import type { DeviceFacts } from './types.js';

/** Of m, n and k: the most for which 'tiny' is chosen, and the most that it takes. */
const TINY_BEST = 16;
const TINY_LIMIT = 32;

/** With so few rows or columns, a tile would be nearly empty. */
const THIN_SIDE = 4;
/** A small result of a long sum has too few tiles to fill the card, unless members are many. */
const THIN_OUTPUTS = 4096;
const THIN_DEPTH_FROM = 4096;
const THIN_MEMBERS_PER_MULTIPROCESSOR = 0.5;

/** Below these, narrowing the operands costs more than the tensor cores save. */
const TENSOR_DEPTH_FROM = 32;
const TENSOR_SHORT_SIDE_FROM = 8;
const TENSOR_LONG_SIDE_ABOVE = 64;
const TENSOR_FLOPS_FROM = 2 ** 27;
const TENSOR_DEPTH_LIMIT = 2 ** 17;
/** Of one member, as cuBLASLt takes them one at a time. */
const CUBLAS_FLOPS_FROM = 2 ** 34;

const TILE = 128;
const WORKSPACE_BYTES = 512 * 2 ** 20;

const NEEDS: Needs<MatmulRoute> = { tensor: ['tensorCores'] };

interface Choice {
  readonly route: MatmulRoute;
  readonly reason: string;
}

function whyNoTensorCores({ dtype, k }: MatmulProblem): string | undefined {
  if (dtype === 'float64') return 'float64';
  return k < 1 || k > TENSOR_DEPTH_LIMIT ? `k = ${k}` : undefined;
}

function repaysTensorCores({ batch, m, n, k }: MatmulProblem): boolean {
  return (
    k >= TENSOR_DEPTH_FROM &&
    Math.min(m, n) >= TENSOR_SHORT_SIDE_FROM &&
    Math.max(m, n) > TENSOR_LONG_SIDE_ABOVE &&
    2 * m * n * k * batch >= TENSOR_FLOPS_FROM
  );
}

function choose(problem: MatmulProblem, facts: DeviceFacts, switches: Switches): Choice {
  const { batch, m, n, k } = problem;
  if (Math.max(m, n, k) <= TINY_BEST) {
    return { route: 'tiny', reason: `no side is longer than ${TINY_BEST}` };
  }
  if (Math.min(m, n) <= THIN_SIDE) {
    return { route: 'thin', reason: `a result of ${m} × ${n} would leave tiles nearly empty` };
  }
  const few = batch <= THIN_MEMBERS_PER_MULTIPROCESSOR * facts.multiprocessors;
  if (few && m * n <= THIN_OUTPUTS && k >= THIN_DEPTH_FROM) {
    return {
      route: 'thin',
      reason: `${batch} of ${m} × ${n} fill the card only if k is shared out`,
    };
  }
  const obstacle = whyNoTensorCores(problem);
  if (obstacle)
    return { route: 'plain', reason: `the tensor-core route does not take ${obstacle}` };
  if (!repaysTensorCores(problem)) {
    return { route: 'plain', reason: 'the product is too small to repay narrowing its operands' };
  }
  return switches.tensorCores
    ? { route: 'tensor', reason: 'the product repays narrowing its operands for the tensor cores' }
    : { route: 'plain', reason: insteadOf('tensor', isOff('tensorCores')) };
}

function forced(route: MatmulRoute, problem: MatmulProblem, facts: DeviceFacts): Choice {
  const { m, n, k } = problem;
  if (route === 'interleaved' || route === 'panel') {
    const expected = `'tiny', 'thin', 'plain' or 'tensor' on ${facts.id}`;
    throw invalid('ERR_OPTION', 'route', expected, `'${route}'`);
  }
  if (route === 'tiny' && Math.max(m, n, k) > TINY_LIMIT) {
    const expected = `at most ${TINY_LIMIT} for route 'tiny'`;
    throw invalid('ERR_OPTION', 'm, n and k', expected, `${m}, ${n} and ${k}`);
  }
  const obstacle = route === 'tensor' ? whyNoTensorCores(problem) : undefined;
  if (obstacle) {
    const expected = `float32 or float16 with k from 1 to ${TENSOR_DEPTH_LIMIT} for route 'tensor'`;
    throw invalid('ERR_OPTION', 'the product', expected, obstacle);
  }
  return { route, reason: 'the route option forces it' };
}

/** The most members whose narrowed operands stay within the workspace. */
function groupSize({ batch, m, n, k }: MatmulProblem): number {
  const padded = (size: number): number => Math.ceil(size / TILE) * TILE;
  const perMember = (padded(m) + padded(n)) * padded(k) * 4;
  return Math.min(batch, Math.max(Math.floor(WORKSPACE_BYTES / perMember), 1));
}

export function planGpuMatmul(
  problem: MatmulProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): MatmulPlan {
  const { batch, m, n, k, gated } = problem;
  const { tensorCores } = switches;
  requireAllowed(problem.route, NEEDS, switches);
  const { route, reason } = problem.route
    ? forced(problem.route, problem, facts)
    : choose(problem, facts, switches);
  const asked = problem.precision === 'float16';
  const reduced = asked && route === 'tensor';
  const wantsCublasLt = reduced && !gated && facts.cublasLt && 2 * m * n * k >= CUBLAS_FLOPS_FROM;
  let note = asked && !reduced ? "; 'float16' runs as 'full' on this route" : '';
  if (wantsCublasLt && !switches.cublasLt) note += OWN_KERNELS;
  if (route === 'plain' && problem.dtype === 'float64' && !tensorCores) {
    note += `; in ordinary arithmetic, as ${isOff('tensorCores')}`;
  }
  return {
    route,
    precision: reduced ? 'float16' : 'full',
    hopper: facts.hopper,
    cublasLt: wantsCublasLt && switches.cublasLt,
    tensorCores,
    groupSize: route === 'tensor' ? groupSize(problem) : batch,
    tileRows: 0,
    tileColumns: 0,
    splits: 1,
    reason: reason + note,
  };
}
