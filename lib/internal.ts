// Hooks for this package's tests and benchmarks, which import it as '#internal'. Not public.
import './index.js';
import { planEdits, type PlanEdit } from './call/plan-edits.js';
import type { Device } from './device.js';
import { checkDtype, type Dtype } from './dtype.js';
import { externalBuffers } from './host/block.js';
import type { ExpertsPlan } from './plan/experts.js';
import type { LinearPlan } from './plan/linear.js';
import type { LuPlan } from './plan/lu-types.js';
import type { MatmulPlan } from './plan/matmul-types.js';
import type { QrPlan } from './plan/qr-types.js';
import type { SolvePlan } from './plan/solve-types.js';
import type { SpectralPlan } from './plan/spectra-types.js';
import type { CholeskyPlan } from './plan/types.js';
import { addon } from './runtime/addon.js';
import type { Call } from './runtime/queue.js';
import { runAsync } from './runtime/steps.js';
import { checkShape, type Shape } from './shape.js';
import type { Tensor } from './tensor.js';

function locate(tensor: Tensor): Call {
  const { handle } = tensor.storage();
  return (native, reported) => native.address(reported, tensor.bytes, handle, tensor.offset);
}

/** The tensor's raw device pointer, once the work queued so far has finished. */
export async function addressOf(tensor: Tensor): Promise<bigint> {
  const located = runAsync(tensor.device.queue.request(locate(tensor)).value());
  const [address] = await Promise.all([located, tensor.device.synchronize()]);
  return BigInt(address);
}

/** Makes new pinned arrays and host rings act as in a runtime that has no external buffers. */
export function forbidExternalBuffers(forbidden: boolean): void {
  externalBuffers.forbidden = forbidden;
}

/** The bytes behind all pinned arrays and host rings of the process, in whole pages. */
export function pinnedBytes(): number {
  return addon().pinnedBytes();
}

/** The copies between the host and any GPU, and the waits for one, that have been made so far. */
export function crossings(): { copies: number; waits: number } {
  return addon().crossings();
}

/** A tensor that is allocated, in call order, but not initialised. */
export function emptyTensor<D extends Dtype>(device: Device, shape: Shape, dtype: D): Tensor<D> {
  const tensor = device.empty(checkShape(shape, 'shape'), checkDtype(dtype, 'dtype') as D);
  device.queue.post(locate(tensor));
  return tensor;
}

/** Lowers memory().peak to the live bytes, in call order. */
export async function resetPeak(device: Device): Promise<void> {
  await runAsync(device.queue.request((native, reported) => native.resetPeak(reported)).value());
}

/** Makes the device act as if it had only this much memory, in call order. 0 lifts the limit. */
export async function limitMemory(device: Device, bytes: number): Promise<void> {
  const limit: Call = (native, reported) => native.limitMemory(reported, bytes);
  await runAsync(device.queue.request(limit).value());
}

/** Queues a fatal fault. On a GPU it ends CUDA for the whole process. */
export function crash(device: Device): void {
  device.queue.post((native, reported) => native.crash(reported));
}

/** Passes every Cholesky plan through `edit` while `fn` runs. */
export function withPlan<T>(edit: PlanEdit<CholeskyPlan>, fn: () => T): T {
  return withEdit(planEdits.cholesky, edit, fn);
}

/** Passes every plan of a dense product through `edit` while `fn` runs. */
export function withMatmulPlan<T>(edit: PlanEdit<MatmulPlan>, fn: () => T): T {
  return withEdit(planEdits.matmul, edit, fn);
}

/** Passes every plan of a product with quantised weights through `edit` while `fn` runs. */
export function withLinearPlan<T>(edit: PlanEdit<LinearPlan>, fn: () => T): T {
  return withEdit(planEdits.linear, edit, fn);
}

/** Passes every plan of moeFeedForward through `edit` while `fn` runs. */
export function withExpertsPlan<T>(edit: PlanEdit<ExpertsPlan>, fn: () => T): T {
  return withEdit(planEdits.experts, edit, fn);
}

/** Passes every plan of LU through `edit` while `fn` runs. */
export function withLuPlan<T>(edit: PlanEdit<LuPlan>, fn: () => T): T {
  return withEdit(planEdits.lu, edit, fn);
}

/** Passes every plan of a solve through `edit` while `fn` runs. */
export function withSolvePlan<T>(edit: PlanEdit<SolvePlan>, fn: () => T): T {
  return withEdit(planEdits.solve, edit, fn);
}

/** Passes every plan of eigh, svd, lstsq and pinv through `edit` while `fn` runs. */
export function withSpectralPlan<T, Plan extends SpectralPlan = SpectralPlan>(
  edit: PlanEdit<Plan>,
  fn: () => T,
): T {
  return withEdit(planEdits.spectral, edit, fn);
}

/** Passes every plan of qr through `edit` while `fn` runs. */
export function withQrPlan<T>(edit: PlanEdit<QrPlan>, fn: () => T): T {
  return withEdit(planEdits.qr, edit, fn);
}

/** Keeps `edit` among `edits` until `fn` returns, or until the promise it returns settles. */
function withEdit<Edit, T>(edits: Edit[], edit: Edit, fn: () => T): T {
  const restore = (): void => void edits.splice(edits.lastIndexOf(edit), 1);
  let result: T | undefined;
  edits.push(edit);
  try {
    result = fn();
    return result instanceof Promise ? (result.finally(restore) as T) : result;
  } finally {
    if (!(result instanceof Promise)) restore();
  }
}

export { KERNEL_PLANS, sidesOf, TILE_KERNELS, TILES } from './plan/matmul-tiles.js';
