// Device time. Measurements may nest or overlap, so each is a sum of laps of one native timer.
import type { Queue, Request } from './queue.js';
import type { Steps } from './steps.js';

export type Laps = Request[];

export class Stopwatch {
  readonly #queue: Queue;
  readonly #running = new Set<Laps>();

  constructor(queue: Queue) {
    this.#queue = queue;
  }

  start(laps: Laps): void {
    this.#endLap();
    this.#running.add(laps);
    this.#beginLap();
  }

  /** Does nothing the second time. */
  stop(laps: Laps): void {
    if (!this.#running.has(laps)) return;
    this.#endLap();
    this.#running.delete(laps);
    this.#beginLap();
  }

  *milliseconds(laps: Laps): Steps<number> {
    let total = 0;
    for (const lap of laps) total += yield* lap.value();
    return total;
  }

  #beginLap(): void {
    if (this.#running.size > 0) this.#queue.post((native, reported) => native.startTimer(reported));
  }

  #endLap(): void {
    if (this.#running.size === 0) return;
    const lap = this.#queue.request((native, reported) => native.stopTimer(reported));
    for (const laps of this.#running) laps.push(lap);
  }
}
