// Chooses the GPU route of a dense product.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import {
  BULK_DEPTH_LIMIT,
  BULK_TERMS_OF_A_SPLIT,
  ProductTimes,
  thinCut,
  type Cut,
} from './matmul-cost.js';
import { cutsOf } from './matmul-cuts.js';
import { fewCut } from './matmul-few.js';
import { withSlowFloat64 } from './matmul-float64.js';
import { stackOf } from './matmul-stack.js';
import { KERNEL_PLANS, TILE_KERNELS, TILES, type TileKernel } from './matmul-tiles.js';
import type { MatmulPlan, MatmulProblem, MatmulRoute, OperandStrides } from './matmul-types.js';
import { wholeCuts } from './matmul-whole.js';
import {
  insteadOf,
  isOff,
  mayUseCublasLt,
  ownKernels,
  requireAllowed,
  type Needs,
} from './switched.js';
import type { DeviceFacts } from './types.js';

/** The most that 'tiny' takes of m, n and k, 'shallow' of k, and 'tensor' of k. */
const TINY_LIMIT = 32;
const SHALLOW_LIMIT = 16;
const TENSOR_DEPTH_LIMIT = 2 ** 17;
/** Of m and n on 'bulk', and of the elements of an operand that it may have to align. */
const BULK_SIDE_LIMIT = 2 ** 30;
const BULK_ELEMENTS_LIMIT = 2 ** 32;
/** Of a result whose parts 'bulk' must hold, as it splits a long k whatever the result's size. */
const SPLIT_ELEMENTS_LIMIT = 2 ** 28;

/** The estimate of 'thin' holds only for a side, or a result, as small as these. */
const THIN_ESTIMATED = { side: 2, outputs: 25 };

// Where there is a gate, types are mixed or tensor cores are off, thresholds choose the route.
const TINY_BEST = 16;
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

/** Of one member, as cuBLASLt takes them one at a time. */
const CUBLAS_FLOPS_FROM = 2 ** 34;
/** On a card with a time limit, as its product cannot be cut into steps. */
const CUBLAS_TIMED_FLOPS_LIMIT = 2 ** 42;

/** A product with fewer operations than this is over before a resident kernel has started. */
const BRIEF_FLOPS = 2 ** 20;

const TILE = 128;
const WORKSPACE_BYTES = 512 * 2 ** 20;

const NEEDS: Needs<MatmulRoute> = {
  tensor: ['tensorCores'],
  small: ['tensorCores'],
  whole: ['tensorCores'],
  tiled: ['tensorCores'],
  bulk: ['tensorCores'],
};

const UNCUT: Cut = { tileRows: 0, tileColumns: 0, splits: 1 };

interface Choice {
  readonly route: MatmulRoute;
  readonly reason: string;
  readonly cut?: Cut;
  /** Of route 'tiled': its kernel is the one with wgmma. */
  readonly hopper?: boolean;
  /** Where the members are stacked. */
  readonly memberBytes?: number;
}

type Candidate = Omit<Choice, 'reason'> & { readonly nanoseconds: number };

/** What keeps the operands from being used as they are, if anything does. */
function whyNotBare({
  dtype,
  dtypes = { a: dtype, b: dtype },
  gated,
}: MatmulProblem): string | undefined {
  if (gated) return 'a gate';
  if (dtypes.a !== dtypes.b) return `${dtypes.a} by ${dtypes.b}`;
  return dtype === 'float64' && dtypes.a !== dtype ? `${dtypes.a} summed in float64` : undefined;
}

function whyNotNarrowed({ dtype, k }: MatmulProblem): string | undefined {
  if (dtype === 'float64') return 'float64';
  return k < 1 || k > TENSOR_DEPTH_LIMIT ? `k = ${k}` : undefined;
}

function whyNotSmall(problem: MatmulProblem): string | undefined {
  const type = problem.dtypes?.a ?? problem.dtype;
  return type === 'float16' ? whyNotBare(problem) : type;
}

