// A device buffer and the count of its users. The garbage collector is the backstop.
import type { Device } from '../device.js';
import { BatchlinError } from '../errors.js';
import { currentCapture, noteUse, postFor, type Capture } from './capture.js';
import { addYoung, noteExternalMemory, removeYoung } from './pressure.js';
import type { Queue } from './queue.js';

interface Allocation {
  readonly queue: Queue;
  readonly handle: number;
  readonly bytes: number;
}

function free({ queue, handle, bytes }: Allocation): void {
  queue.releaseBuffer(handle);
  noteExternalMemory(-bytes);
}

const dropped = new FinalizationRegistry(free);

/** Refuses an array that could never fit the device. */
export function requireRoom({ id, facts }: Device, bytes: number): void {
  if (bytes <= facts.totalMemory) return;
  throw new BatchlinError(
    'ERR_OUT_OF_MEMORY',
    `An array of ${bytes} bytes cannot fit on ${id}, which has ${facts.totalMemory} in all. ` +
      'Split the batch, and free each part with dispose() or device.scope().',
  );
}

/** Costs nothing on the device until its handle is first used. It starts with one user. */
export class Storage {
  /** Set when a lease ends: every tensor over this storage then counts as disposed. */
  revoked = false;
  youngAt = -1;
  readonly #queue: Queue;
  readonly #bytes: number;
  readonly #zeroed: boolean;
  /** The capture, if any, to which the zeroing belongs. */
  readonly #origin: Capture | undefined;
  #allocation: Allocation | undefined;
  #users = 1;

  constructor(device: Device, bytes: number, content: 'undefined' | 'zeros' = 'undefined') {
    requireRoom(device, bytes);
    this.#queue = device.queue;
    this.#bytes = bytes;
    this.#zeroed = content === 'zeros';
    if (this.#zeroed) this.#origin = currentCapture();
  }

  /** May queue work, so it must be read before the call that uses it is queued. */
  get handle(): number {
    noteUse(this, this.#queue);
    return (this.#allocation ?? this.#allocate()).handle;
  }

  retain(): this {
    this.#users++;
    return this;
  }

  /** Work that is already queued still has the memory. */
  release(): void {
    if (--this.#users > 0 || !this.#allocation) return;
    if (!removeYoung(this)) dropped.unregister(this);
    free(this.#allocation);
  }

  register(): void {
    dropped.register(this, this.#allocation as Allocation, this);
  }

  #allocate(): Allocation {
    const queue = this.#queue;
    const bytes = this.#bytes;
    const handle = queue.native.createBuffer(bytes);
    this.#allocation = { queue, handle, bytes };
    addYoung(this);
    noteExternalMemory(bytes);
    if (this.#zeroed) postFor(this.#origin, () => postZero(queue, handle, bytes));
    return this.#allocation;
  }
}

export function postZero(queue: Queue, handle: number, bytes: number, offset = 0): void {
  queue.post((native, reported) => native.zero(reported, bytes, handle, offset));
}
