// Routes the calls that read Cholesky factors: log-determinants and rank-k changes.
import { invalid } from '../errors.js';
import type { DeviceFacts } from './types.js';

export const UPDATE_ROUTES = ['panel', 'warp', 'blocked'] as const;

export type UpdateRoute = (typeof UPDATE_ROUTES)[number];

export interface FactorPlan {
  /** A log-determinant has only 'diagonal'. */
  readonly route: UpdateRoute | 'diagonal';
  readonly cublasLt: false;
  readonly reason: string;
}

export interface UpdateProblem {
  readonly batch: number;
  readonly n: number;
  readonly k: number;
  readonly dtype: 'float32' | 'float64';
  readonly route: UpdateRoute | undefined;
}

/** The geometry of cuda/update/. */
const WARP_LIMIT = 32;
const VECTORS_PER_PASS = 8;
/** An estimate: a band's solve and its message to the next, shared by its columns. */
const MICROSECONDS_PER_COLUMN = 0.1;

export const LOG_DET_PLAN: FactorPlan = Object.freeze({
  route: 'diagonal',
  cublasLt: false,
  reason: 'only the diagonal is read',
});

function chooseRoute({ n, route }: UpdateProblem, facts: DeviceFacts): [UpdateRoute, string] {
  const onCpu = facts.kind === 'cpu';
  if (route === undefined) {
    if (onCpu) return ['panel', 'the CPU has one route'];
    if (n <= WARP_LIMIT) return ['warp', `n = ${n} needs only part of a warp`];
    return ['blocked', `n = ${n} has more rows than a warp has lanes`];
  }
  if (onCpu !== (route === 'panel')) {
    const expected = `${onCpu ? "'panel'" : "'warp' or 'blocked'"} on ${facts.id}`;
    throw invalid('ERR_OPTION', 'route', expected, `'${route}'`);
  }
  if (route === 'warp' && n > WARP_LIMIT) {
    throw invalid('ERR_OPTION', 'n', `at most ${WARP_LIMIT} for route 'warp'`, String(n));
  }
  return [route, 'the route option forces it'];
}

export function planUpdate(problem: UpdateProblem, facts: DeviceFacts): FactorPlan {
  const [route, reason] = chooseRoute(problem, facts);
  return { route, cublasLt: false, reason };
}

/** The microseconds of a change on a GPU, however few its matrices. */
export function updateLatency({ n, k }: UpdateProblem): number {
  return MICROSECONDS_PER_COLUMN * n * Math.ceil(k / VECTORS_PER_PASS);
}