function whyNotBulk(problem: MatmulProblem, facts: DeviceFacts): string | undefined {
  const { m, n, k, dtype, dtypes } = problem;
  if (!facts.hopper) return facts.name;
  const type = dtypes?.a ?? dtype;
  if (type === 'float32') return type;
  if (k < 1 || k > BULK_DEPTH_LIMIT) return `k = ${k}`;
  if (type === 'float64') {
    const residual = dtypes?.residual ?? type;
    return residual === type ? whyNotBare(problem) : `a ${residual} residual`;
  }
  if (k > BULK_TERMS_OF_A_SPLIT && m * n > SPLIT_ELEMENTS_LIMIT)
    return `k = ${k} with so large a result`;
  const side = Math.max(m, n);
  const fits = side <= BULK_SIDE_LIMIT && (side + 16) * (k + 16) <= BULK_ELEMENTS_LIMIT;
  return fits ? whyNotBare(problem) : `an operand of ${side} × ${k}`;
}

function takes(kernel: TileKernel, { problem, facts, type }: ProductTimes): boolean {
  if (kernel === 'bulk') return !whyNotBulk(problem, facts);
  return type in TILES[kernel] && (kernel !== 'picked' || (facts.hopper && problem.k > 0));
}

/** The plausible plans of a product whose operands have one type, or those on one route. */
function candidatesOf(times: ProductTimes, only?: MatmulRoute): Candidate[] {
  const { batch, m, n, k } = times.problem;
  const brief = !only && batch * m * n * Math.max(k, 1) * 2 < BRIEF_FLOPS;
  const all: Candidate[] = [];
  const add = (route: MatmulRoute, time: number, cut?: Cut, hopper?: boolean): void => {
    all.push({ route, hopper, cut, nanoseconds: withSlowFloat64(times, time, route, cut) });
  };
  const stack = stackOf(times);
  for (const kernel of TILE_KERNELS) {
    const { route, hopper } = KERNEL_PLANS[kernel];
    if ((only ?? route) !== route || (brief && hopper) || !takes(kernel, times)) continue;
    const own = route === 'tiled' ? hopper : undefined;
    for (const cut of cutsOf(times, kernel)) {
      if (!stack?.isMeantBy(cut)) add(route, cut.nanoseconds, cut, own);
    }
    if (!stack || brief || !takes(kernel, stack.times)) continue;
    for (const cut of cutsOf(stack.times, kernel).filter((one) => stack.isMeantBy(one))) {
      const nanoseconds =
        withSlowFloat64(stack.times, cut.nanoseconds, route, cut) + stack.nanoseconds;
      all.push({ route, hopper: own, cut, nanoseconds, memberBytes: stack.memberBytes });
    }
  }
  if ((only ?? 'whole') === 'whole' && k > 0 && !brief) {
    for (const cut of wholeCuts(times)) add('whole', cut.nanoseconds, cut);
  }
  if (only) return all;
  if (Math.max(m, n, k) <= TINY_LIMIT) add('tiny', times.tiny());
  if (k <= SHALLOW_LIMIT) add('shallow', times.shallow());
  const thin = Math.min(m, n) <= THIN_ESTIMATED.side || m * n <= THIN_ESTIMATED.outputs;
  const ofThin = fewCut(times)?.nanoseconds ?? (thin ? times.thin() : undefined);
  if (ofThin !== undefined) add('thin', ofThin);
  if (times.type === 'float32' && !whyNotNarrowed(times.problem)) {
    add('tensor', times.tensor());
  }
  return all;
}

function quickest(candidates: Candidate[]): Candidate {
  return candidates.reduce((a, b) => (b.nanoseconds < a.nanoseconds ? b : a));
}

/** Weighing the candidates takes longer than a small product, and programs repeat their shapes. */
const recentChoices = new WeakMap<DeviceFacts, Map<string, Choice>>();
const MOST_RECENT_CHOICES = 256;

