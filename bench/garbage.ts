// Forces garbage collection, without a flag on node's command line.
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc') as () => void;

/** Finalizers run only once the loop turns, and what they let go takes a second collection. */
export async function collectGarbage(): Promise<void> {
  for (let round = 0; round < 2; round++) {
    gc();
    await sleep(10);
  }
}
