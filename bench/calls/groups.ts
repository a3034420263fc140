// The groups that time whole calls by the clock.
import type { Context } from '../context.js';
import { attempt, failed } from '../failure.js';
import { collectGarbage } from '../garbage.js';
import { host } from './host.js';
import { latency } from './latency.js';
import { placement } from './placement.js';
import { scaling } from './scaling.js';
import { stall } from './stall.js';

const suites = { host, latency, stall, scaling, placement };

type CallGroup = keyof typeof suites;

/** Each group's results under its name. One that fails does not stop the rest. */
export async function runCallGroups(
  groups: CallGroup[],
  context: Context,
): Promise<Partial<Record<CallGroup, object>>> {
  const results: Partial<Record<CallGroup, object>> = {};
  for (const group of groups) {
    await collectGarbage();
    context.print('');
    const result = await attempt<object>(() => suites[group](context));
    if (failed(result)) context.print(`${group} FAILED: ${result.failure}`);
    results[group] = result;
  }
  return results;
}
