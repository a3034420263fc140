// device.uploadWeights: packs weights into a device's memory, or keeps a copy on the host.
import type { Device } from '../../device.js';
import { allocate, allocateBytes, sizeOf, type Dtype, type TypedData } from '../../dtype.js';
import { BatchlinError, invalid } from '../../errors.js';
import { pinnedArray } from '../../host/block.js';
import { copyInSlices, copyDense, isResizable } from '../../host/copying.js';
import { toSource } from '../../host/source.js';
import type { HostInput } from '../../host/types.js';
import { checkChoice, checkFlag, checkOptions } from '../../options.js';
import { isPromoted } from '../../plan/linear.js';
import { checkQuantized, isQuantized, type QuantizedArray } from '../../quantised/formats.js';
import { nativeCall, type Launch } from '../../runtime/operations.js';
import { retryIfOutOfMemory } from '../../runtime/queue.js';
import { runAsync, type Steps } from '../../runtime/steps.js';
import { Storage } from '../../runtime/storage.js';
import { elementsOf, formatShape, type Shape } from '../../shape.js';
import { switches } from '../../switches.js';
import { isTensor } from '../../tensor-checks.js';
import { Weights } from '../../weights.js';
import { packingOf, requireSomeBlocks, weightsArguments } from './weights-packing.js';

export function checkPromote(value: unknown): boolean {
  return checkChoice(value, ['float16'], 'promote') !== undefined;
}

export function checkResident(value: unknown): boolean {
  return value === undefined || checkFlag(value, 'resident');
}

function requireMatrixOrStack(shape: Shape): void {
  if (shape.length === 2 || shape.length === 3) return;
  throw invalid('ERR_SHAPE', 'weights', 'of shape [N, K] or [experts, N, K]', formatShape(shape));
}

function* pack(device: Device, weights: QuantizedArray, promoted: boolean): Steps<Storage> {
  const { type, shape, bytes: own } = weights;
  const [experts, n, k] = shape.length === 3 ? shape : [1, ...shape];
  const { stride, bytes, runRows } = packingOf(device, type, [experts, n, k], promoted);
  const blocks = isResizable(own) ? allocateBytes(own.length) : own;
  if (blocks !== own) yield* copyInSlices(blocks, own, 'weights.bytes');
  const launch: Launch = [
    'packWeights',
    [weightsArguments(type, [n, k], promoted), experts, stride, runRows],
  ];
  const storage = new Storage(device, bytes);
  try {
    yield* device.queue.request(nativeCall(launch, [[storage.handle, 0]], [blocks])).value();
    return storage;
  } catch (error) {
    storage.release();
    throw error;
  }
}

/** Pinned for a GPU, as far as the host allows, because every call sends it over the link. */
async function hostRoom(device: Device, dtype: Dtype, length: number): Promise<TypedData> {
  try {
    if (!device.sharesHostMemory) return await pinnedArray(device, dtype, length);
  } catch (error) {
    if (!(error instanceof BatchlinError) || error.code !== 'ERR_OUT_OF_MEMORY') throw error;
  }
  return allocate(dtype, length, 'overwritten');
}

async function keepBlocks(device: Device, bytes: Uint8Array): Promise<Uint8Array> {
  const { length } = bytes;
  const room = await hostRoom(device, 'int32', Math.ceil(length / sizeOf('int32')));
  const copy = new Uint8Array(room.buffer, room.byteOffset, length);
  await runAsync(copyInSlices(copy, bytes, 'weights.bytes'));
  return copy;
}

async function uploadDense(device: Device, host: unknown, resident: boolean): Promise<Weights> {
  if (isTensor(host)) {
    throw invalid('ERR_DTYPE', 'weights', 'host data', 'a tensor, which linear takes as it is');
  }
  const source = toSource(host, 'weights');
  const { shape, dtype } = source;
  requireMatrixOrStack(shape);
  if (dtype === 'int32') throw invalid('ERR_DTYPE', 'weights', 'quantised or of floats', dtype);
  if (resident) {
    const tensor = await device.upload(host as HostInput);
    const storage = tensor.storage().retain();
    tensor.dispose();
    return new Weights(device, shape, dtype, storage);
  }
  const copy = await hostRoom(device, dtype, elementsOf(shape));
  await runAsync(copyDense(copy, dtype, source));
  return new Weights(device, shape, dtype, copy);
}

export async function uploadWeights(
  device: Device,
  host: unknown,
  options: unknown,
): Promise<Weights> {
  const raw = checkOptions(options, ['resident', 'promote'], 'uploadWeights');
  const resident = checkResident(raw.resident);
  const asked = checkPromote(raw.promote);
  if (!isQuantized(host)) return uploadDense(device, host, resident);
  const weights = checkQuantized(host, 'weights');
  requireMatrixOrStack(weights.shape);
  requireSomeBlocks(weights.shape);
  const promote = asked && weights.shape.length === 2 && switches().cublasLt;
  const promoted = isPromoted({ promote, resident }, device.facts);
  const holding = resident
    ? await runAsync(retryIfOutOfMemory(() => pack(device, weights, promoted)))
    : await keepBlocks(device, weights.bytes);
  return new Weights(device, weights.shape, weights.type, holding, promote);
}
