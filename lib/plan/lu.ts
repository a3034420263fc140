// Plans LU and what follows it. On the CPU the batch's size never counts, nor the threads.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import { chooseGpuLu } from './lu-gpu.js';
import type { LuBlocking, LuChoice, LuPlan, LuProblem } from './lu-types.js';
import { preferForWork, type Preference, type Traffic } from './placement.js';
import { planTriangular } from './solve.js';
import { isOff } from './switched.js';
import type { DeviceFacts } from './types.js';

/** kLargestInterleavedLu of native/cpu/lu/kernels.h. */
const INTERLEAVED_LIMIT = 32;
/** Past this, a group of matrices no longer fits the first-level cache. */
const INTERLEAVED_UP_TO = 28;
/** With more right-hand sides, solves of their own are the faster. */
const FUSED_COLUMNS = { interleaved: 4, thread: 4, warp: 64, block: 8 };

/** On a GPU: for a launch, and for each column of a matrix however small the batch is. */
const MICROSECONDS = { launch: 10, column: 0.8 };

const UNBLOCKED: LuBlocking = {
  stripRows: 0,
  stripThreads: 0,
  sharedRows: 0,
  mostBlocks: 1,
  panelWidth: 1,
  outerWidth: 0,
  batch: 1,
  tensorCores: false,
  looksAhead: false,
};

function chooseCpuLu({ n, route }: LuProblem, facts: DeviceFacts): LuChoice {
  if (route !== undefined && route !== 'interleaved' && route !== 'panel') {
    throw invalid('ERR_OPTION', 'route', "'interleaved' or 'panel' on the CPU", `'${route}'`);
  }
  if (route === 'interleaved' && n > INTERLEAVED_LIMIT) {
    throw invalid('ERR_OPTION', 'n', `at most ${INTERLEAVED_LIMIT} for that route`, String(n));
  }
  const chosen = route ?? (n <= INTERLEAVED_UP_TO ? 'interleaved' : 'panel');
  const why = route ? 'the route option forces it' : `n = ${n}`;
  const what = chosen === 'panel' ? 'row' : 'matrix';
  return { route: chosen, reason: `${why}: one ${what} in each ${facts.simd} lane` };
}

function canFuse(problem: LuProblem, { route }: LuChoice): boolean {
  const { op, batch, matrices, sides, n, k, judged } = problem;
  if (route === 'panel' || route === 'blocked' || (route === 'block' && op === 'inv')) return false;
  if (op === 'lu' || op === 'rcond' || judged || n === 0) return false;
  if (op !== 'solve') return true;
  const dense = matrices === batch && (sides === batch || sides === 1);
  return dense && k > 0 && k <= FUSED_COLUMNS[route];
}

export function planLu(
  problem: LuProblem,
  facts: DeviceFacts,
  switches: Switches = DEFAULT_SWITCHES,
): LuPlan {
  const choice =
    facts.kind === 'cuda' ? chooseGpuLu(problem, facts, switches) : chooseCpuLu(problem, facts);
  const { route: solveRoute, groupSize } = planTriangular(problem, facts, switches);
  const fusable = canFuse(problem, choice);
  const fused = fusable && switches.fusion;
  let reason = choice.reason;
  if (fused) reason += ', and the factor is never stored';
  else if (fusable) reason += `. The factor is stored, as ${isOff('fusion')}`;
  if (!fused && problem.k > 0) reason += `. The triangular solves take route '${solveRoute}'`;
  const blocking = choice.blocking ?? UNBLOCKED;
  return { route: choice.route, ...blocking, fused, solveRoute, groupSize, reason };
}

export function luLatency(n: number): number {
  return MICROSECONDS.launch + MICROSECONDS.column * n;
}

/** `factors` is false for luSolve. */
export function preferForLu(
  { op, batch, matrices, n, k, dtype }: LuProblem,
  traffic: Traffic,
  cpu: DeviceFacts,
  factors = true,
): Preference {
  const flops = (factors ? (2 / 3) * matrices * n ** 3 : 0) + 2 * batch * n * n * k;
  const latency = luLatency(factors ? n : n / 4);
  const preference = preferForWork({ batch, flops, dtype, latency }, traffic, cpu);
  const copies = !factors || op === 'lu' ? 0 : op === 'inv' ? 2 : 1;
  const factorBytes = copies * n * n * sizeOf(dtype);
  return { ...preference, deviceBytes: preference.deviceBytes + factorBytes };
}
