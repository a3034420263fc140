// Chooses the GPU route of a solve.
import { invalid } from '../errors.js';
import type { Switches } from '../switches.js';
import { planGpuCholesky } from './cholesky-gpu.js';
import { passTime } from './solve-cost.js';
import type { SolveChoice, SolveProblem, SpdRoute } from './solve-types.js';
import { insteadOf, isOff, requireAllowed, type Needs } from './switched.js';
import type { CholeskyPlan, CholeskyRoute, DeviceFacts, Precision } from './types.js';

/** Route 'small' takes orders up to this. */
const SMALL_LIMIT = 48;
/** It is the best up to each of these orders, where a triangle has so many right-hand sides. */
const SMALL_BEST = [
  { n: 24, columns: 1 },
  { n: 32, columns: 6 },
  { n: SMALL_LIMIT, columns: 16 },
];
const FUSED_LIMIT = { float32: 40, float64: 32 };
/** With more right-hand sides, a solve of its own is the faster. */
const FUSED_BEST_COLUMNS = 8;

const REFINED_ABOVE = 64;
/** From here the factor saves more than the refinement costs, at this many rows to a column. */
const REFINED_FROM = { float32: 24000, float64: 6000 };
const REFINED_ROWS_PER_COLUMN = 2048;
/** For float64 where FP64 is slow, by counts of its operations: n³ / 3 against some 60 n² k. */
const REFINED_SLOWLY = { from: 512, rowsPerColumn: 256 };

/** Of the card's memory, for the factors that are held at once. */
const GROUP_SHARE = 1 / 32;

type Choice = Omit<SolveChoice, 'groupBytes'>;

const NEEDS: Needs<SpdRoute> = {
  tiled: ['tensorCores'],
  refined: ['tensorCores'],
  fused: ['fusion'],
};

const FORCED = 'the route option forces it';

function chooseSolve(problem: SolveProblem, facts: DeviceFacts, switches: Switches): Choice {
  const { n, k, batch, matrices, route } = problem;
  if (route === 'small' && n > SMALL_LIMIT) {
    throw invalid('ERR_OPTION', 'n', `at most ${SMALL_LIMIT} for route 'small'`, String(n));
  }
  if (route === 'small' || route === 'tiled' || route === 'vector')
    return { route, reason: FORCED };
  if (route !== undefined) {
    throw invalid('ERR_OPTION', 'route', `a GPU's route on ${facts.id}`, `'${route}'`);
  }
  const columns = matrices === 1 ? batch * k : k;
  if (SMALL_BEST.some((best) => n <= best.n && columns >= best.columns)) {
    return { route: 'small', reason: `a thread holds all ${n} unknowns of a right-hand side` };
  }
  if (passTime('vector', problem, facts) <= passTime('tiled', problem, facts)) {
    const besides = switches.tensorCores ? '' : `, and ${isOff('tensorCores')}`;
    return { route: 'vector', reason: `tiles would not pay at n = ${n}, k = ${k}${besides}` };
  }
  if (!switches.tensorCores) {
    return { route: 'vector', reason: insteadOf('tiled', isOff('tensorCores')) };
  }
  return { route: 'tiled', reason: `n = ${n} is solved tile by tile` };
}

function planFactor(
  { matrices, n, dtype, upper }: SolveProblem,
  facts: DeviceFacts,
  switches: Switches,
  precision: Precision,
  route?: CholeskyRoute,
): CholeskyPlan {
  return planGpuCholesky({ batch: matrices, n, dtype, upper, precision, route }, facts, switches);
}

/** What rules out both routes that factor and solve at once. */
function whyApart({ batch, matrices, sides, jittered, judged }: SolveProblem): string | undefined {
  if (judged) return 'there is a minRcond';
  if (jittered) return 'there is jitter';
  if (matrices < batch) return 'a is broadcast';
  return sides === batch || sides === 1 ? undefined : 'b is broadcast in part';
}

function whyNotFused(problem: SolveProblem): string | undefined {
  const { n, k, dtype, route } = problem;
  if (n > FUSED_LIMIT[dtype]) return `n is above ${FUSED_LIMIT[dtype]} in ${dtype}`;
  if (!route && k > FUSED_BEST_COLUMNS) return `k is above ${FUSED_BEST_COLUMNS}`;
  return whyApart(problem);
}

function whyNotRefined(
  problem: SolveProblem,
  first: CholeskyPlan,
  facts: DeviceFacts,
  switches: Switches,
): string | undefined {
  const { n, k, dtype, precision, route } = problem;
  if (!switches.tensorCores) return isOff('tensorCores');
  if (n <= REFINED_ABOVE) return `n is at most ${REFINED_ABOVE}`;
  if (first.precision === 'full') return `precision '${precision}' reduces nothing in ${dtype}`;
  const { from, rowsPerColumn } =
    dtype === 'float64' && facts.float64Slowdown > 2
      ? REFINED_SLOWLY
      : { from: REFINED_FROM[dtype], rowsPerColumn: REFINED_ROWS_PER_COLUMN };
  if (!route && (n < from || k * rowsPerColumn > n)) {
    return `refinement pays only from n = ${from}, for k ≤ n / ${rowsPerColumn}`;
  }
  return whyApart(problem);
}

function chooseSpd(problem: SolveProblem, facts: DeviceFacts, switches: Switches): Choice {
  const { n, precision, route } = problem;
  const tiles = switches.cooperative ? 'mcta' : 'block';
  const best = planFactor(problem, facts, switches, precision);
  // Only a forced Cholesky route takes a reduced precision that does not pay.
  const widened = precision !== 'full' && best.precision === 'full';
  const first = widened ? planFactor(problem, facts, switches, precision, tiles) : best;
  const obstacles = {
    fused: whyNotFused(problem),
    refined: whyNotRefined(problem, first, facts, switches),
  };
  if ((route === 'fused' || route === 'refined') && obstacles[route]) {
    const received = `'${route}', which cannot, as ${obstacles[route]}`;
    throw invalid('ERR_OPTION', 'route', 'one that takes the call', received);
  }
  if (route === 'refined' || (!route && !obstacles.refined)) {
    const why = route ? FORCED : `at n = ${n} the factor is most of the work`;
    const how = `a factor in '${first.precision}', refined. It takes route '${first.route}'`;
    return { route: 'refined', cholesky: first, reason: `${why}: ${how}: ${first.reason}` };
  }

  const cholesky = planFactor(problem, facts, switches, 'full');
  const whyFull = obstacles.refined ?? "the route is not 'refined'";
  const note = precision === 'full' ? '' : `; '${precision}' runs as 'full': ${whyFull}`;
  const wantsFused = route ? route === 'fused' : !obstacles.fused;
  if (wantsFused && switches.fusion) {
    const why = route ? FORCED : `n = ${n} is factored and solved in registers`;
    return { route: 'fused', cholesky, reason: why + note };
  }
  const solve = chooseSolve(problem, facts, switches);
  const why = wantsFused ? insteadOf('fused', isOff('fusion')) : solve.reason;
  const factor = `The factor takes route '${cholesky.route}': ${cholesky.reason}`;
  return { route: solve.route, cholesky, reason: `${why}. ${factor}${note}` };
}

export function chooseGpuSolve(
  problem: SolveProblem,
  facts: DeviceFacts,
  switches: Switches,
): SolveChoice {
  requireAllowed(problem.route, NEEDS, switches);
  const choice = (problem.op === 'solveSpd' ? chooseSpd : chooseSolve)(problem, facts, switches);
  return { ...choice, groupBytes: GROUP_SHARE * facts.totalMemory };
}
