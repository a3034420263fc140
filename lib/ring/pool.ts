// Which slots of a ring are free, and the line of calls that wait for one.
import { BatchlinError } from '../errors.js';
import { onAbort, type Signal } from '../runtime/signal.js';
import type { Steps } from '../runtime/steps.js';
import type { Slot } from './slot.js';

type Answer<Place> = { slot: Slot<Place> } | { thrown: unknown };

interface Waiter<Place> {
  wake(answer: Answer<Place>): void;
}

function disposedError(): BatchlinError {
  return new BatchlinError('ERR_DISPOSED', 'Expected out to be a live ring, but it was disposed.');
}

export class SlotPool<Place> {
  readonly #size: number;
  readonly #free: Slot<Place>[];
  /** In order of arrival. Empty whenever a slot is free. */
  readonly #waiters = new Set<Waiter<Place>>();
  #disposed = false;

  constructor(slots: Slot<Place>[]) {
    this.#size = slots.length;
    this.#free = slots;
  }

  get available(): number {
    return this.#free.length;
  }

  /** Does not yield if a slot is free, so the call keeps its place in the device's order. */
  *take(signal: Signal | undefined): Steps<Slot<Place>> {
    if (this.#disposed) throw disposedError();
    signal?.throwIfAborted();
    const slot = this.#free.pop();
    if (slot) return slot;

    let answer = undefined as Answer<Place> | undefined;
    yield {
      promise: async () => {
        answer = await this.#wait(signal);
      },
      // Only this thread could release a lease, so blocking it would never end.
      block() {},
    };
    if (answer && 'slot' in answer) return answer.slot;
    if (answer) throw answer.thrown;
    throw new BatchlinError(
      'ERR_RING_FULL',
      `Expected out to be a ring with a free slot, but all ${this.#size} are in use, and a Sync ` +
        'call cannot wait. Call release() on a lease first.',
    );
  }

  giveBack(slot: Slot<Place>): void {
    const [first] = this.#waiters;
    if (this.#disposed) slot.free();
    else if (first) first.wake({ slot });
    else this.#free.push(slot);
  }

  dispose(): void {
    this.#disposed = true;
    for (const slot of this.#free.splice(0)) slot.free();
    for (const waiter of this.#waiters) waiter.wake({ thrown: disposedError() });
  }

  #wait(signal: Signal | undefined): Promise<Answer<Place>> {
    return new Promise((resolve) => {
      const stopListening = signal && onAbort(signal, () => waiter.wake({ thrown: signal.reason }));
      const waiter: Waiter<Place> = {
        wake: (answer) => {
          this.#waiters.delete(waiter);
          stopListening?.();
          resolve(answer);
        },
      };
      this.#waiters.add(waiter);
    });
  }
}
