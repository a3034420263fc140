// The native call of a product with quantised weights.
import { LINEAR_ROUTES, type LinearPlan } from '../plan/linear.js';
import type {
  LinearArguments,
  MatrixArguments,
  Memory,
  SourceArguments,
  WatchCell,
} from '../runtime/addon.js';
import type { Call } from '../runtime/queue.js';
import { elementsOf } from '../shape.js';
import {
  ACTIVATIONS,
  type Described,
  type LinearOperands,
  type LinearTask,
} from './linear-options.js';
import { weightsArguments } from './weights-upload.js';

export interface Located extends Described {
  readonly memory: Memory;
  /** In bytes. */
  readonly offset: number;
}

/** The handle of packed weights; or GGUF blocks on the host, which only a request may borrow. */
export type WeightsSource = { readonly packed: number; readonly promoted: boolean } | Uint8Array;

function dtypeIndex({ dtype }: Described): number {
  return dtype === 'float32' ? 0 : 2;
}

export function rowsOf({ shape }: Described): number {
  return elementsOf(shape.slice(0, -1));
}

function matrixArguments(operand: Located | undefined): MatrixArguments {
  if (!operand) return [false];
  const { shape, memory, offset } = operand;
  const columns = shape.at(-1) ?? 1;
  return [true, dtypeIndex(operand), rowsOf(operand) === 1, columns === 1, memory, offset];
}

/** Each operand has either one row or the task's m, which is at least 1. */
export function launchLinear(
  task: LinearTask,
  plan: LinearPlan,
  weights: WeightsSource,
  { x, gate, residual }: LinearOperands<Located>,
  out: Located,
  cell?: WatchCell,
): Call {
  const packed = 'packed' in weights;
  const source: SourceArguments = packed ? [0, weights.packed, 0] : [plan.runRows, weights];
  const args: LinearArguments = [
    ...weightsArguments(task.type, task.n, task.k, packed && weights.promoted),
    ...source,
    task.m,
    ...matrixArguments(x),
    ...matrixArguments(gate),
    ...matrixArguments(residual),
    dtypeIndex(out),
    out.memory,
    out.offset,
    ACTIVATIONS.indexOf(task.activation),
    LINEAR_ROUTES.indexOf(plan.route),
    plan.hopper,
    plan.cublasLt,
    plan.tokens,
    plan.splits,
  ];
  return (native, reported) => native.linear(reported, ...args, cell);
}
