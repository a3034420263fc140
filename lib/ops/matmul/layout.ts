// From the shapes of a product's operands to the sizes and strides that a back end takes.
import { invalid } from '../../errors.js';
import { batchAxesOf, broadcastShapes, broadcastStrides, checkShape } from '../../shape.js';
import { coalesce, elementsOf, formatShape, requireBroadcast } from '../../shape.js';
import { requireShape, type Shape } from '../../shape.js';

/** kMostBatchAxes of native/core/product.h. */
export const MOST_BATCH_AXES = 8;
/** Members with fewer rows than a tile are stacked where they share b, unless b is tiny too. */
const STACK_ROWS_BELOW = 128;
const STACK_SIDE_ABOVE = 16;
/** A stack of this height fills its tiles, and leaves a batch to stream and to shard. */
const STACK_ROWS = 4096;

/** In elements; 0 along a broadcast axis. */
export interface Strides {
  row: number;
  column: number;
  batch: number[];
}

export interface Layout {
  /** The result's. */
  readonly shape: Shape;
  /** Coalesced, with no axis of size 1. */
  readonly batchSizes: number[];
  m: number;
  readonly n: number;
  readonly k: number;
  /** [m][k]; also the gate's. */
  readonly a: Strides;
  /** [n][k] */
  readonly b: Strides;
  /** [m][n] */
  readonly residual: Strides;
}

/** Something for each operand that a product reads. */
export interface Factors<T> {
  readonly a: T;
  readonly b: T;
  readonly gate?: T;
  readonly residual?: T;
}

/** An operand seen as [outer][depth], with the strides of those two axes. */
interface Matrices {
  readonly outer: number;
  readonly depth: number;
  readonly row: number;
  readonly column: number;
}

function matricesOf(shape: Shape, name: string, depthFirst: boolean): Matrices {
  if (shape.length === 0) throw invalid('ERR_SHAPE', name, 'of rank 1 or more', '[]');
  const last = shape[shape.length - 1];
  if (shape.length === 1) return { outer: 1, depth: last, row: last, column: 1 };
  const first = shape[shape.length - 2];
  if (depthFirst) return { outer: last, depth: first, row: 1, column: last };
  return { outer: first, depth: last, row: last, column: 1 };
}

function residualStrides({ a, b, residual = [] }: Factors<Shape>, shape: Shape): Strides {
  requireBroadcast('residual', residual, shape);
  const batch = broadcastStrides(residual, shape.length);
  const column = b.length > 1 ? (batch.pop() as number) : 0;
  const row = a.length > 1 ? (batch.pop() as number) : 0;
  return { row, column, batch };
}

/** Makes short members that share b into taller ones, so that b is read once for many of them. */
function stackRows(layout: Layout): void {
  const { batchSizes, m, n, k, a, b, residual } = layout;
  const axis = batchSizes.length - 1;
  if (axis < 0 || b.batch[axis] !== 0) return;
  if (m >= STACK_ROWS_BELOW || Math.max(n, k) <= STACK_SIDE_ABOVE) return;
  if (m > 1 && [a, residual].some(({ row, batch }) => batch[axis] !== m * row)) return;

  const members = batchSizes[axis];
  let stacks = Math.max(Math.floor((members * m) / STACK_ROWS), 1);
  while (members % stacks !== 0) stacks--;
  for (const operand of [a, residual]) {
    if (m === 1) operand.row = operand.batch[axis];
    operand.batch[axis] *= members / stacks;
  }
  layout.m *= members / stacks;
  batchSizes[axis] = stacks;
  coalesce(batchSizes, [a.batch, b.batch, residual.batch]);
}

export interface Arrangement {
  readonly transposeA?: boolean;
  readonly transposeB?: boolean;
  /** Stacks no rows, for a route that limits them. */
  readonly keepMembers?: boolean;
}

export function layOut(shapes: Factors<Shape>, arrangement: Arrangement = {}): Layout {
  const { transposeA = false, transposeB = false, keepMembers = false } = arrangement;
  const left = matricesOf(shapes.a, 'a', transposeA);
  const right = matricesOf(shapes.b, 'b', !transposeB);
  if (shapes.gate) requireShape('gate', shapes.gate, shapes.a);
  const mismatch = (what: string): Error => {
    const expected = `of ${what}, to go with a of shape ${formatShape(shapes.a)}`;
    return invalid('ERR_SHAPE', 'b', expected, formatShape(shapes.b));
  };
  if (left.depth !== right.depth) throw mismatch(`inner size ${left.depth}`);
  const batchSizes = broadcastShapes(batchAxesOf(shapes.a), batchAxesOf(shapes.b));
  if (!batchSizes) throw mismatch('batch axes that broadcast');

  const shape = checkShape(
    batchSizes.concat(
      shapes.a.length > 1 ? left.outer : [],
      shapes.b.length > 1 ? right.outer : [],
    ),
    'the result',
  );
  const batchStrides = (of: Shape): number[] =>
    broadcastStrides(of, batchSizes.length + 2).slice(0, -2);
  const layout: Layout = {
    shape,
    batchSizes,
    m: left.outer,
    n: right.outer,
    k: left.depth,
    a: { row: left.row, column: left.column, batch: batchStrides(shapes.a) },
    b: { row: right.row, column: right.column, batch: batchStrides(shapes.b) },
    residual: residualStrides(shapes, shape),
  };
  if (elementsOf(shape) === 0) return layout;
  coalesce(batchSizes, [layout.a.batch, layout.b.batch, layout.residual.batch]);
  if (!keepMembers) stackRows(layout);
  if (batchSizes.length <= MOST_BATCH_AXES) return layout;
  throw mismatch(`batch axes that broadcast in at most ${MOST_BATCH_AXES} runs`);
}
