// Output rings: a fixed set of slots that calls write their results to, and lend to the caller.
import { inspect } from 'node:util';
import type { Device } from '../device.js';
import { openDevice, type DeviceId } from '../devices.js';
import { checkDtype, sizeOf, type ArrayOfDtype, type Dtype } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import type { HostArray } from '../host/types.js';
import { checkOptions } from '../options.js';
import { adopt } from '../runtime/scope.js';
import type { Signal } from '../runtime/signal.js';
import { runAsync, type Steps } from '../runtime/steps.js';
import { checkShape, elementsOf, formatShape, isCount, type Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { isTensor } from '../tensor-checks.js';
import { deviceSlots } from './device-slots.js';
import { hostSlots } from './host-slots.js';
import { SlotPool } from './pool.js';
import type { Slot } from './slot.js';

/** A result that lies in a slot of a ring. */
export type Lease<Result> = Result & {
  /** Gives the slot back, and cuts the result and its views off from it. Safe to repeat. */
  readonly release: () => void;
  [Symbol.dispose](): void;
};

export interface RingOptions<D extends Dtype = Dtype> {
  /** A capacity: a slot takes any result that has at most as many elements. */
  shape: Shape;
  /** By default float32. */
  dtype?: D;
  slots: number;
  /** Makes the slots tensors of this device, instead of pinned host memory. */
  device?: DeviceId | Device;
}

export type HostRing<D extends Dtype = Dtype> = Ring<HostArray<ArrayOfDtype[D]>>;
export type DeviceRing<D extends Dtype = Dtype> = Ring<Tensor<D>>;

const MOST_SLOTS = 65536;

/** Comes from createRing. Pass it as `out`, and the call's result is a Lease<Result>. */
export class Ring<Result extends HostArray | Tensor = HostArray | Tensor> {
  readonly shape: Shape;
  readonly dtype: Dtype;
  readonly slots: number;
  /** Undefined for a host ring. */
  readonly device: Device | undefined;
  /** Never set: it keeps rings of different results apart for the type checker. */
  declare protected readonly result?: Result;
  readonly #pool: SlotPool<Result>;

  /** @internal */
  constructor(shape: Shape, dtype: Dtype, device: Device | undefined, slots: Slot<Result>[]) {
    this.shape = Object.freeze(shape);
    this.dtype = dtype;
    this.slots = slots.length;
    this.device = device;
    this.#pool = new SlotPool(slots);
  }

  /** The number of calls that could start without waiting. */
  get available(): number {
    return this.#pool.available;
  }

  /** Rejects waiting calls and frees the slots, those in use on their release. Safe to repeat. */
  dispose(): void {
    this.#pool.dispose();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  [inspect.custom](): string {
    const slots = `${this.available} of ${this.slots} slots free`;
    const place = this.device?.id ?? 'the host';
    return `Ring(${this.dtype} ${formatShape(this.shape)} on ${place}, ${slots})`;
  }

  /**
   * @internal Takes a slot, has `write` fill it, and gives the lease.
   * `write` must not throw while work on host memory is under way: the slot is then given back.
   * It should call `submitted` between queuing its work and waiting for it: a large host lease
   * costs a garbage collection, which then runs beside the device.
   */
  *fill(
    shape: Shape,
    dtype: Dtype,
    signal: Signal | undefined,
    write: (place: Result, submitted: () => void) => Steps<void>,
  ): Steps<Lease<Result>> {
    this.#requireFit(shape, dtype);
    const slot = yield* this.#pool.take(signal);
    const vacate = vacater(this.#pool, slot);
    let release = vacate;
    try {
      signal?.throwIfAborted();
      const { place, lend, end } = slot.occupy(shape, dtype, vacate);
      release = end;
      yield* write(place, () => {
        try {
          lend();
        } catch {
          // Work is under way, so the failure is left to the second attempt, below.
        }
      });
      const lease = lend();
      if (isTensor(lease)) adopt(lease);
      // Not enumerable, so that a host lease compares, spreads and clones as a plain HostArray.
      Object.defineProperties(lease, { release: { value: end }, [Symbol.dispose]: { value: end } });
      return lease as Lease<Result>;
    } catch (error) {
      release();
      throw error;
    }
  }

  #requireFit(shape: Shape, dtype: Dtype): void {
    if (dtype !== this.dtype) {
      throw invalid('ERR_DTYPE', 'out', `a ring of ${dtype}`, `one of ${this.dtype}`);
    }
    if (elementsOf(shape) <= elementsOf(this.shape)) return;
    const expected = `a ring with room for ${formatShape(shape)}, ${elementsOf(shape)} elements`;
    const received = `one for ${formatShape(this.shape)}, ${elementsOf(this.shape)} elements`;
    throw invalid('ERR_SHAPE', 'out', expected, received);
  }
}

/** Gives the slot back, the first time only. Finalizers hold it, so it must not reach the lease. */
function vacater<Place>(pool: SlotPool<Place>, slot: Slot<Place>): () => void {
  let held = true;
  return () => {
    if (!held) return;
    held = false;
    pool.giveBack(slot);
  };
}

/** Allocates every slot now, so that a loop over the ring allocates none. */
export function createRing<D extends Dtype = 'float32'>(
  options: RingOptions<D> & { device: DeviceId | Device },
): Promise<DeviceRing<D>>;
export function createRing<D extends Dtype = 'float32'>(
  options: RingOptions<D> & { device?: undefined },
): Promise<HostRing<D>>;
export function createRing<D extends Dtype = 'float32'>(
  options: RingOptions<D>,
): Promise<Ring<HostArray<ArrayOfDtype[D]> | Tensor<D>>>;
export async function createRing(options: RingOptions): Promise<Ring> {
  const raw = checkOptions(options, ['shape', 'dtype', 'slots', 'device'], 'createRing');
  const shape = checkShape(raw.shape, 'shape');
  const dtype = raw.dtype === undefined ? 'float32' : checkDtype(raw.dtype, 'dtype');
  const { slots } = raw;
  if (!isCount(slots) || slots < 1 || slots > MOST_SLOTS) {
    throw invalid('ERR_OPTION', 'slots', `an integer from 1 to ${MOST_SLOTS}`, describe(slots));
  }
  const bytes = elementsOf(shape) * sizeOf(dtype);
  if (raw.device === undefined) {
    return new Ring(shape, dtype, undefined, await hostSlots(slots, bytes));
  }
  const device = await openDevice(options.device);
  return new Ring(shape, dtype, device, await runAsync(deviceSlots(device, slots, bytes)));
}
