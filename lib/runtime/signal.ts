// What stops a call: the `signal` option and the timeoutMs switch.
import { clearTimeout, setTimeout } from 'node:timers';
import { BatchlinError, describe, invalid } from '../errors.js';
import { switches } from '../switches.js';
import type { Steps } from './steps.js';

/**
 * The caller's signal, if any, which also aborts after a time. It reads the clock, so it stops a
 * Sync call too, and has a timer only while somebody listens.
 */
class Deadline {
  readonly #signal: AbortSignal | undefined;
  readonly #milliseconds: number;
  #end: number;

  constructor(milliseconds: number, signal: AbortSignal | undefined) {
    this.#signal = signal;
    this.#milliseconds = milliseconds;
    this.#end = performance.now() + milliseconds;
  }

  get aborted(): boolean {
    return this.#signal?.aborted === true || performance.now() >= this.#end;
  }

  get reason(): unknown {
    if (this.#signal?.aborted) return this.#signal.reason as unknown;
    const message = `The call did not end within ${this.#milliseconds} ms, the timeoutMs switch.`;
    return new BatchlinError('ERR_TIMEOUT', message);
  }

  throwIfAborted(): void {
    if (this.aborted) throw this.reason;
  }

  listen(listener: () => void): () => void {
    const stopListening = this.#signal && onAbort(this.#signal, listener);
    const expire = (): void => {
      // A timer can be a little ahead of the clock.
      this.#end = 0;
      listener();
    };
    const timer = setTimeout(expire, Math.max(this.#end - performance.now(), 0));
    return () => {
      stopListening?.();
      clearTimeout(timer);
    };
  }
}

export type Signal = AbortSignal | Deadline;

/**
 * What stops a call that starts now with this `signal` option. Throws the reason if it has been
 * aborted already.
 */
export function checkSignal(value?: unknown): Signal | undefined {
  if (value !== undefined && !(value instanceof AbortSignal)) {
    throw invalid('ERR_OPTION', 'signal', 'an AbortSignal', describe(value));
  }
  value?.throwIfAborted();
  const { timeoutMs } = switches();
  return timeoutMs > 0 ? new Deadline(timeoutMs, value) : value;
}

/** Calls that share a signal share one listener, as Node warns of more than ten. */
const audiences = new WeakMap<AbortSignal, { members: Set<() => void>; tell: () => void }>();

/** Calls `listener` on an abort, until the function that it returns is called. */
export function onAbort(signal: Signal, listener: () => void): () => void {
  if (signal instanceof Deadline) return signal.listen(listener);
  let audience = audiences.get(signal);
  if (!audience) {
    const members = new Set<() => void>();
    audience = { members, tell: () => members.forEach((member) => member()) };
    audiences.set(signal, audience);
  }
  const { members, tell } = audience;
  if (members.size === 0) signal.addEventListener('abort', tell);
  members.add(listener);
  return () => {
    members.delete(listener);
    if (members.size === 0) signal.removeEventListener('abort', tell);
  };
}

/** `steps`, given up at its next wait after an abort. It must have nothing to clean up. */
export function* abortable<T>(steps: Steps<T>, signal: Signal | undefined): Steps<T> {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    yield step.value;
    signal?.throwIfAborted();
  }
}
