// How matrices in shared memory are dealt to blocks and threads, for svd and lstsq.
import { type MatrixType, sizeOf } from '../dtype.js';
import { WARP } from './qr-geometry.js';
import type { DeviceFacts } from './types.js';

/** ChipPlan of native/core/svd_plan.h. */
export interface ChipPlan {
  /** Matrices to a block. */
  readonly members: number;
  /** Threads to a matrix. */
  readonly workers: number;
}

export interface ChipWork {
  readonly batch: number;
  readonly dtype: MatrixType;
  /** Of shared memory, for each matrix. */
  readonly elements: number;
  /** The most threads that a matrix has work for. */
  readonly lines: number;
}

const MOST_THREADS = 256;
const MOST_MEMBERS = 128;
/** What a multiprocessor should hold at once. A block's other warps idle while its first sweeps. */
const RESIDENT_BLOCKS = 4;
const RESIDENT_THREADS = 1024;
/** A matrix's notes, and what rounds its stride to the banks when it is alone in a block. */
const NOTES_BYTES = 32;
const BANK_BYTES = 256;

/** As ChipSpace::takeSheet in cuda/svd/chip.h. */
export const sheet = (rows: number, columns: number): number =>
  rows * (columns + 1 - (columns % 2));

/** A bidiagonal of this order, with its reflectors. */
export const bidiagonal = (order: number): number => 6 * order;

/** Undefined if a matrix does not fit. */
export function planChip(work: ChipWork, facts: DeviceFacts): ChipPlan | undefined {
  const bytes = (work.elements + 1) * sizeOf(work.dtype) + NOTES_BYTES;
  const room = Math.floor((facts.sharedMemoryPerBlock - BANK_BYTES) / bytes);
  if (room < 1) return undefined;
  const resident = Math.min(room, Math.ceil(work.batch / facts.multiprocessors));
  // Where FP64 is scarce, a sweep costs the same however few lanes make one, so all share a warp.
  const scarce = work.dtype === 'float64' && facts.float64Slowdown > 2;
  const wanted = Math.min(Math.max(resident / (scarce ? 1 : RESIDENT_BLOCKS), 1), MOST_MEMBERS);
  const members = 2 ** Math.floor(Math.log2(wanted));
  const step = Math.max(WARP / members, 1);
  const useful = Math.min(work.lines, Math.max(Math.floor(RESIDENT_THREADS / resident), 1));
  return { members, workers: Math.min(Math.ceil(useful / step) * step, MOST_THREADS / members) };
}

/** As ChipPlan::read. */
export function chipPlanArguments(plan: ChipPlan | undefined): number[] {
  return plan ? [plan.members, plan.workers] : [0, 0];
}
