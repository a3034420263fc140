// Plans the GPU's SVD of matrices too large for shared memory: the reduction, the tree and the way back.
import { type MatrixType, sizeOf } from '../dtype.js';
import { planReflectors, type ReflectorPlan, reflectorPlanArguments } from './qr.js';
import { WARP } from './qr-geometry.js';
import type { SvdProblem } from './spectra-types.js';
import { bidiagonal, type ChipPlan, chipPlanArguments, planChip, sheet } from './svd-chip.js';
import type { DeviceFacts } from './types.js';

const MOST_LEAF = 24;
/** The geometry of cuda/svd/reduction.cu and resident.cu, whose registers fill a multiprocessor. */
const PANEL_DEPTH = 32;
const MOST_WARPS = 16;
const WORD_BYTES = 16;
const MOST_RESIDENT_WORDS = 128;
/** With more parts, a step takes another trip to memory for their sums. */
const MOST_PARTS = 128;
/** Less than this is not worth another block. */
const PART_BYTES = 32 * 1024;
/** A lane of a merge sums few terms while the card has idle lanes, and otherwise many. */
const TERMS_PER_LANE = { idle: 4, busy: 16 };
const BUSY_SLOTS = 96;

/** The matrix or its transpose, whichever is not wide. `width` counts its left vectors. */
export interface TallForm extends Pick<SvdProblem, 'batch' | 'dtype' | 'vectors'> {
  readonly rows: number;
  readonly order: number;
  readonly width: number;
}

interface Reduction {
  readonly threads: number;
  readonly mostParts: number;
  readonly partBytes: number;
  readonly residentOrder: number;
  readonly residentThreads: number;
}

/** DividedPlan of native/core/svd_plan.h. */
export interface DividedPlan extends Reduction {
  readonly levels: number;
  readonly termsPerLane: number;
  readonly leaves?: ChipPlan;
  readonly left: ReflectorPlan;
  readonly right: ReflectorPlan;
}

/** The elements of workspace that route 'divided' takes for a member, near enough. */
export function dividedElements(rows: number, order: number, vectors: boolean): number {
  return (rows + order) * 2 * PANEL_DEPTH + rows * (order + 3) + (vectors ? 5 * order ** 2 : 0);
}

/** As Chip in cuda/svd/resident.cu. Infinite if a column is too long. */
function residentBytes(rows: number, order: number, warps: number, dtype: MatrixType): number {
  const words = Math.ceil((rows * sizeOf(dtype)) / WORD_BYTES);
  if (words > MOST_RESIDENT_WORDS) return Infinity;
  const pitch = (words + 1 - (words % 2)) * WORD_BYTES;
  return (order + 2 + warps) * pitch + (MOST_WARPS + 1) * sizeOf(dtype);
}

function planReduction({ batch, dtype, rows, order }: TallForm, facts: DeviceFacts): Reduction {
  const each = Math.ceil(batch / facts.multiprocessors);
  const bytesAt = (rest: number, warps: number): number =>
    residentBytes(rows - order + rest, rest, warps, dtype);
  let rest = Math.min(order, (MOST_RESIDENT_WORDS * WORD_BYTES) / sizeOf(dtype));
  while (rest > 0 && bytesAt(rest, MOST_WARPS) > facts.sharedMemoryPerBlock) rest--;
  const together = Math.min(each, Math.floor(facts.sharedMemoryPerBlock / bytesAt(rest, 4)));
  const warpsFor = (blocks: number): number =>
    Math.max(Math.floor(MOST_WARPS / Math.max(blocks, 1)), 2);
  // Many members take turns, each in a large block, and so find more of themselves in the cache.
  // Fewer are shared among small blocks, so that no multiprocessor has much more than its share.
  const blocks = 4 * batch <= facts.multiprocessors ? 2 : each > 2 ? 1 : 4;
  const parts = Math.min(
    Math.max(Math.floor((blocks * facts.multiprocessors) / batch), 1),
    MOST_PARTS,
  );
  return {
    threads: WARP * warpsFor(batch === 1 ? 1 : blocks),
    mostParts: parts,
    partBytes: PART_BYTES,
    residentOrder: rest,
    residentThreads: WARP * Math.min(warpsFor(together), Math.ceil(rest / 8)),
  };
}

export function planDivided(form: TallForm, facts: DeviceFacts): DividedPlan {
  const { batch, dtype, rows, order, width, vectors } = form;
  const levels = Math.max(Math.ceil(Math.log2(order / MOST_LEAF)), 1);
  const leaf = Math.ceil(order / 2 ** levels);
  const turned = vectors ? 2 * leaf : 2;
  const busy = batch * order >= BUSY_SLOTS * facts.multiprocessors;
  return {
    ...planReduction(form, facts),
    levels,
    termsPerLane: TERMS_PER_LANE[busy ? 'busy' : 'idle'],
    leaves: planChip(
      {
        batch: batch * 2 ** levels,
        dtype,
        elements: sheet(turned, leaf) + bidiagonal(leaf),
        lines: turned,
      },
      facts,
    ),
    left: planReflectors({ batch, m: rows, count: order, columns: width, dtype }, facts),
    right: planReflectors({ batch, m: order, count: order, columns: order, dtype }, facts),
  };
}

/** As DividedPlan::read. A plan that is not needed may be left out. */
export function dividedPlanArguments(plan: DividedPlan | undefined): number[] {
  return [
    ...(plan ? [plan.threads, plan.mostParts, plan.partBytes] : [0, 1, 1]),
    ...(plan ? [plan.residentOrder, plan.residentThreads] : [0, 0]),
    ...(plan ? [plan.levels, plan.termsPerLane] : [0, 1]),
    ...chipPlanArguments(plan?.leaves),
    ...reflectorPlanArguments(plan?.left),
    ...reflectorPlanArguments(plan?.right),
  ];
}
