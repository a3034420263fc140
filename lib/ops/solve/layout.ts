// From the shapes of a solve's operands to the sizes that a back end takes.
import { describedOther, type Operand, type Operands } from '../../call/index.js';
import { widestType, type MatrixType } from '../../dtype.js';
import { invalid } from '../../errors.js';
import type { RawOptions } from '../../options.js';
import { broadcastShapes, broadcastStrides, checkShape, checkSquare } from '../../shape.js';
import { batchAxesOf, coalesce, elementsOf, formatShape, type Shape } from '../../shape.js';
import { MOST_BATCH_AXES } from '../matmul/layout.js';

export interface SolveLayout {
  /** The result's. */
  readonly shape: Shape;
  /** The matrix operand's batch axes. */
  readonly batchShape: Shape;
  readonly n: number;
  /** 0 for any empty result, whose batch is then that of the matrices. */
  readonly k: number;
  /** Coalesced. */
  readonly batchSizes: readonly number[];
  /** Whether the matrices, and then the right-hand sides if there are any, vary along each axis. */
  readonly varies: readonly (readonly boolean[])[];
}

/** What goes with `matrices`. A bare typed array is one vector, or with `vector` all that it holds. */
export function takeSides(
  take: Operands,
  value: unknown,
  name: string,
  matrices: Operand,
  { vector }: RawOptions,
): Operand {
  const n = matrices.shape.at(-2);
  const shape = (length: number): Shape =>
    vector && n && length !== n && length % n === 0 ? [length / n, n] : [length];
  return take.input(value, name, { shape }).requireFloats();
}

/** For `explain`: by default, one vector for each matrix. */
export function describedSides(matrices: Operand, options: RawOptions): Operand {
  const vectors: Shape = matrices.shape.slice(0, -1);
  return describedOther(matrices, options, options.vector ? vectors : [...vectors, 1]);
}

/** The systems, and the distinct matrices and right-hand sides among them. */
export function countsOf({ batchSizes, varies }: SolveLayout): {
  batch: number;
  matrices: number;
  sides: number;
} {
  const [matrices, sides = matrices] = varies.map((along) =>
    elementsOf(batchSizes.filter((_, axis) => along[axis])),
  );
  return { batch: elementsOf(batchSizes), matrices, sides };
}

/** Gives the operands one type, and marks those that all steps of the first batch axis share. */
export function unify(operands: readonly Operand[], { varies }: SolveLayout): MatrixType {
  const dtype = widestType(operands) === 'float64' ? 'float64' : 'float32';
  operands.forEach((operand, at) => {
    operand.dtype = dtype;
    operand.shared = varies[at][0] === false;
  });
  return dtype;
}

/** `name` is that of the matrices. Without `b`, the layout is their inverse's. */
export function layOutSolve(
  name: string,
  t: Shape,
  b: Shape | undefined,
  vector: boolean,
  sideName = 'b',
): SolveLayout {
  checkSquare(t, name);
  return layOutSides(name, t, b, vector, sideName);
}

/** The same for matrices of any m × n. */
export function layOutSides(
  name: string,
  t: Shape,
  b: Shape | undefined,
  vector: boolean,
  sideName = 'b',
): SolveLayout {
  const [m, n] = [t[t.length - 2], t[t.length - 1]];
  const side = b ?? t;
  const mismatch = (what: string): Error => {
    const expected = `of ${what}, to go with ${name} of shape ${formatShape(t)}`;
    return invalid('ERR_SHAPE', sideName, expected, formatShape(side));
  };
  const axes = vector || side.length === 1 ? 1 : 2;
  if (side.at(-axes) !== m) {
    const matrices = `[..., ${m}, k] or [${m}] (or with vector: true, [..., ${m}])`;
    throw mismatch(`shape ${vector ? `[..., ${m}]` : matrices}`);
  }
  const batchShape = batchAxesOf(t);
  const batches = b ? [batchShape, b.slice(0, -axes)] : [batchShape];
  const batchSizes = broadcastShapes(batchShape, side.slice(0, -axes));
  if (!batchSizes) throw mismatch('batch axes that broadcast');
  const shape = checkShape([...batchSizes, n, ...side.slice(-axes).slice(1)], 'the result');
  if (elementsOf(shape) === 0) {
    const varies = batches.map(() => [true]);
    return { shape, batchShape, n, k: 0, batchSizes: [elementsOf(batchShape)], varies };
  }

  const operands = batches.map((of) => broadcastStrides(of, batchSizes.length));
  coalesce(batchSizes, operands);
  if (batchSizes.length > MOST_BATCH_AXES) {
    throw mismatch(`batch axes that broadcast in at most ${MOST_BATCH_AXES} runs`);
  }
  const varies = operands.map((strides) => strides.map((stride) => stride !== 0));
  return { shape, batchShape, n, k: axes === 1 ? 1 : side[side.length - 1], batchSizes, varies };
}
