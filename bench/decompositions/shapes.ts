// The rows of the groups of decompositions: fixed shapes, and others that a seed draws.
import { seededUniform } from '../../test/support/families.js';
import type { Drawing } from '../everyday/draw.js';

export const GENERAL_GROUPS = ['lu', 'qr', 'solve', 'inv'] as const;

export type Group = (typeof GENERAL_GROUPS)[number] | 'eigh' | 'svd' | 'lstsq';

export interface Size {
  /** The rows that are summed up together. */
  set: 'fixed' | 'drawn' | 'tall' | 'many' | 'single' | 'given';
  batch: number;
  m: number;
  n: number;
}

/** Plain data, which time_peer.py is given too. */
export interface Case extends Size {
  op: Group;
  dtype: 'float32' | 'float64';
}

const FIXED: [batch: number, n: number][] = [
  [262_144, 3],
  [65_536, 8],
  [16_384, 16],
  [4096, 32],
  [1024, 64],
  [256, 128],
  [40, 352],
  [640, 512],
  [60, 1024],
  [8, 2048],
  [1, 4096],
];

const TALL_QR: Size = { set: 'tall', batch: 1, m: 4_000_000, n: 64 };
const LEAST_SQUARES: Size[] = [
  { set: 'many', batch: 20_000, m: 300, n: 24 },
  { set: 'tall', batch: 1, m: 2_000_000, n: 100 },
];

interface Sweep {
  count: number;
  largest: number;
  /** The least and the most elements of a batch. */
  elements: [number, number];
}

const GPU_SWEEP: Sweep = { count: 11, largest: 3000, elements: [2 ** 21, 2 ** 25] };

/** Batches of small matrices, and one large one. */
const CPU_ROWS = {
  general: { count: 4, largest: 16, elements: [2 ** 20, 2 ** 22], single: 2048 },
  spectral: { count: 3, largest: 8, elements: [2 ** 18, 2 ** 20], single: 1000 },
} satisfies Record<string, Sweep & { single: number }>;

/** Where an operation takes any matrix, this share of the drawn ones is up to so much taller. */
const TALLER = { share: 1 / 3, most: 4 };

/** One order from each of `count` ranges that are equally wide in logarithms. */
function draw({ count, largest, elements }: Sweep, seed: number, anyHeight: boolean): Size[] {
  const uniform = seededUniform(seed);
  const between = (least: number, most: number, at = uniform()): number =>
    least * (most / least) ** at;
  return Array.from({ length: count }, (_, range) => {
    const n = Math.floor(between(2, largest + 1, (range + uniform()) / count));
    const [taller, by, size] = [
      uniform() < TALLER.share,
      between(1, TALLER.most),
      between(...elements),
    ];
    const m = anyHeight && taller ? Math.ceil(n * by) : n;
    return { set: 'drawn', batch: Math.ceil(size / (m * n)), m, n };
  });
}

function sizesOf(op: Group, { seed, kind }: Drawing): Size[] {
  if (op === 'lstsq') return kind === 'cuda' ? LEAST_SQUARES : [];
  const fixed = FIXED.map(([batch, n]): Size => ({ set: 'fixed', batch, m: n, n }));
  if (kind === 'cuda') {
    const drawn = draw(GPU_SWEEP, seed, op === 'qr' || op === 'svd');
    return [...fixed, ...drawn, ...(op === 'qr' ? [TALL_QR] : [])];
  }
  const rows = CPU_ROWS[op === 'eigh' || op === 'svd' ? 'spectral' : 'general'];
  const { largest, elements, single } = rows;
  const small = fixed
    .filter(({ n }) => n <= largest)
    .map((size) => ({
      ...size,
      batch: Math.min(size.batch, Math.ceil(elements[1] / size.n ** 2)),
    }));
  return [...small, ...draw(rows, seed, false), { set: 'single', batch: 1, m: single, n: single }];
}

/** It changes the batch; and where that would be less than one matrix, the sides. */
function scaled(size: Size, scale: number): Size {
  const { batch, m, n } = size;
  if (batch * scale >= 1) return { ...size, batch: Math.round(batch * scale) };
  if (size.set === 'tall') return { ...size, m: Math.max(Math.ceil(m * scale), n) };
  const side = Math.sqrt(batch * scale);
  return { ...size, batch: 1, m: Math.ceil(m * side), n: Math.ceil(n * side) };
}

/** `given` takes the place of the group's own sizes. */
export function casesOf(op: Group, drawing: Drawing, given?: Size[]): Case[] {
  const sizes = given ?? sizesOf(op, drawing);
  return (['float32', 'float64'] as const).flatMap((dtype) =>
    sizes.map((size) => ({ op, dtype, ...scaled(size, drawing.scale) })),
  );
}

/** Takes 64x300 for 64 matrices of order 300, and 64x900x300 for ones with 900 rows. */
export function parseSize(text: string): Size {
  if (!/^[1-9]\d*(x[1-9]\d*){1,2}$/.test(text)) {
    throw new Error(`--shapes takes a list such as 64x300,8x900x300, not "${text}"`);
  }
  const [batch, m, n = m] = text.split('x').map(Number);
  return { set: 'given', batch, m, n };
}

export function labelOf({ set, batch, m, n }: Size): string {
  return `${set} ${batch}x${m === n ? n : `${m}x${n}`}`;
}
