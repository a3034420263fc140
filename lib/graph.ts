// Work that was recorded once, and can be run again without being checked, planned or submitted.
import { inspect } from 'node:util';
import type { Device } from './device.js';
import { BatchlinError } from './errors.js';
import { refuseInCapture, runCapture, type Capture } from './runtime/capture.js';
import type { Queue } from './runtime/queue.js';
import { runScope, type Scope } from './runtime/scope.js';
import type { Storage } from './runtime/storage.js';
import { switches } from './switches.js';

interface Recorded {
  readonly queue: Queue;
  readonly handle: number;
}

function free({ queue, handle }: Recorded): void {
  queue.post((native, reported) => native.releaseGraph(reported, handle));
}

const dropped = new FinalizationRegistry(free);

/** Comes from device.capture. */
export class Graph<Outputs = unknown> {
  readonly device: Device;
  /** What the captured function returned. Each replay overwrites the tensors in it. */
  readonly outputs: Outputs;
  /** The outputs that the captured function made. */
  readonly #owned: Scope = new Set();
  readonly #storages = new Set<Storage>();
  #recorded: Recorded | undefined;
  #wait: Promise<void> | undefined;

  /** @internal */
  constructor(device: Device, fn: () => Outputs) {
    refuseInCapture('capture()', 'captures cannot be nested');
    const { queue } = device;
    const asOne = switches().graphs;
    const capture: Capture = { queue, storages: this.#storages, refusals: [] };
    this.device = device;
    queue.flush();
    this.#recorded = { queue, handle: queue.native.beginGraph() };
    try {
      this.outputs = runCapture(capture, () => runScope(fn, this.#owned));
    } catch (error) {
      queue.native.endGraph(false);
      this.dispose();
      throw error;
    }
    queue.native.endGraph(asOne);
    dropped.register(this, this.#recorded, this);
  }

  get disposed(): boolean {
    return this.#recorded === undefined;
  }

  /** Queues the recorded work, and resolves when it has run. Its errors stay with its results. */
  replay(): Promise<void> {
    refuseInCapture('replay()', 'graphs cannot be nested');
    if (!this.#recorded) return refuseDisposed('the graph', 'it was disposed');
    for (const storage of this.#storages) {
      if (storage.revoked) return refuseDisposed("the graph's tensors", 'a lease was released');
    }
    const { queue, handle } = this.#recorded;
    queue.post((native, reported) => native.replayGraph(reported, handle));
    // The wait is queued once the caller's synchronous code has ended. So replays in a row share
    // it and keep the device busy, and device.time() does not count it.
    return (this.#wait ??= Promise.resolve().then(() => {
      this.#wait = undefined;
      return this.device.synchronize();
    }));
  }

  /** Disposes the outputs, and lets go of the inputs once queued replays are done. Safe to repeat. */
  dispose(): void {
    if (!this.#recorded) return;
    dropped.unregister(this);
    free(this.#recorded);
    this.#recorded = undefined;
    for (const tensor of this.#owned) tensor.dispose();
    for (const storage of this.#storages) storage.release();
    this.#storages.clear();
  }

  [Symbol.dispose](): void {
    this.dispose();
  }

  /** @internal */
  [inspect.custom](): string {
    return `Graph(${this.disposed ? 'disposed' : `on ${this.device.id}`})`;
  }
}

function refuseDisposed(name: string, why: string): Promise<never> {
  return Promise.reject(
    new BatchlinError('ERR_DISPOSED', `Expected ${name} to be live, but ${why}.`),
  );
}