function keyOf(problem: MatmulProblem): string {
  const { batch, m, n, k, dtype, dtypes, layout, symmetric, precision } = problem;
  const strides = [layout?.a, layout?.b].map((one) => one && [one.row, one.column, one.batch]);
  const kinds = [dtype, dtypes?.a, dtypes?.residual, symmetric, precision];
  return [batch, m, n, k, ...kinds, ...strides].join(' ');
}

function chooseByTime(problem: MatmulProblem, facts: DeviceFacts): Choice {
  const { m, n, k } = problem;
  const recent = recentChoices.get(facts) ?? new Map<string, Choice>();
  const key = keyOf(problem);
  const known = recent.get(key);
  if (known) return known;
  const best = quickest(candidatesOf(new ProductTimes(problem, facts)));
  const choice = { ...best, reason: `it should be the quickest for ${m} × ${k} by ${k} × ${n}` };
  if (recent.size === MOST_RECENT_CHOICES) recent.clear();
  recentChoices.set(facts, recent.set(key, choice));
  return choice;
}

function repaysNarrowing({ batch, m, n, k }: MatmulProblem): boolean {
  return (
    k >= TENSOR_DEPTH_FROM &&
    Math.min(m, n) >= TENSOR_SHORT_SIDE_FROM &&
    Math.max(m, n) > TENSOR_LONG_SIDE_ABOVE &&
    2 * m * n * k * batch >= TENSOR_FLOPS_FROM
  );
}

function chooseByThresholds(problem: MatmulProblem, facts: DeviceFacts): Choice {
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
  const obstacle = whyNotNarrowed(problem);
  if (obstacle) return { route: 'plain', reason: `route 'tensor' does not take ${obstacle}` };
  return repaysNarrowing(problem)
    ? { route: 'tensor', reason: 'the product repays narrowing its operands for the tensor cores' }
    : { route: 'plain', reason: 'the product is too small to repay narrowing its operands' };
}

function choose(problem: MatmulProblem, facts: DeviceFacts, switches: Switches): Choice {
  const best = (whyNotBare(problem) ? chooseByThresholds : chooseByTime)(problem, facts);
  if (switches.tensorCores || !NEEDS[best.route]) return best;
  const { route } = chooseByThresholds(problem, facts);
  const reason = insteadOf(best.route, isOff('tensorCores'));
  return { route: route === 'tensor' ? 'plain' : route, reason };
}

function forced(route: MatmulRoute, problem: MatmulProblem, facts: DeviceFacts): Choice {
  const { m, n, k } = problem;
  if (route === 'interleaved' || route === 'panel') {
    const expected = `'tiny', 'thin', 'shallow', 'plain', 'small', 'whole', 'tiled', 'bulk' or 'tensor' on ${facts.id}`;
    throw invalid('ERR_OPTION', 'route', expected, `'${route}'`);
  }
  if (route === 'tiny' && Math.max(m, n, k) > TINY_LIMIT) {
    const expected = `at most ${TINY_LIMIT} for route 'tiny'`;
    throw invalid('ERR_OPTION', 'm, n and k', expected, `${m}, ${n} and ${k}`);
  }
  const refuse = (takes: string, obstacle: string | undefined): void => {
    if (obstacle)
      throw invalid('ERR_OPTION', 'the product', `${takes} for route '${route}'`, obstacle);
  };
  const bare = 'of one type and without a gate';
  if (route === 'tensor') {
    refuse(`float32 or float16 with k from 1 to ${TENSOR_DEPTH_LIMIT}`, whyNotNarrowed(problem));
  }
  if (route === 'small') refuse('float16 without a gate', whyNotSmall(problem));
  if (route === 'tiled' || route === 'whole') refuse(bare, whyNotBare(problem));
  if (route === 'bulk')
    refuse('float16 or float64 without a gate on Hopper', whyNotBulk(problem, facts));
  if (route === 'shallow') {
    refuse(
      `${bare}, with k ≤ ${SHALLOW_LIMIT}`,
      k > SHALLOW_LIMIT ? `k = ${k}` : whyNotBare(problem),
    );
  }
  const reason = 'the route option forces it';
  if (!NEEDS[route] || route === 'tensor') return { route, reason };
  const candidates = candidatesOf(new ProductTimes(problem, facts), route);
  if (candidates.length === 0) {
    refuse(
      route === 'whole' ? 'small enough for shared memory, with k ≥ 1,' : 'smaller',
      `${m} × ${k} by ${k} × ${n}`,
    );
  }
  return { ...quickest(candidates), reason };
}

