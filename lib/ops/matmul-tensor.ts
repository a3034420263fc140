// The dense product as a tensor's method.
import type { Device } from '../device.js';
import { checkOptions } from '../options.js';
import { checkTensor, checkTensorLike, isTensor, type Tensor } from '../tensor.js';
import { launchMatmul } from './matmul-launch.js';
import {
  checkMatmulTask,
  inputsOf,
  isSameArray,
  mapInputs,
  MATMUL_METHOD_NAMES,
} from './matmul-options.js';
import { planMatmulTask, requireApart, type Inputs, type MatmulTask } from './matmul-options.js';
import { operandOf } from './places.js';
import { logRoute } from './route-log.js';

/** Undefined if there is no `out`. */
export function checkTensorOut(
  value: unknown,
  task: MatmulTask,
  inputs: Inputs<unknown>,
  device: Device,
): Tensor | undefined {
  if (value === undefined) return undefined;
  const out = checkTensorLike(value, 'out', device, task.layout.shape, task.dtype);
  mapInputs(inputs, (input, name) => {
    if (isTensor(input)) requireApart(task, name, out.overlap(input));
  });
  return out;
}

export function queueMatmul(a: Tensor, b: unknown, options: unknown): Tensor {
  const { device } = a;
  const raw = checkOptions(options, MATMUL_METHOD_NAMES, 'tensor.matmul');
  const inputs = mapInputs(inputsOf(a, b, raw), (input, name) => checkTensor(input, name, device));
  const task = checkMatmulTask(inputs, raw, isSameArray(inputs.a, inputs.b));
  const out = checkTensorOut(raw.out, task, inputs, device);
  const plan = planMatmulTask(task, device);
  logRoute('matmul', { device, plan });
  const result = out ?? device.empty(task.layout.shape, task.dtype);
  try {
    device.queue.post(launchMatmul(task, plan, mapInputs(inputs, operandOf), operandOf(result)));
  } catch (error) {
    if (!out) result.dispose();
    throw error;
  }
  return result;
}
