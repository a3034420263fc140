// Chooses the arithmetic of a GPU Cholesky's first try: the narrowest that is allowed, and that
// takes a tenth less time than the next wider one. A forced route takes what is allowed.
//
// The thresholds come from `npm run bench -- --sweep --precision ...` on an H100. Cards with slower
// tensor cores gain more from a narrower type, so there too it pays where it is chosen.
import type { Switches } from '../switches.js';
import { isOff } from './switched.js';
import type { CholeskyProblem, CholeskyRoute, DeviceFacts, PlannedPrecision } from './types.js';

const TILE = 128;

/** Below this order, memory traffic and the pivots bound a factorisation, and not its products. */
const FLOAT16_FROM = 192;
/**
 * Shared matrices wait for their diagonal tiles, where FP16 gains less. It pays once they have this
 * many tiles for each multiprocessor, or from these orders.
 */
const FLOAT16_SHARED = { tilesEach: 12, float32: 2000, float64: 4000 };
/** From here float32 saves more than narrowing and widening cost: where FP64 is fast, and slow. */
const NARROW_FROM = { fast: 1500, slow: 512 };
/** The contract allows FP8 from here. */
const FLOAT8_FROM = 8192;
/** From here its products save more than the launches between them and the audit cost. */
const FLOAT8_PAYS_FROM = 16384;
const FLOAT8_CAPABILITY = 89;
/** The first cuBLASLt with FP8 for that capability. */
const ADA_FLOAT8_VERSION = 120103;

const NO_GAIN = 'would not save a tenth of the time at this size';

function whyNoFloat8(
  { n, route: forced }: CholeskyProblem,
  route: CholeskyRoute,
  facts: DeviceFacts,
  switches: Switches,
): string | undefined {
  if (n < FLOAT8_FROM) return `FP8 starts at n = ${FLOAT8_FROM}`;
  if (route !== 'blocked') return 'only the blocked route has FP8';
  if (facts.computeCapability < FLOAT8_CAPABILITY) return `${facts.name} has no FP8 tensor cores`;
  if (facts.cublasLtFault) return facts.cublasLtFault;
  if (!facts.cublasLt) return 'FP8 needs cuBLASLt, which is not installed';
  if (facts.computeCapability === FLOAT8_CAPABILITY && facts.cublasLtVersion < ADA_FLOAT8_VERSION) {
    return `FP8 on ${facts.name} needs cuBLASLt 12.1.3 or later`;
  }
  if (!switches.cublasLt) return `FP8 needs cuBLASLt, and ${isOff('cublasLt')}`;
  return forced || n >= FLOAT8_PAYS_FROM ? undefined : `FP8 ${NO_GAIN}`;
}

function float16Pays(
  { batch, n, dtype }: CholeskyProblem,
  route: CholeskyRoute,
  facts: DeviceFacts,
): boolean {
  if (route === 'block') return n >= FLOAT16_FROM;
  const tilesEach = (batch * (n / TILE) ** 2) / facts.multiprocessors;
  return n >= FLOAT16_SHARED[dtype] || tilesEach >= FLOAT16_SHARED.tilesEach;
}

/** Whether float64 input goes to the float32 kernels. */
export function narrows({ precision, route, n }: CholeskyProblem, facts: DeviceFacts): boolean {
  if (precision === 'full') return false;
  return route ? route !== 'warp' : n >= NARROW_FROM[facts.float64Slowdown > 2 ? 'slow' : 'fast'];
}

/** The precision on a route of the float32 kernels, and a note if it is not the one asked for. */
export function choosePrecision(
  problem: CholeskyProblem,
  route: CholeskyRoute,
  facts: DeviceFacts,
  switches: Switches,
): [precision: PlannedPrecision, note: string] {
  const { precision: asked, dtype } = problem;
  const instead = (wider: PlannedPrecision, why: string): [PlannedPrecision, string] => [
    wider,
    `; '${asked}' runs as '${wider}': ${why}`,
  ];
  if (asked === 'full' || asked === dtype) return ['full', ''];
  if (route === 'warp') return instead('full', 'this route is all FP32');
  if (asked === 'float32') return [asked, ''];
  if (!problem.route && !float16Pays(problem, route, facts)) {
    return instead(dtype === 'float64' ? 'float32' : 'full', `FP16 ${NO_GAIN}`);
  }
  const obstacle = asked === 'float8' ? whyNoFloat8(problem, route, facts, switches) : undefined;
  return obstacle ? instead('float16', obstacle) : [asked, ''];
}