function cutThinly(problem: MatmulProblem, facts: DeviceFacts): Cut {
  const few = whyNotBare(problem) ? undefined : fewCut(new ProductTimes(problem, facts));
  return few ?? thinCut(problem, facts);
}

/** The most members whose copied operands and partial sums stay within the workspace. */
function groupSize(
  { route, memberBytes, cut = UNCUT }: Choice,
  { batch, m, n, k, dtype, layout, gated }: MatmulProblem,
): number {
  const fitting = (bytes: number): number =>
    Math.min(batch, Math.max(Math.floor(WORKSPACE_BYTES / bytes), 1));
  // Even stacks, whose rows keep their alignment.
  if (memberBytes) return Math.ceil(batch / Math.ceil(batch / fitting(memberBytes)) / 16) * 16;
  if (route !== 'tensor' && (route !== 'bulk' || dtype === 'float64')) return batch;
  const [unit, bytes] = route === 'tensor' ? [TILE, sizeOf('float32')] : [16, sizeOf('float16')];
  const padded = (size: number): number => Math.ceil(size / unit) * unit;
  // An operand that all members share is copied once.
  const isOwn = (strides?: OperandStrides): boolean => strides?.batch.some(Boolean) ?? true;
  const rows = (gated || isOwn(layout?.a) ? padded(m) : 0) + (isOwn(layout?.b) ? padded(n) : 0);
  const parts = cut.splits > 1 ? cut.splits * m * n * sizeOf('float32') : 0;
  return fitting(rows * padded(k) * bytes + parts);
}

export function planGpuMatmul(
  problem: MatmulProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): MatmulPlan {
  const { m, n, k, gated } = problem;
  const { tensorCores } = switches;
  requireAllowed(problem.route, NEEDS, switches);
  const choice = problem.route
    ? forced(problem.route, problem, facts)
    : choose(problem, facts, switches);
  const { route, reason, cut, hopper } = choice;
  const { tileRows, tileColumns, splits } =
    route === 'thin' ? cutThinly(problem, facts) : (cut ?? UNCUT);
  const asked = problem.precision === 'float16';
  const reduced = asked && route === 'tensor';
  const flops = 2 * m * n * k;
  const inTime = !facts.timeLimit || flops <= CUBLAS_TIMED_FLOPS_LIMIT;
  const wantsCublasLt = reduced && !gated && flops >= CUBLAS_FLOPS_FROM && inTime;
  let note = cut ? `: tiles of ${tileRows} × ${tileColumns}` : '';
  if (choice.memberBytes) note += ' across stacked members';
  if (splits > 1) note += `, with k in ${splits} parts`;
  if (asked && !reduced) note += "; 'float16' runs as 'full' on this route";
  if (wantsCublasLt) note += ownKernels(facts, switches);
  if (route === 'plain' && problem.dtype === 'float64' && !tensorCores) {
    note += `; in ordinary arithmetic, as ${isOff('tensorCores')}`;
  }
  return {
    route,
    precision: reduced ? 'float16' : 'full',
    hopper: hopper ?? facts.hopper,
    cublasLt: wantsCublasLt && mayUseCublasLt(facts, switches),
    tensorCores,
    groupSize: groupSize(choice, problem),
    tileRows,
    tileColumns,
    splits,
    reason: reason + note,
  };
}
