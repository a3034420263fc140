// Every way to run Cholesky: a route, and the changes to its plan that reach each of its kernels.
import type { FloatType } from './oracle.js';

export type Route = 'interleaved' | 'panel' | 'warp' | 'block' | 'mcta' | 'blocked';

export interface Variant {
  name: string;
  /** Left to the planner if absent. */
  route?: Route;
  plan?: {
    precision?: 'full' | 'float16' | 'float8';
    resident?: boolean;
    hopper?: boolean;
    cublasLt?: boolean;
    panelTiles?: number;
    groupSize?: number;
    int8Tiles?: number;
  };
  /** The greatest order that the route takes. */
  largest?: number;
}

export const planned: Variant = { name: 'planned' };

/** Each route as the planner sets it up. */
export const routes: Record<'cpu' | 'cuda', Variant[]> = {
  cpu: [
    { name: 'interleaved', route: 'interleaved', largest: 64 },
    { name: 'panel', route: 'panel' },
  ],
  cuda: [
    { name: 'warp', route: 'warp', largest: 64 },
    { name: 'block', route: 'block' },
    { name: 'mcta', route: 'mcta' },
    { name: 'blocked', route: 'blocked' },
  ],
};

/** Narrow block columns and small groups bring the code for large problems down to small ones. */
export const variants: Record<'cpu' | 'cuda', Variant[]> = {
  cpu: [...routes.cpu, { name: 'panel/narrow', route: 'panel', plan: { panelTiles: 1 } }],
  cuda: [
    ...routes.cuda,
    { name: 'block/tiled', route: 'block', plan: { resident: false } },
    { name: 'block/portable', route: 'block', plan: { resident: false, hopper: false } },
    { name: 'block/groups', route: 'block', plan: { resident: false, groupSize: 5 } },
    { name: 'mcta/portable', route: 'mcta', plan: { hopper: false } },
    { name: 'mcta/groups', route: 'mcta', plan: { groupSize: 2 } },
    { name: 'blocked/own', route: 'blocked', plan: { cublasLt: false, panelTiles: 3 } },
    {
      name: 'blocked/portable',
      route: 'blocked',
      plan: { cublasLt: false, hopper: false, panelTiles: 1, groupSize: 3 },
    },
    { name: 'blocked/cublasLt', route: 'blocked', plan: { cublasLt: true, panelTiles: 1 } },
    { name: 'blocked/chunks', route: 'blocked', plan: { cublasLt: true, panelTiles: 7 } },
  ],
};

/**
 * Float64 has no cuBLASLt, and portable code only where its Hopper code differs, on 'blocked'. In a
 * reduced precision it borrows the kernels of float32, and a few variants reach the way there.
 */
const float64Variants = {
  full: [
    ...'warp block mcta blocked block/groups mcta/groups blocked/own blocked/portable'.split(' '),
    'blocked:int8Tiles=2',
    'blocked/portable:int8Tiles=1',
  ],
  narrowed: ['block', 'mcta/groups', 'blocked'],
};

/** The variants that differ for this type and precision. */
export function variantsFor(setting: {
  id: 'cpu' | 'cuda';
  dtype: FloatType;
  precision: string;
}): Variant[] {
  const { id, dtype, precision } = setting;
  if (id === 'cpu' || dtype === 'float32') return variants[id];
  return float64Variants[precision === 'full' ? 'full' : 'narrowed'].map(parseVariant);
}

export function takes(variant: Variant, n: number): boolean {
  return n <= (variant.largest ?? Infinity);
}

/** Whether a device with these facts can run the variant. */
export function runsOn(variant: Variant, facts: { cublasLt: boolean }): boolean {
  return facts.cublasLt || variant.plan?.cublasLt !== true;
}

/** A variant's name, or a route and changes to its plan: "blocked:panelTiles=8:cublasLt=false". */
export function parseVariant(text: string): Variant {
  const [name, ...changes] = text.split(':');
  const all = [planned, ...variants.cpu, ...variants.cuda];
  const base = all.find((variant) => variant.name === name);
  if (!base) throw new Error(`"${name}" is none of ${all.map((one) => one.name).join(', ')}`);
  if (changes.length === 0) return base;
  const entries = changes.map((change): [string, unknown] => {
    const match =
      /^(resident|hopper|cublasLt)=(true|false)$/.exec(change) ??
      /^(panelTiles|groupSize)=([1-9]\d*)$/.exec(change) ??
      /^(int8Tiles)=(0|[1-9]\d*)$/.exec(change);
    if (!match) throw new Error(`"${change}" is not a change to a plan, such as panelTiles=8`);
    return [match[1], JSON.parse(match[2])];
  });
  return { ...base, name: text, plan: { ...base.plan, ...Object.fromEntries(entries) } };
}
