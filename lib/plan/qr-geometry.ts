// What the GPU's planners of QR and of reflectors share: the sizes of cuda/qr/, and workspace.
import { type MatrixType, sizeOf } from '../dtype.js';
import type { DeviceFacts } from './types.js';

export const MOST_THREADS = 512;
export const WARP = 32;
/** In cuda/qr/tile_shape.h, a thread holds 64 bytes of each of four columns. */
const THREAD_COLUMNS = 4;
/** Workspace is held to this share of the card, unless one member needs more. */
const WORKSPACE_SHARE = 1 / 16;
const MOST_GROUP = 2 ** 20;

export const threadRows = (dtype: MatrixType): number => 64 / sizeOf(dtype);

/** The threads that share a column. */
export function threadsDown(m: number, dtype: MatrixType): number {
  const needed = Math.ceil(m / threadRows(dtype));
  return needed <= WARP ? 2 ** Math.ceil(Math.log2(needed)) : WARP * Math.ceil(needed / WARP);
}

/** The threads that hold a whole matrix. */
export function threadsFor(m: number, columns: number, dtype: MatrixType): number {
  return threadsDown(m, dtype) * Math.ceil(columns / THREAD_COLUMNS);
}

export function groupSizeOf(batch: number, bytesEach: number, facts: DeviceFacts): number {
  const most = Math.floor((WORKSPACE_SHARE * facts.totalMemory) / bytesEach);
  return Math.ceil(batch / Math.ceil(batch / Math.min(Math.max(most, 1), MOST_GROUP)));
}
