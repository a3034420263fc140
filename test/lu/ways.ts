// Every route of LU, with the orders on both sides of each of its thresholds.
import { withLuPlan } from '../../lib/internal.js';
import type { LuPlan, LuRoute } from '../../lib/plan/lu-types.js';
import type { DeviceId } from '../support/devices.js';
import type { FloatType } from '../support/oracle.js';
import { IN_MEMORY, widths } from './blockings.js';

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
      plain('interleaved', [1, 2, 3, 4, 7, 28, 32]),
      plain('panel', [1, 5, 29, 64, 128, 129, 255, 256, 300]),
    ];
  }
  const blocked = (name: string, orders: number[], change: Partial<LuPlan>): Way => ({
    name: `blocked, ${name}`,
    route: 'blocked',
    orders,
    change,
  });
  return [
    plain('thread', [1, 2, 3, 4, 5, 6, 7, 8, ...(dtype === 'float32' ? [9, 10, 11, 12] : [])]),
    plain('warp', [1, 9, 13, 16, 17, 31, 32]),
    plain('block', [2, 8, 33, 64, 65, 99, ...(dtype === 'float32' ? [128, 129, 150] : [104])]),
    {
      name: 'block, no tensor cores',
      route: 'block',
      orders: [43],
      change: { tensorCores: false },
    },
    blocked('one panel', [3, 32, 65, 130], { ...widths(256), stripThreads: 256 }),
    blocked('panels', [64, 65, 129, 161], { ...widths(64), stripThreads: 32, batch: 4 }),
    blocked('looking ahead', [261], { ...widths(64), stripThreads: 32, looksAhead: true }),
    blocked('tall panels shared', [65, 131], { ...widths(64), stripRows: 64, sharedRows: 64 }),
    blocked('tall panels in memory', [70], { ...widths(32), ...IN_MEMORY }),
    blocked('wide updates', [291], { ...widths(64), outerWidth: 192, stripThreads: 64 }),
    blocked('no tensor cores', [163], { ...widths(128), tensorCores: false }),
  ];
}

/** Runs `work` with the way's changes to every plan. It must force the route itself. */
export function by<T>({ change }: Pick<Way, 'change'>, work: () => T): T {
  return withLuPlan((plan) => ({ ...plan, ...change }), work);
}
