// The seeded shapes of the group `methods`.
import { countOf } from '../../test/support/elements.js';
import type { Work } from '../products/group.js';
import type { Float } from '../products/inputs.js';
import { BYTES, drawer, type Drawing, type Size } from './draw.js';

const BINARY = ['add', 'sub', 'mul', 'div', 'maximum', 'where'] as const;
const UNARY = ['exp', 'log', 'sin'] as const;
const REDUCTIONS = ['sum', 'max', 'argmax', 'logSumExp'] as const;

interface Shaped<Op> {
  op: Op;
  dtype: Float;
  shape: number[];
}

export interface Mapping extends Shaped<(typeof BINARY)[number] | (typeof UNARY)[number]> {
  /** The second operand's shape, or the number that it is. For `where` it is the mask. */
  other?: number[] | number;
}

export interface Reduction extends Shaped<(typeof REDUCTIONS)[number]> {
  axis: number;
}

export interface Distances extends Shaped<'squaredDistances'> {
  /** The second operand's shape. If absent, the first is taken twice. */
  other?: number[];
}

export type Method = Mapping | Reduction | Distances | Shaped<'transpose'> | Shaped<'randn'>;

type Proposal = (size: Size, dtype: Float) => Method;

const MOST_SIDE = 2 ** 21;

/** Its length shares no factor with those of the lists that it is dealt over. */
const TYPES = [
  'float32',
  'float64',
  'float32',
  'float64',
  'float16',
  'float32',
  'float64',
] as const;

function sides(size: Size, rank: number): number[] {
  return Array.from({ length: rank }, () => size(2, MOST_SIDE));
}

/** A row, a column, a number, a middle axis and the same shape. */
const BROADCASTS: [rank: number, other: (shape: number[]) => number[] | number][] = [
  [2, ([, n]) => [n]],
  [2, ([m]) => [m, 1]],
  [2, () => 1.5],
  [3, ([batch, , n]) => [batch, 1, n]],
  [2, (shape) => shape],
];

const maps = BINARY.flatMap((op) =>
  BROADCASTS.map(([rank, otherOf]): Proposal => (size, dtype) => {
    const shape = sides(size, rank);
    const other = otherOf(shape);
    // A mask cannot be a number, so it picks whole members instead.
    if (op !== 'where' || typeof other !== 'number') return { op, dtype, shape, other };
    const members = size(2, MOST_SIDE);
    return { op, dtype, shape: [members, ...shape], other: [members, 1, 1] };
  }),
);

const functions = [...UNARY, ...UNARY].map((op): Proposal => (size, dtype) => ({
  op,
  dtype,
  shape: sides(size, 2),
}));

const AXES = [
  [2, 0],
  [2, 1],
  [2, 1],
  [3, 0],
  [3, 1],
  [3, 2],
];

const reductions = REDUCTIONS.flatMap((op) =>
  AXES.map(([rank, axis]): Proposal => (size, dtype) => ({
    op,
    dtype,
    shape: sides(size, rank),
    axis,
  })),
);

const transposes = [2, 2, 2, 2, 3, 3, 3, 3].map((rank): Proposal => (size, dtype) => ({
  op: 'transpose',
  dtype,
  shape: sides(size, rank),
}));

const distances = ['self', 'self', 'self', 'two', 'two', 'two', 'two', 'two', 'many', 'many'].map(
  (layout): Proposal =>
    (size, dtype) => {
      const lead = layout === 'many' ? [size(2, 20_000)] : [];
      const d = size(2, 512);
      const points = (): number[] => [...lead, size(32, 2 ** 18), d];
      return {
        op: 'squaredDistances',
        // The peer has no float16 distances.
        dtype: dtype === 'float16' ? 'float32' : dtype,
        shape: points(),
        ...(layout === 'self' ? {} : { other: points() }),
      };
    },
);

const normals = Array<Proposal>(6).fill((size, dtype) => ({
  op: 'randn',
  dtype,
  shape: sides(size, 2),
}));

export function methodWork(one: Method): Work {
  const count = countOf(one.shape);
  const work = (elements: number, operations = count): Work => ({
    bytes: elements * BYTES[one.dtype],
    operations,
  });
  if (one.op === 'randn') return work(count);
  if (one.op === 'transpose') return work(2 * count, 0);
  if ('axis' in one) return work(count + count / one.shape[one.axis]);
  const others = Array.isArray(one.other) ? countOf(one.other) : 0;
  if (one.op !== 'squaredDistances') return work(2 * count + others);
  const [m, d] = (one.other ?? one.shape).slice(-2);
  return work(count + others + (count / d) * m, 2 * count * m);
}

export function drawMethods(drawing: Drawing): Method[] {
  const draw = drawer(drawing, methodWork);
  return [...maps, ...functions, ...reductions, ...transposes, ...distances, ...normals].map(
    (propose, i) => draw((size) => propose(size, TYPES[i % TYPES.length])),
  );
}
