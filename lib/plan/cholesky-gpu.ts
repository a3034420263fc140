// Chooses the GPU route of a Cholesky factorisation from its shape and the card's facts.
//
// The thresholds come from `npm run bench -- --sweep` on an H100.
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES, type Switches } from '../switches.js';
import { withInt8Products } from './cholesky-int8.js';
import { choosePrecision, narrows } from './cholesky-precision.js';
import {
  insteadOf,
  isOff,
  mayUseCublasLt,
  ownKernels,
  requireAllowed,
  type Needs,
} from './switched.js';
import type {
  CholeskyPlan,
  CholeskyProblem,
  CholeskyRoute,
  DeviceFacts,
  PlannedPrecision,
} from './types.js';

const KIB = 1024;
const MIB = 1024 * KIB;

// The kernels' geometry: see cuda/common/geometry.h.
const STRIP = 16;
const TILE = 128;
const WARP_LIMIT = 64;

/** Up to here registers beat tensor cores; for few matrices, only up to the lower figure. */
const WARP_BEST = 40;
const WARP_BEST_FOR_FEW = 32;
const FEW_PER_MULTIPROCESSOR = 16;
/** A block to each matrix pays up to this order, once its rounds keep this share of the card busy. */
const BLOCK_BEST = 1024;
const BLOCK_BUSY_SHARE = 0.75;
/** From here the order of tiles matters to L2, and block columns pay. */
const BLOCKED_FROM = 4096;
/** From here cuBLASLt's FP16 product beats ours with wgmma, which L2 cannot feed fast enough. */
const CUBLAS_FLOAT16_FROM = 25000;
/** float64: registers are best up to here. */
const WIDE_WARP_BEST = 40;
/** float64 on Hopper: with so few matrices to a multiprocessor, only up to this order. */
const WIDE_FEW = { members: 5, warpBest: 24 };
/** float64: a matrix stays in shared memory up to this order, if it fits. */
const WIDE_RESIDENT_LIMIT = 256;
/** float64 off Hopper: block columns pay from this order. */
const WIDE_BLOCKED_FROM = 2048;

/** Block columns, in tiles. */
const OWN_PANEL_TILES = 2;
const CUBLAS_PANEL_TILES = 8;

/** Workspace stays within this share of the input, plus the allowance. */
const WORKSPACE_SHARE = 0.55;
const WORKSPACE_ALLOWANCE = 192 * MIB;

const NEEDS: Needs<CholeskyRoute> = { mcta: ['cooperative'], blocked: ['tensorCores'] };

interface Choice {
  readonly route: CholeskyRoute;
  readonly reason: string;
}

/** Whether the triangle fits one block's shared memory, as cuda/cholesky/resident.cu lays it out. */
function fitsSharedMemory(n: number, facts: DeviceFacts): boolean {
  const strips = Math.ceil(n / STRIP);
  const bytes = ((strips * (strips + 6)) / 2) * KIB + strips * STRIP * 8 + 4;
  return bytes <= facts.sharedMemoryPerBlock;
}

/** Likewise in float64, as cuda/cholesky/resident_float64.cu does. */
function fitsInFloat64(n: number, facts: DeviceFacts): boolean {
  const squares = 2 * Math.ceil(n / STRIP);
  const bytes = (squares * (squares + 3) * KIB) / 4 + KIB;
  return n <= WIDE_RESIDENT_LIMIT && bytes <= facts.sharedMemoryPerBlock;
}

function choose({ batch, n }: CholeskyProblem, facts: DeviceFacts): Choice {
  const few = batch <= FEW_PER_MULTIPROCESSOR * facts.multiprocessors;
  if (n <= (few ? WARP_BEST_FOR_FEW : WARP_BEST)) {
    return { route: 'warp', reason: `n = ${n} fits in the registers of part of a warp` };
  }
  if (fitsSharedMemory(n, facts)) {
    return { route: 'block', reason: `n = ${n} fits in one block's shared memory` };
  }
  if (n >= BLOCKED_FROM) {
    return { route: 'blocked', reason: `at n = ${n} the trailing updates are most of the work` };
  }
  const places = Math.ceil(batch / facts.multiprocessors) * facts.multiprocessors;
  if (n <= BLOCK_BEST && batch >= BLOCK_BUSY_SHARE * places) {
    return { route: 'block', reason: `${batch} matrices keep the multiprocessors busy` };
  }
  return {
    route: 'mcta',
    reason: `${batch} of n = ${n} need several blocks each to fill the card`,
  };
}

function chooseWide({ batch, n }: CholeskyProblem, facts: DeviceFacts): Choice {
  const few = facts.hopper && batch <= WIDE_FEW.members * facts.multiprocessors;
  if (n <= (few ? WIDE_FEW.warpBest : WIDE_WARP_BEST)) {
    return { route: 'warp', reason: `n = ${n} fits in the registers of part of a warp` };
  }
  if (fitsInFloat64(n, facts)) {
    return { route: 'block', reason: `n = ${n} fits in one block's shared memory` };
  }
  if (facts.hopper || n >= WIDE_BLOCKED_FROM) {
    return { route: 'blocked', reason: `${batch} of n = ${n} repay block columns` };
  }
  return { route: 'mcta', reason: `all blocks share the tiles of ${batch} of n = ${n}` };
}

