// What a product with quantised weights takes, and the step from its arguments to its plan.
import type { Device } from '../device.js';
import type { Dtype } from '../dtype.js';
import { invalid } from '../errors.js';
import { checkChoice, type RawOptions } from '../options.js';
import {
  LINEAR_ROUTES,
  planLinear,
  type LinearPlan,
  type LinearProblem,
  type LinearRoute,
} from '../plan/linear.js';
import { quantizedBytes, type QuantizedType } from '../quantised/formats.js';
import { elementsOf, formatShape, requireShape, type Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { requireWeightsInBlocks } from './weights-upload.js';

export const ACTIVATIONS = ['silu', 'gelu'] as const;

export interface LinearSettings<Operand> {
  /** Of x's shape. The product is then that of activation(gate) ⊙ x. */
  gate?: Operand;
  /** 'silu' by default; 'gelu' is the tanh form. */
  activation?: 'silu' | 'gelu';
  /** Is added to the product. It broadcasts, and may be `out`. */
  residual?: Operand;
  /** Forces a route; an error if the device lacks it. */
  route?: LinearRoute;
}

export interface LinearMethodOptions extends LinearSettings<Tensor> {
  out?: Tensor;
}

export const LINEAR_SETTING_NAMES = ['gate', 'activation', 'residual', 'route'];

export interface Described {
  readonly shape: Shape;
  readonly dtype: Dtype;
}

export interface LinearOperands<Operand> {
  readonly x: Operand;
  readonly gate?: Operand;
  readonly residual?: Operand;
}

export interface DescribedWeights {
  readonly type: QuantizedType;
  readonly shape: Shape;
  readonly resident: boolean;
  readonly promote: boolean;
}

/** Unlike a planner's, `m` may be 0. `shape` and `dtype` are the result's. */
export interface LinearTask extends LinearProblem, Described {
  readonly type: QuantizedType;
  readonly activation: (typeof ACTIVATIONS)[number];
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

export function checkLinearTask(
  operands: LinearOperands<Described>,
  { type, shape: weightsShape, resident, promote }: DescribedWeights,
  options: RawOptions,
): LinearTask {
  const { x, gate, residual } = operands;
  const route = checkChoice(options.route, LINEAR_ROUTES, 'route');
  const activation = checkChoice(options.activation, ACTIVATIONS, 'activation');
  if (activation && !gate) {
    throw invalid('ERR_OPTION', 'activation', 'given with a gate', `'${activation}' alone`);
  }
  let dtype: Dtype = 'float16';
  for (const name of ['x', 'gate', 'residual'] as const) {
    const given = operands[name]?.dtype ?? 'float16';
    if (given === 'float32') dtype = given;
    else if (given !== 'float16') {
      throw invalid('ERR_DTYPE', name, 'float32 or float16, for quantised weights', given);
    }
  }
  const shape = linearShape(x.shape, weightsShape);
  requireWeightsInBlocks(weightsShape);
  if (gate) requireShape('gate', gate.shape, x.shape);
  const fits = (size: number, axis: number, { length }: Shape): boolean =>
    length <= shape.length && (size === 1 || size === shape.at(axis - length));
  if (residual && !residual.shape.every(fits)) {
    const expected = `of a shape that broadcasts to ${formatShape(shape)}`;
    throw invalid('ERR_SHAPE', 'residual', expected, formatShape(residual.shape));
  }
  const [n, k] = weightsShape;
  return {
    m: elementsOf(shape) / n,
    n,
    k,
    rowBytes: quantizedBytes(type, weightsShape, 'weights') / n,
    resident,
    promote,
    route,
    type,
    shape,
    dtype,
    activation: activation ?? 'silu',
  };
}

export type LinearPlanEdit = (plan: LinearPlan) => LinearPlan;

/** Applied to every plan, in order. Only tests and tuning sweeps add to it. */
export const linearPlanEdits: LinearPlanEdit[] = [];

export function planLinearTask(task: LinearTask, device: Device): LinearPlan {
  let plan = planLinear(task.m > 0 ? task : { ...task, m: 1 }, device.facts);
  for (const edit of linearPlanEdits) plan = edit(plan);
  return plan;
}
