// Keeps the event loop awake for a queue's next outcomes, as waking it takes longer than a small call.
import { availableParallelism } from 'node:os';
import { performance } from 'node:perf_hooks';
import { setImmediate } from 'node:timers';
import type { Connection } from './addon.js';

/** Work on a GPU leaves cores idle, so one of many may watch for a whole short job. */
const POLLING_MILLISECONDS = { usually: 0.2, besideGpu: 10 };
const MANY_CORES = 8;
/**
 * Polling in vain takes a core from the work, which may be waiting for that very core. So each
 * miss in a row doubles the number of waits that go without, up to this.
 */
const MOST_SKIPPED = 64;

export class Poller {
  readonly #native: Connection;
  readonly #collect: () => void;
  readonly #expecting: () => boolean;
  readonly #hasSpareCore: boolean;
  /** Undefined while outcomes are announced instead. */
  #until: number | undefined;
  #penalty = 0;
  #toSkip = 0;
  #closed = false;

  constructor(native: Connection, collect: () => void, expecting: () => boolean, onGpu: boolean) {
    this.#hasSpareCore = onGpu && availableParallelism() >= MANY_CORES;
    this.#native = native;
    this.#collect = collect;
    this.#expecting = expecting;
  }

  /** Looks at each turn of the event loop, so timers and I/O go on as usual. */
  start(sparesCore: boolean): void {
    if (!this.#expecting()) return;
    if (this.#until === undefined) {
      if (this.#toSkip-- > 0) return;
      this.#native.setPolling(true);
      setImmediate(this.#look);
    }
    const spare = sparesCore && this.#hasSpareCore;
    this.#until = performance.now() + POLLING_MILLISECONDS[spare ? 'besideGpu' : 'usually'];
  }

  close(): void {
    this.#closed = true;
  }

  readonly #look = (): void => {
    if (this.#closed) return;
    if (this.#native.hasOutcomes()) this.#collect();
    const missed = this.#expecting();
    if (missed && performance.now() < (this.#until ?? 0)) return void setImmediate(this.#look);

    this.#toSkip = missed ? this.#penalty : 0;
    this.#penalty = missed ? Math.min(2 * this.#penalty || 1, MOST_SKIPPED) : 0;
    this.#until = undefined;
    this.#native.setPolling(false);
    // One that came just now was not announced.
    if (missed && this.#native.hasOutcomes()) this.#collect();
  };
}
