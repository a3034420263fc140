// Chooses the GPU route of a Cholesky factorisation from its shape and the card's facts.

import { BatchlinError } from '../errors.js';
import type { CholeskyPlan, CholeskyProblem, CholeskyRoute, DeviceFacts } from './types.js';

const KIB = 1024;
const MIB = 1024 * KIB;

// The kernels' geometry: see cuda/common/geometry.h.
const STRIP = 16;
const TILE = 128;
const WARP_LIMIT = 64;

/** Up to here registers beat tensor cores. */
const WARP_BEST = 40;
/** From here the order of tiles matters to L2, and block columns pay. */
const BLOCKED_FROM = 6144;
/** Block columns, in tiles. */
const OWN_PANEL_TILES = 2;
const CUBLAS_PANEL_TILES = 8;

/** Workspace stays within this share of the input, plus the allowance. */
const WORKSPACE_SHARE = 0.55;
const WORKSPACE_ALLOWANCE = 192 * MIB;

interface Choice {
  readonly route: CholeskyRoute;
  readonly reason: string;
}

/** Whether the triangle fits one block's shared memory, as cuda/cholesky/resident.cu lays it out. */
function fitsSharedMemory(n: number, facts: DeviceFacts): boolean {
  const strips = Math.ceil(n / STRIP);
  const bytes = ((strips * (strips + 5)) / 2) * KIB + strips * STRIP * 4 + 4;
  return bytes <= facts.sharedMemoryPerBlock;
}

function choose({ batch, n }: CholeskyProblem, facts: DeviceFacts): Choice {
  if (n <= WARP_BEST) {
    return { route: 'warp', reason: `n = ${n} fits in the registers of part of a warp` };
  }
  if (fitsSharedMemory(n, facts)) {
    return { route: 'block', reason: `n = ${n} fits in one block's shared memory` };
  }
  if (n >= BLOCKED_FROM) {
    return { route: 'blocked', reason: `at n = ${n} the trailing updates are most of the work` };
  }
  if (batch >= 4 * facts.multiprocessors) {
    return { route: 'block', reason: `${batch} matrices keep every multiprocessor busy` };
  }
  return { route: 'mcta', reason: `${batch} of n = ${n} need several blocks each to fill the card` };
}

/** The most matrices whose workspace stays within bounds, evened out over the groups. */
function groupSize({ batch, n }: CholeskyProblem, route: CholeskyRoute, facts: DeviceFacts): number {
  const tiles = Math.ceil(n / TILE);
  const scalesAndFlags = tiles * (TILE + 8) * 4;
  const operands = (tiles - 1) * (tiles * 32 + 44) * KIB;
  const budget = WORKSPACE_SHARE * batch * n * n * 4 + WORKSPACE_ALLOWANCE;
  // On the block route operands belong to a block, not to a matrix.
  const spare = route === 'block' ? budget - facts.multiprocessors * operands : 0;
  const most = Math.max(budget / (scalesAndFlags + operands), spare / scalesAndFlags, 1);
  return Math.ceil(batch / Math.ceil(batch / Math.floor(most)));
}

function forced(route: CholeskyRoute, n: number, facts: DeviceFacts): Choice {
  if (route === 'interleaved' || route === 'panel') {
    throw new BatchlinError(
      'ERR_OPTION',
      `route: expected 'warp', 'block', 'mcta' or 'blocked' on ${facts.id}, got '${route}'`,
    );
  }
  if (route === 'warp' && n > WARP_LIMIT) {
    throw new BatchlinError('ERR_OPTION', `route: 'warp' takes n up to ${WARP_LIMIT}, got n = ${n}`);
  }
  return { route, reason: 'the route option forces it' };
}

export function planGpuCholesky(problem: CholeskyProblem, facts: DeviceFacts): CholeskyPlan {
  const { route, reason } =
    problem.route === undefined ? choose(problem, facts) : forced(problem.route, problem.n, facts);
  // With wgmma our own product is the faster, as it overlaps the updates with the diagonal.
  const cublasLt = route === 'blocked' && facts.cublasLt && !facts.hopper;
  const blockedTiles = cublasLt ? CUBLAS_PANEL_TILES : OWN_PANEL_TILES;
  return {
    route,
    resident: route === 'block' && fitsSharedMemory(problem.n, facts),
    hopper: facts.hopper,
    cublasLt,
    panelTiles: route === 'blocked' ? blockedTiles : 1,
    groupSize: groupSize(problem, route, facts),
    reason,
  };
}