/** Every route above the warp's then runs one kernel, so only the sharing of tiles is left. */
function chooseWithoutTensorCores({ n }: CholeskyProblem): Choice {
  if (n <= WARP_LIMIT) return { route: 'warp', reason: `n = ${n} fits in a warp's registers` };
  return { route: 'mcta', reason: `all blocks share the tiles of n = ${n}` };
}

function forced(route: CholeskyRoute, n: number, facts: DeviceFacts): Choice {
  if (route === 'interleaved' || route === 'panel') {
    const expected = `'warp', 'block', 'mcta' or 'blocked' on ${facts.id}`;
    throw invalid('ERR_OPTION', 'route', expected, `'${route}'`);
  }
  if (route === 'warp' && n > WARP_LIMIT) {
    throw invalid('ERR_OPTION', 'n', `at most ${WARP_LIMIT} for route 'warp'`, String(n));
  }
  return { route, reason: 'the route option forces it' };
}

function chooseRoute(
  problem: CholeskyProblem,
  facts: DeviceFacts,
  switches: Switches,
  best: typeof choose,
): Choice {
  const { n, route } = problem;
  requireAllowed(route, NEEDS, switches);
  if (route !== undefined) return forced(route, n, facts);
  const choice = switches.tensorCores ? best(problem, facts) : chooseWithoutTensorCores(problem);
  const shares = choice.route === 'mcta' || (choice.route === 'blocked' && n <= BLOCK_BEST);
  if (!shares || switches.cooperative) return choice;
  const next = n > BLOCK_BEST && switches.tensorCores ? 'blocked' : 'block';
  return { route: next, reason: insteadOf(choice.route, isOff('cooperative')) };
}

/** With wgmma our own split product is the faster, as it overlaps the updates with the diagonal. */
function usesCublasLt(n: number, precision: PlannedPrecision, facts: DeviceFacts): boolean {
  if (!facts.hopper || precision === 'float8') return true;
  return precision === 'float16' && n >= CUBLAS_FLOAT16_FROM;
}

/** The most matrices whose tiles' workspace stays within bounds, evened out over the groups. */
function groupSize(
  { batch, n }: CholeskyProblem,
  route: CholeskyRoute,
  facts: DeviceFacts,
): number {
  const tiles = Math.ceil(n / TILE);
  // A scale and a carry of 8 floats for each row, the flags, and the mail of shared matrices.
  const perMatrix = tiles * ((9 * TILE + 16) * 4 + (route === 'block' ? 0 : 45 * KIB));
  const operands = (tiles - 1) * (tiles * 32 + 44) * KIB;
  const budget = WORKSPACE_SHARE * batch * n * n * 4 + WORKSPACE_ALLOWANCE;
  // On the block route operands belong to a block, not to a matrix.
  const spare = route === 'block' ? budget - facts.multiprocessors * operands : 0;
  const most = Math.max(budget / (perMatrix + operands), spare / perMatrix, 1);
  return Math.ceil(batch / Math.ceil(batch / Math.floor(most)));
}

/**
 * The input's own type throughout: float64, or either type without tensor cores. Its workspace is at
 * most 161 bytes for each row, and flags.
 */
function planWide(problem: CholeskyProblem, facts: DeviceFacts, switches: Switches): CholeskyPlan {
  const { n, batch, precision } = problem;
  const { tensorCores } = switches;
  const { route, reason } = chooseRoute(problem, facts, switches, chooseWide);
  const how = tensorCores ? '' : `; in ordinary arithmetic, as ${isOff('tensorCores')}`;
  const whyFull = tensorCores ? 'narrowing does not pay at this size' : 'it needs tensor cores';
  const reduced = precision !== 'full' && precision !== problem.dtype;
  const note = reduced ? `; '${precision}' runs as 'full': ${whyFull}` : '';
  const resident = route === 'block' && tensorCores && fitsInFloat64(n, facts);
  const most =
    route === 'warp' || resident ? batch : Math.floor(WORKSPACE_ALLOWANCE / (162 * (n + TILE)));
  return {
    route,
    precision: 'full',
    resident,
    hopper: facts.hopper && tensorCores,
    cublasLt: false,
    tensorCores,
    panelTiles: route === 'blocked' ? OWN_PANEL_TILES : 1,
    groupSize: Math.min(batch, most),
    int8Tiles: 0,
    reason: reason + how + note,
  };
}

export function planGpuCholesky(
  problem: CholeskyProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): CholeskyPlan {
  const { n, batch } = problem;
  if (!switches.tensorCores || (problem.dtype === 'float64' && !narrows(problem, facts))) {
    return withInt8Products(planWide(problem, facts, switches), problem, facts);
  }
  const { route, reason } = chooseRoute(problem, facts, switches, choose);
  const [precision, note] = choosePrecision(problem, route, facts, switches);
  const resident = route === 'block' && fitsSharedMemory(n, facts);
  const wantsCublasLt = route === 'blocked' && usesCublasLt(n, precision, facts);
  const cublasLt = wantsCublasLt && mayUseCublasLt(facts, switches);
  const blockedTiles = cublasLt ? CUBLAS_PANEL_TILES : OWN_PANEL_TILES;
  return {
    route,
    precision,
    resident,
    hopper: facts.hopper,
    cublasLt,
    tensorCores: true,
    panelTiles: route === 'blocked' ? blockedTiles : 1,
    groupSize: route === 'warp' || resident ? batch : groupSize(problem, route, facts),
    int8Tiles: 0,
    reason: reason + note + (wantsCublasLt ? ownKernels(facts, switches) : ''),
  };
}
