// What `linear` takes, and for quantised weights the step from its arguments to its plan.
import type { Device } from '../device.js';
import type { DeviceOption } from '../devices.js';
import type { Dtype } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Overlap } from '../host/out.js';
import type { HostInput, HostOutput } from '../host/types.js';
import { checkChoice, type RawOptions } from '../options.js';
import { LINEAR_ROUTES, planLinear } from '../plan/linear.js';
import type { LinearPlan, LinearProblem, LinearRoute } from '../plan/linear.js';
import type { MatmulRoute } from '../plan/matmul-types.js';
import { quantizedBytes, type QuantizedType } from '../quantised/formats.js';
import type { WatchOptions } from '../runtime/watch.js';
import { elementsOf, formatShape, requireBroadcast, requireShape, type Shape } from '../shape.js';
import { switches } from '../switches.js';
import type { Tensor } from '../tensor.js';
import {
  checkActivation,
  requireApart,
  type Activation,
  type MatmulMethodOptions,
} from './matmul-options.js';
import type { Described } from './types.js';

export interface LinearMethodOptions<Input = Tensor, Out = Tensor> extends Pick<
  MatmulMethodOptions<Input, Out>,
  'gate' | 'activation' | 'residual' | 'out'
> {
  /** Forces a route: one of matmul's for dense weights. An error if the device lacks it. */
  route?: LinearRoute | MatmulRoute;
}

export interface LinearOptions<Input = HostInput | Tensor, Out = HostOutput | Tensor>
  extends LinearMethodOptions<Input, Out>, WatchOptions {
  device?: DeviceOption;
}

export const LINEAR_METHOD_NAMES = ['gate', 'activation', 'residual', 'route', 'out'];

/** Something for each operand but the weights. */
export interface LinearInputs<T> {
  readonly x: T;
  readonly gate?: T;
  readonly residual?: T;
}

export type LinearInputName = keyof LinearInputs<unknown>;

export function mapLinearInputs<T, U>(
  { x, gate, residual }: LinearInputs<T>,
  convert: (input: T, name: LinearInputName) => U,
): LinearInputs<U> {
  return {
    x: convert(x, 'x'),
    gate: gate === undefined ? undefined : convert(gate, 'gate'),
    residual: residual === undefined ? undefined : convert(residual, 'residual'),
  };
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
  readonly inputs: LinearInputs<Described>;
  /** Elements between the rows of x, and of the gate. None by default. */
  readonly gap?: number;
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

export function requireSomeBlocks(shape: Shape): void {
  if (elementsOf(shape) > 0) return;
  throw invalid('ERR_SHAPE', 'quantised weights', 'of positive sizes', formatShape(shape));
}

export function checkLinearTask(
  inputs: LinearInputs<Described>,
  weights: DescribedWeights,
  options: RawOptions,
): LinearTask {
  const { x, gate, residual } = inputs;
  const { type, resident, promote } = weights;
  let widest: Dtype = 'float16';
  mapLinearInputs(inputs, ({ dtype }, name) => {
    if (dtype === 'float32') widest = dtype;
    else if (dtype !== 'float16') {
      throw invalid('ERR_DTYPE', name, 'float32 or float16, for quantised weights', dtype);
    }
  });
  const shape = linearShape(x.shape, weights.shape);
  requireSomeBlocks(weights.shape);
  if (gate) requireShape('gate', gate.shape, x.shape);
  if (residual) requireBroadcast('residual', residual.shape, shape);
  const [n, k] = weights.shape;
  return {
    m: elementsOf(shape) / n,
    n,
    k,
    rowBytes: quantizedBytes(type, weights.shape, 'weights') / n,
    resident,
    promote,
    route: checkChoice(options.route, LINEAR_ROUTES, 'route'),
    type,
    shape,
    dtype: widest,
    inputs,
    activation: checkActivation(options),
  };
}

/** Refuses an `out` that overlaps the named input, unless it is exactly the residual. */
export function requireLinearApart(
  task: LinearTask,
  name: LinearInputName,
  overlap: Overlap,
): void {
  const dtypes = { residual: task.inputs.residual?.dtype };
  requireApart({ dtype: task.dtype, dtypes }, name, overlap);
}

export type LinearPlanEdit = (plan: LinearPlan) => LinearPlan;

/** Applied to every plan, in order. Only tests and tuning sweeps add to it. */
export const linearPlanEdits: LinearPlanEdit[] = [];

export function planLinearTask(task: LinearTask, device: Device): LinearPlan {
  let plan = planLinear(task.m > 0 ? task : { ...task, m: 1 }, device.facts, switches());
  for (const edit of linearPlanEdits) plan = edit(plan);
  return plan;
}
