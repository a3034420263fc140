// The `signal` option: checking it, and hearing of an abort.
import { describe, invalid } from '../errors.js';
import type { Steps } from './steps.js';

/** Throws the signal's reason if it has been aborted already. */
export function checkSignal(value: unknown): AbortSignal | undefined {
  if (value === undefined) return undefined;
  if (!(value instanceof AbortSignal)) {
    throw invalid('ERR_OPTION', 'signal', 'an AbortSignal', describe(value));
  }
  value.throwIfAborted();
  return value;
}

/** Calls that share a signal share one listener, as Node warns of more than ten. */
const audiences = new WeakMap<AbortSignal, { members: Set<() => void>; tell: () => void }>();

/** Calls `listener` on an abort, until the function that it returns is called. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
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
export function* abortable<T>(steps: Steps<T>, signal: AbortSignal | undefined): Steps<T> {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    yield step.value;
    signal?.throwIfAborted();
  }
}
