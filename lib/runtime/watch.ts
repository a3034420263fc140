// The `signal` and `onProgress` options of one call.
import { checkFunction, type RawOptions } from '../options.js';
import { checkSignal, type Signal } from './signal.js';

export interface WatchOptions {
  /** Stops the call between chunks and panels. It then rejects with `signal.reason`. */
  signal?: AbortSignal;
  /** Receives a rising fraction, and at last 1. If it throws, the call stops and rejects with that. */
  onProgress?: (fraction: number) => void;
}

export const WATCH_NAMES = ['signal', 'onProgress'];

export class Watch {
  readonly signal: Signal | undefined;
  readonly #onProgress: WatchOptions['onProgress'];
  #reported = 0;

  constructor(signal: Signal | undefined, onProgress: WatchOptions['onProgress']) {
    this.signal = signal;
    this.#onProgress = onProgress;
  }

  get wantsProgress(): boolean {
    return this.#onProgress !== undefined;
  }

  /** Passes on a fraction that is higher than the last. Throws what the caller's function throws. */
  report(fraction: number): void {
    if (fraction <= this.#reported) return;
    this.#reported = fraction;
    this.#onProgress?.call(undefined, fraction);
  }
}

/** Undefined if nobody is looking. Throws the signal's reason if it has been aborted already. */
export function watchOf({ signal, onProgress }: RawOptions): Watch | undefined {
  if (onProgress !== undefined) checkFunction(onProgress, 'onProgress');
  const stop = checkSignal(signal);
  if (!stop && onProgress === undefined) return undefined;
  return new Watch(stop, onProgress as WatchOptions['onProgress']);
}
