// Runs part of a test under other switches.
import { configure, type Switches } from '../../lib/index.js';

/** Restores the defaults of those switches afterwards. */
export async function under<T>(changes: Partial<Switches>, work: () => T): Promise<Awaited<T>> {
  configure(changes);
  try {
    return await work();
  } finally {
    configure(Object.fromEntries(Object.keys(changes).map((name) => [name, undefined])));
  }
}
