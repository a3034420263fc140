// The native calls of a dense product, as native/binding/matmul.cc reads them.
import { FLOAT_TYPES, type TypedData } from '../dtype.js';
import { MATMUL_PRECISIONS, MATMUL_ROUTES, type MatmulPlan } from '../plan/matmul-types.js';
import type { Memory, WatchCell } from '../runtime/addon.js';
import type { Call } from '../runtime/queue.js';
import type { Strides } from './matmul-layout.js';
import { ACTIVATIONS, mapInputs } from './matmul-options.js';
import type { InputName, Inputs, MatmulTask } from './matmul-options.js';
import type { Operand } from './places.js';

/** The arrays of a product in host memory, or of one shard of it. */
export interface HostProduct {
  readonly batchSizes: readonly number[];
  readonly inputs: Inputs<TypedData>;
  readonly out: TypedData;
  /** `out` is a new result, whose pages may not exist yet. */
  readonly fresh: boolean;
}

export function stridesOf({ layout }: MatmulTask, name: InputName): Strides {
  return layout[name === 'gate' ? 'a' : name];
}

function productArguments(
  task: MatmulTask,
  plan: MatmulPlan,
  batchSizes: readonly number[],
  inputs: Inputs<readonly Memory[]>,
  out: readonly Memory[],
): (Memory | boolean)[] {
  const list: (Memory | boolean)[] = [task.m, task.n, task.k, batchSizes.length, ...batchSizes];
  list.push(FLOAT_TYPES.indexOf(task.dtype), ...out);
  for (const name of ['a', 'gate', 'b', 'residual'] as const) {
    const memory = inputs[name];
    if (name === 'gate' || name === 'residual') list.push(memory !== undefined);
    if (!memory) continue;
    const { row, column, batch } = stridesOf(task, name);
    list.push(FLOAT_TYPES.indexOf(task.dtypes[name]), row, column, ...batch, ...memory);
  }
  list.push(task.alpha, task.beta, ACTIVATIONS.indexOf(task.activation), task.symmetric);
  list.push(MATMUL_ROUTES.indexOf(plan.route), MATMUL_PRECISIONS.indexOf(plan.precision));
  list.push(plan.hopper, plan.cublasLt, plan.tensorCores, plan.groupSize);
  list.push(plan.tileRows, plan.tileColumns, plan.splits);
  return list;
}

export function launchMatmul(
  task: MatmulTask,
  plan: MatmulPlan,
  inputs: Inputs<Operand>,
  out: Operand,
  cell?: WatchCell,
): Call {
  if (task.elements === 0) return (native, reported) => native.zero(reported, 0, ...out, cell);
  const list = productArguments(task, plan, task.layout.batchSizes, inputs, out);
  return (native, reported) => native.matmul(reported, ...list, cell);
}

/** For a task whose `b` is a batch of two, the second of which lies apart from the first. */
export function launchMatmulPair(
  task: MatmulTask,
  plan: MatmulPlan,
  inputs: Inputs<Operand>,
  second: Operand,
  out: Operand,
): Call {
  const layout = { ...task.layout, b: { ...task.layout.b, batch: [0] } };
  const list = productArguments({ ...task, layout }, plan, layout.batchSizes, inputs, out);
  return (native, reported) => native.matmulPair(reported, ...list, ...second);
}

/** `plan` is that of the whole batch, also for a shard. `chunkItems` counts its first axis. */
export function launchMatmulOnHost(
  task: MatmulTask,
  plan: MatmulPlan,
  { batchSizes, inputs, out, fresh }: HostProduct,
  chunkItems: number,
  cell?: WatchCell,
): Call {
  const arrays = mapInputs(inputs, (data) => [data]);
  const list = productArguments(task, plan, batchSizes, arrays, [out]);
  return (native, reported) => native.matmulHost(reported, ...list, fresh, chunkItems, cell);
}
