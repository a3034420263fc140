// Every call is written once, as a generator that yields where it would wait. Two drivers run it:
// one awaits and one blocks.
import { setImmediate } from 'node:timers';
import { throwingRefusal } from './capture.js';

export interface Wait {
  /** Resolves when the wait is over; never rejects. */
  promise(): Promise<void>;
  block(): void;
}

export type Steps<T> = Generator<Wait, T, void>;

/** Lets the event loop turn once, unless the call is synchronous. */
export const PAUSE: Wait = {
  promise: () => new Promise((resolve) => setImmediate(resolve)),
  block() {},
};

/** The steps before the first wait run at once, which keeps queued work in call order. */
export function runAsync<T>(steps: Steps<T>): Promise<T> {
  return throwingRefusal(() => awaitEach(steps));
}

async function awaitEach<T>(steps: Steps<T>): Promise<T> {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    await step.value.promise();
  }
}

export function runSync<T>(steps: Steps<T>): T {
  for (let step = steps.next(); ; step = steps.next()) {
    if (step.done) return step.value;
    step.value.block();
  }
}

/** A function and its Sync twin. */
export function twins<Args extends unknown[], T>(
  body: (...args: Args) => Steps<T>,
): [(...args: Args) => Promise<T>, (...args: Args) => T] {
  return [(...args) => runAsync(body(...args)), (...args) => runSync(body(...args))];
}
