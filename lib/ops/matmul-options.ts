// What a dense product takes and gives, and the step from its arguments to its plan.
import type { Device } from '../device.js';
import type { DeviceOption } from '../devices.js';
import { sizeOf, type Dtype } from '../dtype.js';
import { invalid } from '../errors.js';
import { forbiddenOverlap, hostOverlap, type Overlap } from '../host/out.js';
import type { Source } from '../host/source.js';
import type { DataOf, HostArray, HostInput, HostOutput } from '../host/types.js';
import { checkChoice, checkFlag, checkNumber, type RawOptions } from '../options.js';
import { planMatmul } from '../plan/matmul.js';
import {
  MATMUL_PRECISIONS,
  MATMUL_ROUTES,
  type MatmulPlan,
  type MatmulPrecision,
  type MatmulProblem,
  type MatmulRoute,
} from '../plan/matmul-types.js';
import type { Watch, WatchOptions } from '../runtime/watch.js';
import { elementsOf } from '../shape.js';
import { switches } from '../switches.js';
import type { Tensor } from '../tensor.js';
import { layOut, type Layout } from './matmul-layout.js';
import type { Described } from './types.js';

/** In the order of Activation in native/core/product.h. */
export const ACTIVATIONS = ['silu', 'gelu'] as const;
export type Activation = (typeof ACTIVATIONS)[number];

export function checkActivation({ activation }: RawOptions): Activation {
  return checkChoice(activation, ACTIVATIONS, 'activation') ?? 'silu';
}

export interface MatmulSettings {
  /** Swaps the last two axes of a, and of the gate. No effect on a vector. */
  transposeA?: boolean;
  transposeB?: boolean;
  /** Scales the product. 1 by default. */
  alpha?: number;
  /** Scales the residual. 1 by default. */
  beta?: number;
  /** Applied to the gate. 'silu' by default; 'gelu' is the tanh form. */
  activation?: Activation;
  /** The narrowest arithmetic allowed. */
  precision?: MatmulPrecision;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: MatmulRoute;
}

export interface MatmulMethodOptions<Input = Tensor, Out = Tensor> extends MatmulSettings {
  /** Of a's shape. Its activation multiplies a, element by element. */
  gate?: Input;
  /** Added to the product, to whose shape it broadcasts. */
  residual?: Input;
  /** Receives the result: the residual itself, or memory disjoint from every operand. */
  out?: Out;
}

export interface MatmulOptions<Input = HostInput | Tensor, Out = HostOutput | Tensor>
  extends MatmulMethodOptions<Input, Out>, WatchOptions {
  device?: DeviceOption;
}

type Widest<Data> = [Data] extends [Uint16Array]
  ? Uint16Array
  : [Data] extends [Uint16Array | Float32Array]
    ? Float32Array
    : Float64Array;

/** The result for a union of the operands' types. */
export type MatmulResult<Inputs> = [Extract<Inputs, Tensor>] extends [never]
  ? HostArray<Widest<DataOf<Inputs>>>
  : Tensor;

export const MATMUL_SETTING_NAMES = [
  'transposeA',
  'transposeB',
  'alpha',
  'beta',
  'activation',
  'precision',
  'route',
];

export const MATMUL_METHOD_NAMES = [...MATMUL_SETTING_NAMES, 'gate', 'residual', 'out'];

/** Something for each operand that a product reads. */
export interface Inputs<T> {
  readonly a: T;
  readonly b: T;
  readonly gate?: T;
  readonly residual?: T;
}

export type InputName = keyof Inputs<unknown>;

export function inputsOf(a: unknown, b: unknown, { gate, residual }: RawOptions): Inputs<unknown> {
  return { a, b, gate, residual };
}

export function mapInputs<T, U>(
  { a, b, gate, residual }: Inputs<T>,
  convert: (input: T, name: InputName) => U,
): Inputs<U> {
  return {
    a: convert(a, 'a'),
    b: convert(b, 'b'),
    gate: gate === undefined ? undefined : convert(gate, 'gate'),
    residual: residual === undefined ? undefined : convert(residual, 'residual'),
  };
}

