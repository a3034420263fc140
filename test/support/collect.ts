// Runs the garbage collector, for tests of what finalizers do.
import { setTimeout } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc') as () => void;

/** Collects and lets finalizers run, until `done` holds or `rounds` have passed. */
export async function collect(done: () => boolean = () => false, rounds = 4): Promise<void> {
  for (let round = 0; round < rounds && !done(); round++) {
    await setTimeout(5);
    gc();
    await setTimeout(5);
  }
}

export function collectUntil(done: () => boolean): Promise<void> {
  return collect(done, 200);
}
