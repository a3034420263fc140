// The tensor methods over groups of rows, and their options.
import type { Job, Op, Operand, Operands, Output } from '../../call/index.js';
import { methodsOf, optionNamesOf } from '../../call/method.js';
import type { Tensor } from '../../call/types.js';
import { DTYPE_CODES, widestType, type Dtype } from '../../dtype.js';
import { invalid } from '../../errors.js';
import { checkAmount, checkOptions, type RawOptions } from '../../options.js';
import { ONE_READING } from '../../plan/placement.js';
import { planSegments, SEGMENT_ROUTES, type SegmentPlan } from '../../plan/segments.js';
import { checkShape, elementsOf, formatShape } from '../../shape.js';
import { switches } from '../../switches.js';

export interface SegmentSumOptions<W extends Dtype = Dtype> {
  /** [rows]: a factor for each term. */
  weights?: Tensor<W>;
  /** int32 [rows]: term i takes row `indices[i]` of the tensor, which is never copied out. */
  indices?: Tensor;
  /** Receives the result. It is disjoint from every operand. */
  out?: Tensor;
}

export interface SegmentGramOptions<
  W extends Dtype = Dtype,
  E extends Dtype = Dtype,
> extends SegmentSumOptions<W> {
  /** [rows, e] or [rows]: the right factor of each term, by position. By default it is the left one. */
  other?: Tensor<E>;
}

/** The normal equations of each group, A x = b. */
export interface Equations<Each = Tensor> {
  /** [groups, d, d]: Σ wᵢ xᵢ xᵢᵀ, plus the ridge. */
  a: Each;
  /** [groups, d]: Σ wᵢ xᵢ yᵢ. */
  b: Each;
}

export interface SegmentEquationsOptions<W extends Dtype = Dtype> extends Omit<
  SegmentSumOptions<W>,
  'out'
> {
  /** Added to the diagonal of each `a`. 0 by default. */
  ridge?: number;
  /** Either or both. They are disjoint from each other and from every operand. */
  out?: Partial<Equations>;
}

/** Sums of float16 are float32. */
export type SegmentType<D extends Dtype> = D extends 'float16' ? 'float32' : D;

/** Offsets are int32, and so can reach no further. */
const MOST = 2 ** 31 - 2;

function refuseShape({ name, shape }: Operand, expected: string): never {
  throw invalid('ERR_SHAPE', name, expected, formatShape(shape));
}

function requireRank(operand: Operand | undefined, most: number, expected: string): void {
  if (!operand) return;
  const { shape } = operand;
  if (shape.length < 1 || shape.length > most) refuseShape(operand, expected);
  if (Math.max(shape[0], elementsOf(shape.slice(1))) > MOST) {
    refuseShape(operand, `of at most ${MOST} rows, and as many elements in each`);
  }
}

function check(
  take: Operands,
  args: readonly unknown[],
  options: RawOptions,
  isGram: boolean,
  y?: Operand,
): Job<SegmentPlan> {
  const x = take.input(args[0], 'the tensor');
  const offsets = take.input(args[1], 'offsets').restrictTo(['int32']);
  const other = take.optional(options.other, 'other')?.requireFloats();
  const weights = take.optional(options.weights, 'weights')?.requireFloats();
  const indices = take.optional(options.indices, 'indices')?.restrictTo(['int32']);
  x.requireFloats();
  requireRank(
    x,
    isGram ? 2 : Infinity,
    isGram ? `[rows, d]${y ? '' : ' or [rows]'}` : '[rows, ...]',
  );
  if (y && x.shape.length < 2) refuseShape(x, '[rows, d]');
  requireRank(y, 1, '[rows]');
  requireRank(offsets, 1, '[groups + 1]');
  requireRank(other, 2, '[rows, e] or [rows]');
  requireRank(weights, 1, '[rows]');
  requireRank(indices, 1, '[rows]');
  if (offsets.shape[0] === 0) refuseShape(offsets, '[groups + 1], with at least one element');
  const [groups, rows] = [offsets.shape[0] - 1, (indices ?? x).shape[0]];
  for (const operand of [other, weights, y]) {
    if (!operand || operand.shape[0] === rows) continue;
    refuseShape(
      operand,
      `of ${rows} rows, one for each ${indices ? 'index' : 'row of the tensor'}`,
    );
  }

  const floats = [x, other, weights, y];
  const dtype = widestType(floats) === 'float64' ? 'float64' : 'float32';
  for (const operand of floats) if (operand) operand.dtype = dtype;
  const [left, right] = [x.shape.slice(1), isGram ? (other ?? x).shape.slice(1) : []];
  const shape = checkShape([groups, ...left, ...right], 'the result');
  const [width, otherWidth] = [elementsOf(left), elementsOf(right)];
  const square = isGram && !other;
  const problem = { groups, rows, width, otherWidth, square, dtype } as const;
  const ridge = checkAmount(options.ridge, 'ridge') ?? 0;
  const outputs: Output[] = [{ key: 'a', shape, dtype }];
  if (y) outputs.push({ key: 'b', shape: [groups, width], dtype });
  return {
    inputs: [x, offsets, other, weights, indices, y],
    outputs,
    items: Math.min(elementsOf(shape), 1),
    prefer: () => ONE_READING,
    plan: ({ facts }) => planSegments(problem, facts, switches()),
    launch: ({ route, pieceRows, lanes, tile }) => [
      'segments',
      [
        [groups, rows, width],
        DTYPE_CODES[dtype],
        square,
        other ? [true, otherWidth] : [false],
        weights !== undefined,
        indices ? [true, x.shape[0]] : [false],
        y ? [true, ridge] : [false],
        [SEGMENT_ROUTES.indexOf(route), pieceRows, lanes, tile],
      ],
    ],
  };
}

const SUM: Op<SegmentPlan> = {
  name: 'segmentSum',
  arity: 2,
  operandOptions: ['weights', 'indices'],
  check: (take, args, options) => check(take, args, options, false),
};

const GRAM: Op<SegmentPlan> = {
  name: 'segmentGram',
  arity: 2,
  operandOptions: ['other', 'weights', 'indices'],
  check: (take, args, options) => check(take, args, options, true),
};

const EQUATIONS: Op<SegmentPlan> = {
  name: 'segmentEquations',
  arity: 3,
  settings: ['ridge'],
  operandOptions: ['weights', 'indices'],
  check: (take, args, options) =>
    check(take, args, options, true, take.input(args[2], 'y').requireFloats()),
};

const queue = methodsOf({ SUM, GRAM, EQUATIONS });

export const queueSegmentGram = queue.GRAM;
export const queueSegmentEquations = queue.EQUATIONS;

/** Integers are summed in float64, which is exact up to 2^53, and then saturate as in `sum`. */
export function queueSegmentSum(x: Tensor, offsets: Tensor, options?: SegmentSumOptions): Tensor {
  if (x.dtype !== 'int32' || options?.weights) return queue.SUM(x, offsets, options);
  const { out, ...rest } = checkOptions(options, optionNamesOf(SUM), 'tensor.segmentSum');
  return x.device.scope(() =>
    queue
      .SUM<Tensor>(x.astype('float64'), offsets, rest)
      .astype('int32', { out: out as Tensor<'int32'> | undefined }),
  );
}
