// The slots of a device ring. A lease and its views reach a slot through revocable storage.
import type { Device } from '../device.js';
import type { Dtype } from '../dtype.js';
import { BatchlinError } from '../errors.js';
import { noteUse } from '../runtime/capture.js';
import { retryIfOutOfMemory, type Queue } from '../runtime/queue.js';
import { disown } from '../runtime/scope.js';
import type { Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import type { Shape } from '../shape.js';
import { Tensor } from '../tensor.js';
import type { Slot, Tenancy } from './slot.js';

const collected = new FinalizationRegistry<() => void>((vacate) => vacate());

/** A slot can be vacated at once: work already queued on it runs before that of its next tenant. */
class LeasedStorage extends Storage {
  readonly #queue: Queue;
  readonly #slot: Storage;
  readonly #vacate: () => void;
  #users = 1;

  constructor(device: Device, slot: Storage, vacate: () => void) {
    super(device, 0);
    this.#queue = device.queue;
    this.#slot = slot;
    this.#vacate = vacate;
    collected.register(this, vacate, this);
  }

  override get handle(): number {
    noteUse(this, this.#queue);
    return this.#slot.handle;
  }

  override retain(): this {
    this.#users++;
    return this;
  }

  override release(): void {
    if (--this.#users === 0) this.revoke();
  }

  revoke(): void {
    this.revoked = true;
    collected.unregister(this);
    this.#vacate();
  }
}

class DeviceSlot implements Slot<Tensor> {
  readonly #device: Device;
  readonly #storage: Storage;

  constructor(device: Device, storage: Storage) {
    this.#device = device;
    this.#storage = storage;
  }

  occupy(shape: Shape, dtype: Dtype, vacate: () => void): Tenancy<Tensor> {
    const storage = new LeasedStorage(this.#device, this.#storage, vacate);
    const place = new Tensor(this.#device, [...shape], dtype, storage);
    // A scope that ends while the call is awaited must not take it.
    disown(place);
    const end = (): void => {
      place.dispose();
      storage.revoke();
    };
    return { place, lend: () => place, end };
  }

  free(): void {
    this.#storage.release();
  }
}

function* allocateSlots(device: Device, count: number, bytes: number): Steps<Slot<Tensor>[]> {
  const slots: Slot<Tensor>[] = [];
  try {
    while (slots.length < count) {
      const storage = new Storage(device, bytes);
      const { handle } = storage;
      slots.push(new DeviceSlot(device, storage));
      // Storage is allocated at its first use, and a ring must not run out of memory later.
      yield* device.queue
        .request((native, reported) => native.zero(reported, bytes, handle, 0))
        .value();
    }
    return slots;
  } catch (error) {
    for (const slot of slots) slot.free();
    throw error;
  }
}

export function* deviceSlots(device: Device, count: number, bytes: number): Steps<Slot<Tensor>[]> {
  const { totalMemory } = device.facts;
  if (count * bytes > totalMemory) {
    throw new BatchlinError(
      'ERR_OUT_OF_MEMORY',
      `${count} slots of ${bytes} bytes cannot fit on ${device.id}, which has ${totalMemory} in ` +
        'all. Ask for fewer or smaller slots.',
    );
  }
  return yield* retryIfOutOfMemory(() => allocateSlots(device, count, bytes));
}
