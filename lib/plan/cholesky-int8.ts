// Chooses whether a float64 Cholesky factorisation takes its products on INT8 tensor cores, as
// cuda/cholesky/residues.h describes.
import type { CholeskyPlan, CholeskyProblem, DeviceFacts } from './types.js';

const MIB = 2 ** 20;

// The kernels' geometry: see cuda/cholesky/residues.h.
const TILE = 128;
const MODULI = 16;
const MOST_ORDER = 2 ** 17;

/** From each order on, block columns of so many tiles. Wider ones leave more of the work to FP64. */
type Widths = readonly { readonly from: number; readonly tiles: number }[];

/** Measured on an H100, where INT8 has twice the rate of FP64. */
const HOPPER_WIDTHS: Widths = [
  { from: 7168, tiles: 12 },
  { from: 10240, tiles: 8 },
  { from: 14336, tiles: 6 },
];
/** Estimated from an RTX 4090's specifications, where it has over ten times that rate. */
const SLOW_FLOAT64_WIDTHS: Widths = [
  { from: 512, tiles: 1 },
  { from: 6144, tiles: 2 },
];
const SLOW_FLOAT64_FROM = 16;

/** The residues of a group stay within this, unless it is one matrix. */
const GROUP_BYTES = 192 * MIB;

function widthsOn(facts: DeviceFacts): Widths {
  if (facts.float64Slowdown >= SLOW_FLOAT64_FROM) return SLOW_FLOAT64_WIDTHS;
  return facts.hopper ? HOPPER_WIDTHS : [];
}

/** Of one matrix: at most a quarter of its tiles are needed at a time, and one block column's sums. */
function residueBytes(n: number, width: number): number {
  const tiles = Math.ceil(n / TILE);
  return (tiles ** 2 / 4 + (tiles - width) * width) * MODULI * TILE ** 2;
}

/** `plan` is of float64 at full precision, with its products in FP64. */
export function withInt8Products(
  plan: CholeskyPlan,
  { n }: CholeskyProblem,
  facts: DeviceFacts,
): CholeskyPlan {
  const int8Tiles = widthsOn(facts).findLast(({ from }) => n >= from)?.tiles;
  const shares = plan.route === 'mcta' || plan.route === 'blocked';
  if (!int8Tiles || !shares || !plan.tensorCores || n > MOST_ORDER) return plan;

  const bytes = residueBytes(n, int8Tiles);
  const room = `${Math.ceil(bytes / MIB)} MiB`;
  if (8 * n * n + bytes > facts.totalMemory) {
    return { ...plan, reason: `${plan.reason}; products run in FP64, as INT8 needs ${room} more` };
  }
  return {
    ...plan,
    int8Tiles,
    panelTiles: 1,
    groupSize: Math.min(plan.groupSize, Math.max(Math.floor(GROUP_BYTES / bytes), 1)),
    reason: `${plan.reason}; products run on INT8 tensor cores, or in FP64 unless ${room} a matrix is free`,
  };
}
