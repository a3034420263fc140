// The seeded shapes of the group `arrays`.
import { countOf } from '../../test/support/elements.js';
import type { Work } from '../products/group.js';
import type { Float } from '../products/inputs.js';
import { BYTES, drawer, type Drawing, type Size } from './draw.js';

interface Shaped<Op> {
  op: Op;
  dtype: Float;
  shape: number[];
}

export interface Take extends Shaped<'take'> {
  /** Of the rows that are taken, at random. */
  count: number;
}

/** `shape` is that of the result. */
export interface Concat extends Shaped<'concat'> {
  axis: number;
  /** Of the pieces, along the axis. */
  lengths: number[];
}

export interface Permute extends Shaped<'permute'> {
  axes: number[];
}

export interface AlongLines extends Shaped<'softmax' | 'cumsum'> {
  axis: number;
}

export type ArrayCase = Take | Concat | Permute | AlongLines;

type Proposal = (size: Size, dtype: Float) => ArrayCase;

const ROW = 64;
const MOST_SIDE = 2 ** 21;
/** The peer has one thread walk a column, which for a longer one takes it seconds. */
const MOST_COLUMN = 2 ** 14;

/** Its length shares no factor with those of the lists that it is dealt over. */
const TYPES = [
  'float32',
  'float64',
  'float32',
  'float16',
  'float32',
  'float64',
  'float32',
] as const;

function sides(size: Size, rank: number): number[] {
  return Array.from({ length: rank }, () => size(2, MOST_SIDE));
}

const take: Proposal = (size, dtype) => ({
  op: 'take',
  dtype,
  shape: [size(2 ** 10, MOST_SIDE), ROW],
  count: size(2, 2 ** 23),
});

function concat(rank: number, axis: number): Proposal {
  return (size, dtype) => {
    const shape = sides(size, rank);
    const lengths = Array.from({ length: size(2, 6) }, () => size(1, shape[axis]));
    shape[axis] = lengths.reduce((a, b) => a + b);
    return { op: 'concat', dtype, shape, axis, lengths };
  };
}

function permute(...axes: number[]): Proposal {
  return (size, dtype) => ({ op: 'permute', dtype, shape: sides(size, axes.length), axes });
}

function along(op: AlongLines['op'], rank: number, axis: number, most: number): Proposal {
  return (size, dtype) => {
    const shape = sides(size, rank).with(axis, size(2, most));
    return { op, dtype, shape, axis };
  };
}

const lines = (['softmax', 'cumsum'] as const).flatMap((op) => [
  ...[2 ** 6, 2 ** 10, 2 ** 13, 2 ** 16, 2 ** 18, MOST_SIDE].map((most) => along(op, 2, 1, most)),
  ...[2 ** 8, MOST_COLUMN].flatMap((most) => [along(op, 2, 0, most), along(op, 3, 1, most)]),
]);

const PROPOSALS: Proposal[] = [
  ...new Array<Proposal>(8).fill(take),
  ...[concat(2, 0), concat(2, 0), concat(2, 1), concat(2, 1), concat(2, 1), concat(2, 1)],
  ...[concat(3, 1), concat(3, 1), concat(3, 2), concat(3, 2)],
  ...[permute(1, 0, 2), permute(1, 0, 2), permute(2, 1, 0), permute(2, 1, 0), permute(2, 0, 1)],
  ...[permute(0, 2, 1, 3), permute(0, 2, 3, 1), permute(3, 1, 0, 2), permute(3, 2, 1, 0)],
  permute(1, 4, 0, 3, 2),
  ...lines,
  ...new Array<Proposal>(2).fill(along('cumsum', 1, 0, 2 ** 28)),
];

/** A row that `take` reads twice may come from the cache, so each counts once. */
export function arrayWork(one: ArrayCase): Work {
  const all = countOf(one.shape);
  if (one.op !== 'take') return { bytes: 2 * all * BYTES[one.dtype], operations: 0 };
  const taken = one.count * ROW;
  return {
    bytes: (taken + Math.min(taken, all)) * BYTES[one.dtype] + 4 * one.count,
    operations: 0,
  };
}

export function drawArrays(drawing: Drawing): ArrayCase[] {
  const draw = drawer(drawing, arrayWork);
  return PROPOSALS.map((propose, at) => draw((size) => propose(size, TYPES[at % TYPES.length])));
}
