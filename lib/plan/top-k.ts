// The route of topK, of which each kind of device has one, and its placement.
import type { Preference } from './placement.js';
import type { DeviceFacts } from './types.js';

export type TopKRoute = 'select' | 'merge';

export interface TopKPlan {
  readonly route: TopKRoute;
  readonly reason: string;
}

export const TOP_K_PLANS: Readonly<Record<DeviceFacts['kind'], TopKPlan>> = {
  cpu: Object.freeze({ route: 'select', reason: 'one pass over each row keeps its best' }),
  cuda: Object.freeze({ route: 'merge', reason: 'stretches of a row are sorted, then merged' }),
};

export function preferForTopK(route: unknown): Preference {
  const forced = route === TOP_K_PLANS.cuda.route;
  const why = forced
    ? "Only a GPU has the route 'merge'."
    : 'Reading the data once is most of the work, and falls to the CPU in any case.';
  return { kind: forced ? 'cuda' : 'cpu', forced, why, deviceBytes: 0 };
}
