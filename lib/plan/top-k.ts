// The route of topK, of which each kind of device has one.
import { checkChoice } from '../options.js';
import type { DeviceFacts } from './types.js';

export type TopKRoute = 'select' | 'merge';

export interface TopKPlan {
  readonly route: TopKRoute;
  readonly reason: string;
}

const PLANS: Readonly<Record<DeviceFacts['kind'], TopKPlan>> = {
  cpu: Object.freeze({ route: 'select', reason: 'one pass over each row keeps its best' }),
  cuda: Object.freeze({ route: 'merge', reason: 'stretches of a row are sorted, then merged' }),
};

export function planTopK(forced: TopKRoute | undefined, { kind, id }: DeviceFacts): TopKPlan {
  const plan = PLANS[kind];
  if (forced !== undefined) checkChoice(forced, [plan.route], `route on ${id}`);
  return plan;
}
