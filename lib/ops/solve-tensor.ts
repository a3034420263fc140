// The solves on a device: queued by the methods, or awaited by the functions.
import type { Device } from '../device.js';
import { allocate } from '../dtype.js';
import type { Source } from '../host/source.js';
import { checkOptions } from '../options.js';
import type { SolveOp } from '../plan/solve-types.js';
import { disown } from '../runtime/scope.js';
import type { Steps } from '../runtime/steps.js';
import { checkTensor, checkTensorLike, isTensor, type Tensor } from '../tensor.js';
import { requirePositiveDefinite } from './cholesky-verdict.js';
import { runOnDevice, type DeviceWork } from './on-device.js';
import { download, operandOf } from './places.js';
import { launchSolve } from './solve-launch.js';
import { checkSolveTask, planSolveTask, requireOutApart, SOLVES } from './solve-options.js';
import type { SolveCall, SolveTask, SpdExResult } from './solve-options.js';

/** The tensors that a call makes for itself. No scope owns them, as the call may outlast it. */
export class Temporaries {
  readonly #tensors: Tensor[] = [];

  add(tensor: Tensor): Tensor {
    disown(tensor);
    this.#tensors.push(tensor);
    return tensor;
  }

  widen(input: Tensor, { dtype }: Pick<SolveTask, 'dtype'>): Tensor {
    return input.dtype === dtype ? input : this.add(input.astype(dtype));
  }

  dispose(): void {
    for (const tensor of this.#tensors) tensor.dispose();
  }
}

/** Undefined if there is no `out`. */
function checkOut(
  value: unknown,
  task: SolveTask,
  inputs: readonly unknown[],
  device: Device,
): Tensor | undefined {
  if (value === undefined) return undefined;
  const out = checkTensorLike(value, 'out', device, task.layout.shape, task.dtype);
  inputs.forEach((input, at) => {
    if (isTensor(input)) requireOutApart(task, at, out.overlap(input));
  });
  return out;
}

function splitOut(out: unknown): { solution?: unknown; info?: unknown } {
  const both = typeof out === 'object' && out !== null && ('solution' in out || 'info' in out);
  return both ? checkOptions(out, ['solution', 'info'], 'out') : { solution: out };
}

/** Gives the result, and solveSpd's `info`. */
function queue(op: SolveOp, given: [Tensor, ...unknown[]], options: unknown): [Tensor, Tensor?] {
  const [{ device }] = given;
  const { operands, settings } = SOLVES[op];
  const factors = op === 'solveSpd';
  const raw = checkOptions(options, [...settings, 'out'], `tensor.${factors ? 'solveSpdEx' : op}`);
  const inputs = given.map((input, at) => checkTensor(input, operands[at], device));
  const task = checkSolveTask(op, inputs, raw);
  const { shape, batchShape } = task.layout;
  const outs = factors ? splitOut(raw.out) : { solution: raw.out };
  const out = checkOut(outs.solution, task, inputs, device);
  const infoOut =
    outs.info === undefined
      ? undefined
      : checkTensorLike(outs.info, 'out.info', device, batchShape, 'int32');
  const plan = planSolveTask(task, device);

  const result = out ?? device.empty(shape, task.dtype);
  const info = factors ? (infoOut ?? device.empty(batchShape, 'int32')) : undefined;
  const temporaries = new Temporaries();
  try {
    const places = {
      inputs: inputs.map((input) => operandOf(temporaries.widen(input, task))),
      out: operandOf(result),
      info: info && operandOf(info),
    };
    device.queue.post(launchSolve(task, plan, places));
    return [result, info];
  } catch (error) {
    if (!out) result.dispose();
    if (!infoOut) info?.dispose();
    throw error;
  } finally {
    temporaries.dispose();
  }
}

export function queueSolve(op: SolveOp, inputs: [Tensor, ...unknown[]], options: unknown): Tensor {
  return queue(op, inputs, options)[0];
}

export function queueSolveSpd(a: Tensor, b: unknown, options: unknown): SpdExResult {
  const [solution, info] = queue('solveSpd', [a, b], options);
  return { solution, info: info as Tensor<'int32'> };
}

export function* requireFactored(info: Tensor, matrices: number): Steps<void> {
  const verdicts = allocate('int32', matrices, 'overwritten');
  yield* download(verdicts, info);
  yield* requirePositiveDefinite(verdicts as Int32Array);
}

export function* solveOnDevice(
  { task, inputs, watch }: SolveCall<Source | Tensor>,
  device: Device,
  place: unknown,
): Steps<Tensor> {
  const { dtype, layout } = task;
  const out = checkOut(place, task, inputs, device);
  const plan = planSolveTask(task, device);
  const temporaries = new Temporaries();
  try {
    const wide = inputs.map((input) => (isTensor(input) ? temporaries.widen(input, task) : input));
    const info = task.factoring && temporaries.add(device.empty(layout.batchShape, 'int32'));
    const work: DeviceWork = {
      shape: layout.shape,
      dtype,
      watch,
      inputType: dtype,
      launch(locate, to, cell) {
        const places = { inputs: wide.map(locate), out: to, info: info && operandOf(info) };
        return launchSolve(task, plan, places, cell);
      },
      verdict: info && (() => requireFactored(info, task.matrices)),
    };
    return yield* runOnDevice(work, device, out);
  } finally {
    temporaries.dispose();
  }
}
