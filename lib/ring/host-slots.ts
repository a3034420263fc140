// The slots of a host ring. Each lease gets an ArrayBuffer of its own, which its end detaches.
import { openDevice } from '../devices.js';
import { allocate, arrayOver, sizeOf, type Dtype } from '../dtype.js';
import { Block, requireRoom } from '../host/block.js';
import { hostArray } from '../host/out.js';
import type { HostArray } from '../host/types.js';
import { addon } from '../runtime/addon.js';
import { PAUSE } from '../runtime/steps.js';
import { elementsOf, type Shape } from '../shape.js';
import type { Slot, Tenancy } from './slot.js';

const collected = new FinalizationRegistry<() => void>((callback) => callback());

/** V8 starts a full collection when external memory rises this far above its lowest level. */
const V8_TOLERATED_BYTES = 2 ** 26;

/**
 * V8 counts a lease's buffer although its slot is counted already, so each burst of leases would
 * provoke a collection. This takes the buffer off the count, and gives what puts it back, once.
 * One that passes V8's tolerance alone stays counted: putting it back would provoke another.
 */
function uncount(bytes: number): () => void {
  let owed = bytes < V8_TOLERATED_BYTES ? bytes : 0;
  addon().adjustExternalMemory(-owed);
  return () => {
    addon().adjustExternalMemory(owed);
    owed = 0;
  };
}

/** What a lease leaves to do. Its buffer's finalizer holds this, so it must not reach the buffer. */
class Departure {
  recount: (() => void) | undefined;
  readonly #vacate: () => void;

  constructor(vacate: () => void) {
    this.#vacate = vacate;
  }

  readonly finish = (): void => {
    this.recount?.();
    this.#vacate();
  };
}

class PinnedSlot implements Slot<HostArray> {
  readonly #block: Block;
  /** Calls write through this, so they need not wait for a lease's buffer. V8 counts the slot by it. */
  readonly #whole: ArrayBuffer;

  constructor(block: Block, bytes: number) {
    this.#block = block;
    this.#whole = block.view(bytes);
  }

  /**
   * Overlap is judged by buffer, and `place` has one of its own. That is sound, because a slot is
   * vacant only when no buffer of an earlier lease can see it.
   */
  occupy(shape: Shape, dtype: Dtype, vacate: () => void): Tenancy<HostArray> {
    const length = elementsOf(shape);
    const departure = new Departure(vacate);
    let buffer: ArrayBuffer | undefined;
    const lend = (): HostArray => {
      if (!buffer) {
        const bytes = length * sizeOf(dtype);
        buffer = this.#block.view(bytes, departure.finish);
        departure.recount = uncount(bytes);
      }
      return hostArray(arrayOver(dtype, buffer), shape, dtype);
    };
    const end = (): void => {
      departure.recount?.();
      // A buffer that was transferred lives on in another, whose finalizer vacates the slot.
      if (!buffer || addon().detach(buffer)) vacate();
    };
    const place = hostArray(arrayOver(dtype, this.#whole).subarray(0, length), shape, dtype);
    return { place, lend, end };
  }

  free(): void {
    addon().detach(this.#whole);
    this.#block.drop();
  }
}

/** The memory of a detached buffer, kept while a call that borrowed the buffer may be using it. */
const remains = new WeakMap<ArrayBuffer, ArrayBuffer>();

/** Where external buffers are forbidden, a slot is only the right to one ordinary array. */
class OrdinarySlot implements Slot<HostArray> {
  occupy(shape: Shape, dtype: Dtype, vacate: () => void): Tenancy<HostArray> {
    const data = allocate(dtype, elementsOf(shape));
    const buffer = data.buffer as ArrayBuffer;
    collected.register(buffer, vacate, buffer);
    const end = (): void => {
      collected.unregister(buffer);
      if (buffer.byteLength > 0) {
        remains.set(buffer, structuredClone(buffer, { transfer: [buffer] }));
      }
      vacate();
    };
    const place = hostArray(data, shape, dtype);
    return { place, lend: () => place, end };
  }

  free(): void {
    // Each array belongs to its lease.
  }
}

export async function hostSlots(count: number, bytes: number): Promise<Slot<HostArray>[]> {
  requireRoom(count, bytes);
  const blocks = await Block.allocate(await openDevice('auto'), count, bytes);
  if (!blocks) return Array.from({ length: count }, () => new OrdinarySlot());
  const slots: Slot<HostArray>[] = [];
  for (const block of blocks) {
    slots.push(new PinnedSlot(block, bytes));
    // The view of so large a slot provokes a collection.
    if (bytes >= V8_TOLERATED_BYTES) await PAUSE.promise();
  }
  return slots;
}
