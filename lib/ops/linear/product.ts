// The product with quantised or dense weights: of linear, and as a part of feedForward.
import { edited, planEdits, type Described, type Operand } from '../../call/index.js';
import type { Device } from '../../device.js';
import { DTYPE_CODES, widestType, type Dtype } from '../../dtype.js';
import { invalid } from '../../errors.js';
import type { Source } from '../../host/source.js';
import { checkChoice, type RawOptions } from '../../options.js';
import { isPromoted, LINEAR_ROUTES, planLinear } from '../../plan/linear.js';
import type { LinearPlan, LinearProblem } from '../../plan/linear.js';
import type { QuantizedType } from '../../quantised/formats.js';
import type { Operations, ResidualArguments } from '../../runtime/operations.js';
import { elementsOf, formatShape, requireBroadcast, requireShape } from '../../shape.js';
import type { Shape } from '../../shape.js';
import { switches } from '../../switches.js';
import type { Tensor } from '../../tensor.js';
import { isTensor } from '../../tensor-checks.js';
import type { Factors } from '../matmul/layout.js';
import { ACTIVATIONS, checkActivation, checkDenseProduct } from '../matmul/op.js';
import type { Activation, DenseProduct } from '../matmul/op.js';
import { postMap, spread } from '../strided/launch.js';
import { requireSomeBlocks, weightsArguments } from './weights-packing.js';

/** The types that go with quantised weights. Other host data is converted to the first. */
export const NARROW_TYPES: readonly Dtype[] = ['float32', 'float16'];

/** `a` is x, and `b` the weights. Those of a layer's workspace are only described. */
export type LinearFactors = Factors<Described> & { b: Operand; residual?: Operand };

/** Unlike a planner's, its `m` may be 0. `shape` and `dtype` are the result's. */
export interface QuantisedProduct extends LinearProblem, Described {
  readonly format: QuantizedType;
  readonly factors: LinearFactors;
  readonly activation: Activation;
}

/** The shape of the product of x and the transposed weights. */
export function linearShape(x: Shape, weights: Shape): number[] {
  if (weights.length !== 2) {
    const stack = weights.length === 3 ? ', a stack of experts' : '';
    throw invalid('ERR_SHAPE', 'weights', 'of shape [N, K]', formatShape(weights) + stack);
  }
  const [n, k] = weights;
  if (x.at(-1) === k) return [...x.slice(0, -1), n];
  const expected = `of shape [..., ${k}], for weights of shape ${formatShape(weights)}`;
  throw invalid('ERR_SHAPE', 'x', expected, formatShape(x));
}

export function checkDenseLinear(
  factors: Factors<Described>,
  { route, activation }: RawOptions,
  same = false,
): DenseProduct {
  const product = checkDenseProduct(factors, { route, activation, transposeB: true }, same);
  return { ...product, byRows: product.layout.batchSizes.length === 0 && !product.symmetric };
}

export function optionalType(operand?: Described): [false] | [true, number] {
  return operand ? [true, DTYPE_CODES[operand.dtype]] : [false];
}

function rowsOf({ shape }: Described): number {
  return elementsOf(shape.slice(0, -1));
}

/** Writes out a broadcast over the leading axes. */
function repeatRows(memory: Source | Tensor, shape: number[]): Source | Tensor {
  if (isTensor(memory)) {
    const repeated = memory.device.empty(shape, memory.dtype);
    postMap('copy', [spread(memory, shape.length)], repeated);
    return repeated;
  }
  const axes = memory.shape.slice(0, -1);
  const own = (index: Shape): Shape =>
    index.slice(-axes.length).map((at, axis) => (axes[axis] === 1 ? 0 : at));
  return { ...memory, shape, contiguous: undefined, row: (index) => memory.row(own(index)) };
}

/** A back end takes a residual of one row, or of all those of a result of this shape. */
export function fitResidual(residual: Operand, shape: number[]): void {
  requireBroadcast('residual', residual.shape, shape);
  const m = elementsOf(shape.slice(0, -1));
  residual.shared = rowsOf(residual) === 1 && m > 1;
  if (residual.shared || rowsOf(residual) === m || m === 0) return;
  const full = [...shape.slice(0, -1), ...residual.shape.slice(-1)];
  residual.reshapeBy(full, (memory) => repeatRows(memory, full));
}

export function residualArguments(residual?: Operand): ResidualArguments {
  if (!residual) return [false];
  const oneColumn = (residual.shape.at(-1) ?? 1) === 1;
  return [true, DTYPE_CODES[residual.dtype], residual.shared, oneColumn];
}

/** The activations are of NARROW_TYPES. */
export function checkQuantisedProduct(
  factors: LinearFactors,
  options: RawOptions,
): QuantisedProduct {
  const { a: x, b: weights, gate, residual } = factors;
  const shape = linearShape(x.shape, weights.shape);
  requireSomeBlocks(weights.shape);
  const [n, k] = weights.shape;
  const m = elementsOf(shape) / n;
  if (gate) requireShape('gate', gate.shape, x.shape);
  if (residual) fitResidual(residual, shape);
  return {
    m,
    n,
    k,
    rowBytes: weights.bytes / n,
    resident: weights.resident,
    promote: weights.promote,
    route: checkChoice(options.route, LINEAR_ROUTES, 'route'),
    format: weights.format as QuantizedType,
    shape,
    dtype: widestType([x, gate, residual]),
    factors,
    activation: checkActivation(options),
  };
}

export function planQuantisedProduct(product: QuantisedProduct, { facts }: Device): LinearPlan {
  const problem = product.m > 0 ? product : { ...product, m: 1 };
  return edited(planLinear(problem, facts, switches()), planEdits.linear);
}

/** With `paired`, a second matrix of the same size adds its columns, from a multiple of 16 on. */
export function quantisedArguments(
  product: QuantisedProduct,
  plan: LinearPlan,
  { facts }: Device,
  paired = false,
): Operations['linear'] {
  const { a: x, gate, residual } = product.factors;
  return [
    weightsArguments(product.format, [product.n, product.k], isPromoted(product, facts)),
    product.resident ? 0 : plan.runRows,
    paired,
    product.m,
    DTYPE_CODES[x.dtype],
    optionalType(gate),
    residualArguments(residual),
    DTYPE_CODES[product.dtype],
    ACTIVATIONS.indexOf(product.activation),
    LINEAR_ROUTES.indexOf(plan.route),
    plan.hopper,
    plan.cublasLt,
    plan.cublasLt ? product.m : plan.tokens,
    plan.splits,
  ];
}
