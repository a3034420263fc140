// Every route of LU, with the orders on both sides of each of its thresholds.
import { withLuPlan } from '../../lib/internal.js';
import type { LuPlan, LuRoute } from '../../lib/plan/lu-types.js';
import type { DeviceId } from '../support/devices.js';
import type { FloatType } from '../support/oracle.js';

export interface Way {
  name: string;
  route: LuRoute;
  orders: number[];
  /** Brings to small matrices what only large ones, or other cards, would meet. */
  change?: Partial<LuPlan>;
}

export function waysOf(id: DeviceId, dtype: FloatType): Way[] {
  const plain = (route: LuRoute, orders: number[]): Way => ({ name: route, route, orders });
  if (id === 'cpu') {
    return [
      plain('interleaved', [1, 2, 3, 4, 7, 24, 32]),
      plain('panel', [1, 5, 25, 64, 128, 129]),
    ];
  }
  const blocked = (name: string, orders: number[], change: Partial<LuPlan>): Way => ({
    name: `blocked, ${name}`,
    route: 'blocked',
    orders,
    change,
  });
  return [
    plain('thread', [1, 2, 3, 4]),
    plain('warp', [1, 5, 8, 9, 16, 17, 31, 32]),
    plain('block', dtype === 'float32' ? [2, 33, 64, 65, 99, 128] : [2, 33, 50, 64]),
    plain('blocked', [3, 32, 65, 129, 161]),
    blocked('panels shared', [33, 131], { panelRows: 32, sharedRows: 64, mostBlocks: 4 }),
    blocked('panels in memory', [70], { panelRows: 32, sharedRows: 32, mostBlocks: 1 }),
    blocked('three widths', [291], { outerWidth: 256 }),
    blocked('no tensor cores', [163], { tensorCores: false }),
  ];
}

/** Runs `work` with the way's changes to every plan. It must force the route itself. */
export function by<T>({ change }: Pick<Way, 'change'>, work: () => T): T {
  return withLuPlan((plan) => ({ ...plan, ...change }), work);
}
