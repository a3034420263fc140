// Runs the native tasks of one call side by side: follows their progress, and stops them together.
import { clearInterval, setInterval } from 'node:timers';
import { BatchlinError } from '../errors.js';
import type { WatchCell } from './addon.js';
import type { Request } from './queue.js';
import { checkSignal, onAbort } from './signal.js';
import type { Steps, Wait } from './steps.js';
import type { Watch } from './watch.js';

/** Queues a task that answers to the cell. The tasks of a call are of about the same size. */
export type Submit = (cell?: WatchCell) => Request;

// The words of a cell and their values: see native/core/watch.h.
const STATE = 0;
const PROGRESS = 1;
const QUEUED = 0;
const ABORTED = 2;
const DONE = 2 ** 30;

const LOOK_MILLISECONDS = 5;

class Part {
  readonly #cell: WatchCell = new Int32Array(2);
  readonly request: Request;
  /** Stopped before it started: it will touch nothing, so nobody need wait for it. */
  withdrawn = false;

  constructor(submit: Submit) {
    this.request = submit(this.#cell);
  }

  get over(): boolean {
    return this.withdrawn || this.request.settled;
  }

  get progress(): number {
    return Atomics.load(this.#cell, PROGRESS) / DONE;
  }

  stop(): void {
    if (Atomics.exchange(this.#cell, STATE, ABORTED) === QUEUED) this.withdrawn = true;
  }
}

/** As a Wait, it is over when a part ends, on an abort, or when progress is due. */
class Flight implements Wait {
  readonly #parts: Part[];
  readonly #watch: Watch | undefined;
  #wake: (() => void) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #turn = 0;
  #thrown: { error: unknown } | undefined;

  constructor(submits: readonly Submit[], watch: Watch | undefined) {
    this.#parts = submits.map((submit) => new Part(submit));
    this.#watch = watch;
  }

  promise(): Promise<void> {
    if (!this.#wake) {
      const wake = (): void => this.#wake?.();
      for (const { request } of this.#parts) void request.promise().then(wake);
      if (this.#watch?.wantsProgress) this.#timer = setInterval(wake, LOOK_MILLISECONDS);
    }
    return new Promise((resolve) => (this.#wake = resolve));
  }

  block(): void {
    const running = this.#parts.filter((part) => !part.over);
    running[this.#turn++ % running.length].request.block(LOOK_MILLISECONDS);
  }

  /** Ends only once no task can touch the call's memory. */
  *land(): Steps<void> {
    const signal = this.#watch?.signal;
    const stopListening = signal && onAbort(signal, () => this.#stop());
    try {
      while (this.#goesOn()) yield this;
    } finally {
      stopListening?.();
      clearInterval(this.#timer);
    }
    if (this.#thrown) throw this.#thrown.error;
    signal?.throwIfAborted();
    yield* this.#throwFailure();
  }

  #goesOn(): boolean {
    const parts = this.#parts;
    if (this.#watch?.signal?.aborted || parts.some(({ request }) => request.failed)) this.#stop();
    else if (!this.#thrown) this.#report();
    return !parts.every((part) => part.over);
  }

  #report(): void {
    const fraction = this.#parts.reduce((sum, part) => sum + part.progress, 0) / this.#parts.length;
    try {
      // 1 is for the end of the whole call.
      if (fraction < 1) this.#watch?.report(fraction);
    } catch (error) {
      this.#thrown = { error };
      this.#stop();
    }
  }

  #stop(): void {
    for (const part of this.#parts) part.stop();
    this.#wake?.();
  }

  /** The failure that stopped the other parts comes before their aborts. */
  *#throwFailure(): Steps<void> {
    let abort: BatchlinError | undefined;
    for (const { request } of this.#parts) {
      try {
        if (request.failed) yield* request.value();
      } catch (error) {
        if (!(error instanceof BatchlinError) || error.code !== 'ERR_ABORTED') throw error;
        abort = error;
      }
    }
    if (abort) throw abort;
  }
}

/** Queues the tasks before its first wait. One that fails stops the others. */
export function runTasks(submits: readonly Submit[], watch: Watch | undefined): Steps<unknown> {
  if (!watch && submits.length === 1) return submits[0]().value();
  watch?.signal?.throwIfAborted();
  return new Flight(submits, watch).land();
}

/** The outcome of a request that touches none of the caller's memory, and so can be left behind. */
export function* withinTimeout(request: Request): Steps<number> {
  const signal = checkSignal();
  while (signal && !request.settled) {
    signal.throwIfAborted();
    let stopListening: (() => void) | undefined;
    yield {
      promise: () =>
        new Promise((resolve) => {
          stopListening = onAbort(signal, resolve);
          void request.promise().then(resolve);
        }),
      block: () => request.block(LOOK_MILLISECONDS),
    };
    stopListening?.();
  }
  return yield* request.value();
}
