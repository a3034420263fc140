// Bounds the host memory that a device's un-awaited calls hold, by letting them start in turn.
import { onAbort, type Signal } from './signal.js';
import type { Steps, Wait } from './steps.js';

const BUDGET_BYTES = 256 * 2 ** 20;
/** What a small call is charged, which keeps the calls in flight to 64. */
const LEAST_BYTES = BUDGET_BYTES / 64;
/**
 * All the calls in flight may end in one turn of the event loop, and start as many from the line.
 * This many keep a device busy, and that turn short.
 */
const MOST_BESIDE_A_LINE = 16;

interface Applicant {
  readonly bytes: number;
  admitted: boolean;
  wake?: () => void;
}

export class Admission {
  #inFlight = 0;
  #calls = 0;
  /** In call order. */
  readonly #line = new Set<Applicant>();

  /** Waits until the call may allocate `wanted` bytes. Gives the function that ends its turn. */
  *enter(wanted: number, signal?: Signal): Steps<() => void> {
    signal?.throwIfAborted();
    const applicant: Applicant = { bytes: Math.max(wanted, LEAST_BYTES), admitted: false };
    if (this.#line.size === 0 && this.#hasRoom(applicant)) this.#admit(applicant);
    else yield* this.#wait(applicant, signal);
    return () => this.#leave(applicant);
  }

  *#wait(applicant: Applicant, signal: Signal | undefined): Steps<void> {
    const turn: Wait = {
      promise: () => new Promise((resolve) => (applicant.wake = resolve)),
      // The calls ahead cannot end while this thread is blocked, so a Sync call passes them.
      block: () => this.#admit(applicant),
    };
    this.#line.add(applicant);
    const stopListening = signal && onAbort(signal, () => applicant.wake?.());
    yield turn;
    stopListening?.();
    if (!signal?.aborted) return;
    this.#leave(applicant);
    signal.throwIfAborted();
  }

  #hasRoom({ bytes }: Applicant): boolean {
    return this.#inFlight === 0 || this.#inFlight + bytes <= BUDGET_BYTES;
  }

  #admit(applicant: Applicant): void {
    this.#line.delete(applicant);
    this.#inFlight += applicant.bytes;
    this.#calls++;
    applicant.admitted = true;
    applicant.wake?.();
  }

  #leave(applicant: Applicant): void {
    if (applicant.admitted) {
      this.#inFlight -= applicant.bytes;
      this.#calls--;
    } else {
      this.#line.delete(applicant);
    }
    for (const next of this.#line) {
      if (this.#calls >= MOST_BESIDE_A_LINE || !this.#hasRoom(next)) break;
      this.#admit(next);
    }
  }
}
