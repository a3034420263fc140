// The shapes at which each route of a device is tested, found by asking its planner.
//
// A title reads "float32, route panel, small 17 × 17", so that -t can pick a type, route or class.
import { it } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { planSpectral, type Planner, type Sizes } from '../../lib/plan/spectra.js';
import { SPECTRAL_CPU_ROUTES } from '../../lib/plan/spectra-types.js';
import type { DeviceFacts } from '../../lib/plan/types.js';
import { switches } from '../../lib/switches.js';
import { type DeviceId, deviceIds, floatTypes, isTested } from '../support/devices.js';
import { FAMILIES, type Family } from '../support/general-families.js';
import type { FloatType } from '../support/oracle.js';

export type Sides = readonly [m: number, n: number];

export interface Case {
  title: string;
  route: string;
  dtype: FloatType;
  m: number;
  n: number;
  /** One for each member of the batch. */
  families: readonly Family[];
  shape: number[];
}

const FACTS = new Map<DeviceId, DeviceFacts>();
for (const id of deviceIds.filter(isTested)) FACTS.set(id, (await openDevice(id)).facts);

/** Up to this side, both neighbours of each change of route are tested. */
const SEARCHED = 400;
/** The operations that judging one case may take. Large ones get only some of the families. */
const MOST_WORK = 3e6;
/** Against the n operations for each element, what making and copying it costs. */
const ELEMENT_COST = 20;

function classOf(m: number, n: number): string {
  const side = Math.max(Math.min(m, n), Math.sqrt(m * n) / 2);
  return side <= 8 ? 'tiny' : side <= 40 ? 'small' : side <= 140 ? 'medium' : 'large';
}

/** `turn` moves the few through all the families. */
function familiesFor(m: number, n: number, turn: number): readonly Family[] {
  const count = Math.max(Math.floor(MOST_WORK / (m * n * (Math.min(m, n) + ELEMENT_COST))), 3);
  if (count >= FAMILIES.length) return FAMILIES;
  return Array.from({ length: count }, (_, at) => FAMILIES[(3 * turn + 4 * at) % FAMILIES.length]);
}

/**
 * Each of `shapes` on every route that takes it. Each of `aspects` makes shapes from one side, and
 * adds those at which the device's own choice changes or a route's range ends.
 */
export function casesOf<Problem extends Sizes>(
  id: DeviceId,
  planner: Planner<Problem>,
  rest: Omit<Problem, keyof Sizes> & { k?: number },
  shapes: readonly Sides[],
  aspects: readonly ((side: number) => Sides)[] = [],
): Case[] {
  const facts = FACTS.get(id);
  const routes = id === 'cpu' ? SPECTRAL_CPU_ROUTES : planner.gpuRoutes;
  if (!facts) return [];
  const routeOf = ([m, n]: Sides, dtype: FloatType, route?: string): string | undefined => {
    const batch = familiesFor(m, n, 0).length;
    const problem = { ...rest, batch, matrices: batch, m, n, dtype, route } as unknown as Problem;
    try {
      return planSpectral(planner, problem, facts, switches()).route;
    } catch (error) {
      if ((error as { code?: string }).code !== 'ERR_OPTION') throw error;
      return undefined;
    }
  };

  const cases = new Map<string, Case>();
  const add = ([m, n]: Sides, dtype: FloatType, route: string | undefined): void => {
    if (route === undefined) return;
    const title = `${dtype}, route ${route}, ${classOf(m, n)} ${m} × ${n}`;
    const families = familiesFor(m, n, cases.size);
    cases.set(title, { title, route, dtype, m, n, families, shape: [families.length, m, n] });
  };
  for (const dtype of floatTypes) {
    for (const route of routes) {
      for (const sides of shapes) add(sides, dtype, routeOf(sides, dtype, route));
    }
    for (const aspect of aspects) {
      for (const forced of [undefined, ...routes]) {
        let below = routeOf(aspect(1), dtype, forced);
        for (let side = 2; side <= SEARCHED; side++) {
          const above = routeOf(aspect(side), dtype, forced);
          if (above === below) continue;
          add(aspect(side - 1), dtype, below);
          add(aspect(side), dtype, above);
          below = above;
        }
      }
    }
  }
  return [...cases.values()];
}

export const square = (side: number): Sides => [side, side];
export const tall = (side: number): Sides => [2 * side + 1, side];
export const wide = (side: number): Sides => [side, side + (side >> 2) + 1];

/** Runs a test for each case. A suite may not be empty, so an absent device has one that is skipped. */
export function eachCase(cases: readonly Case[], name: string, body: (own: Case) => unknown): void {
  if (cases.length === 0) it.skip(name, () => undefined);
  for (const own of cases) it(`${name}: ${own.title}`, () => body(own));
}