export function listInputs<T>(inputs: Inputs<T>): [InputName, T][] {
  const list: [InputName, T][] = [];
  mapInputs(inputs, (input, name) => list.push([name, input]));
  return list;
}

type FloatType = MatmulProblem['dtype'];

export interface MatmulTask extends MatmulProblem {
  readonly layout: Layout;
  readonly dtypes: Inputs<FloatType>;
  readonly symmetric: boolean;
  /** The number of each input's elements. */
  readonly lengths: Inputs<number>;
  /** The result's. If that is 0, so is one of `batch`, `m` and `n`, unlike a planner's. */
  readonly elements: number;
  readonly alpha: number;
  readonly beta: number;
  readonly activation: Activation;
}

/** A checked call of a function. */
export interface MatmulCall<Input> {
  readonly task: MatmulTask;
  readonly inputs: Inputs<Input>;
  /** The option, not yet checked. */
  readonly device: unknown;
  readonly watch: Watch | undefined;
}

/** Whether two operands are one object, or views of the same memory with one shape and type. */
export function isSameArray(a: Source | Tensor, b: Source | Tensor): boolean {
  if (a.dtype !== b.dtype || a.shape.join() !== b.shape.join()) return false;
  if ('device' in a) return 'device' in b && a.overlap(b) === 'exact';
  if ('device' in b || !a.contiguous || !b.contiguous) return false;
  return hostOverlap(a.contiguous, b.contiguous) === 'exact';
}

/** With `same`, a and b are one array. */
export function checkMatmulTask(
  inputs: Inputs<Described>,
  options: RawOptions,
  same = false,
): MatmulTask {
  let widest: FloatType = 'float16';
  const dtypes = mapInputs(inputs, ({ dtype }, name) => {
    if (dtype === 'int32') throw invalid('ERR_DTYPE', name, 'float32, float64 or float16', dtype);
    if (sizeOf(dtype) > sizeOf(widest)) widest = dtype;
    return dtype;
  });
  const route = checkChoice(options.route, MATMUL_ROUTES, 'route');
  const shapes = mapInputs(inputs, ({ shape }) => shape);
  const transposeA = checkFlag(options.transposeA, 'transposeA');
  const transposeB = checkFlag(options.transposeB, 'transposeB');
  const layout = layOut(shapes, { transposeA, transposeB, keepMembers: route === 'tiny' });
  return {
    batch: elementsOf(layout.batchSizes),
    m: layout.m,
    n: layout.n,
    k: layout.k,
    dtype: widest,
    gated: inputs.gate !== undefined,
    symmetric: same && transposeA !== transposeB && inputs.gate === undefined,
    precision: checkChoice(options.precision, MATMUL_PRECISIONS, 'precision') ?? 'full',
    route,
    layout,
    dtypes,
    lengths: mapInputs(inputs, ({ shape }) => elementsOf(shape)),
    elements: elementsOf(layout.shape),
    alpha: checkNumber(options.alpha, 'alpha') ?? 1,
    beta: checkNumber(options.beta, 'beta') ?? 1,
    activation: checkActivation(options),
  };
}

/** Refuses an `out` that overlaps the named input, unless it is exactly the residual. */
export function requireApart(
  task: { readonly dtype: Dtype; readonly dtypes: { readonly residual?: Dtype } },
  name: string,
  overlap: Overlap,
): void {
  if (overlap === 'none') return;
  if (name === 'residual' && overlap === 'exact' && task.dtypes.residual === task.dtype) return;
  throw forbiddenOverlap('out', name, name === 'residual' ? 'the residual' : undefined);
}

export type MatmulPlanEdit = (plan: MatmulPlan) => MatmulPlan;

/** Applied to every plan, in order. Only tests and tuning sweeps add to it. */
export const matmulPlanEdits: MatmulPlanEdit[] = [];

export function planMatmulTask(task: MatmulTask, device: Device): MatmulPlan {
  const { elements, batch, m, n } = task;
  const problem = elements > 0 ? task : { ...task, batch: batch || 1, m: m || 1, n: n || 1 };
  let plan = planMatmul(problem, device.facts, switches());
  for (const edit of matmulPlanEdits) plan = edit(plan);
  return plan;
}
