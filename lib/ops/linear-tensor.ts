// `linear` as a tensor's method.
import type { Device } from '../device.js';
import type { Dtype, TypedData } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { checkOptions, type RawOptions } from '../options.js';
import type { Call } from '../runtime/queue.js';
import { runSync } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { checkTensor, checkTensorLike, isTensor, Tensor } from '../tensor.js';
import { isQuantizedWeights, Weights, type QuantizedWeights } from '../weights.js';
import { LinearLaunch } from './linear-launch.js';
import { checkLinearTask, LINEAR_METHOD_NAMES, linearShape } from './linear-options.js';
import { mapLinearInputs, planLinearTask, requireLinearApart } from './linear-options.js';
import type { LinearTask } from './linear-options.js';
import { queueMatmul } from './matmul-tensor.js';
import { operandOf } from './places.js';
import { logRoute } from './route-log.js';

/** Undefined if there is no `out`. */
export function checkLinearOut(
  value: unknown,
  task: LinearTask,
  device: Device,
): Tensor | undefined {
  if (value === undefined) return undefined;
  const out = checkTensorLike(value, 'out', device, task.shape, task.dtype);
  mapLinearInputs(task.inputs, (input, name) => {
    if (isTensor(input)) requireLinearApart(task, name, out.overlap(input));
  });
  return out;
}

/** As a post, whose failure stays with what it writes; but only a request keeps host memory alive. */
function postBorrowing({ queue }: Device, call: Call): void {
  const request = queue.request(call);
  if (request.failed) runSync(request.value());
}

/** A new tensor with the content of dense weights. It shares the memory of resident ones. */
export function tensorOfWeights(weights: Weights): Tensor {
  const { device, shape } = weights;
  const dtype = weights.type as Dtype;
  const holding = weights.holding();
  if (holding instanceof Storage) return new Tensor(device, shape, dtype, holding.retain());
  const tensor = device.empty(shape, dtype);
  const to = operandOf(tensor);
  postBorrowing(device, (native, reported) => native.upload(reported, holding as TypedData, ...to));
  return tensor;
}

function queueDense(x: Tensor, weights: Weights | Tensor, options: RawOptions): Tensor {
  linearShape(x.shape, weights.shape);
  const b = isTensor(weights) ? weights : tensorOfWeights(weights);
  try {
    return queueMatmul(x, b, { ...options, transposeB: true });
  } finally {
    if (b !== weights) b.dispose();
  }
}

function queueQuantized(x: Tensor, weights: QuantizedWeights, options: RawOptions): Tensor {
  const { device } = x;
  const holding = weights.holding();
  const inputs = mapLinearInputs<unknown, Tensor>({ ...options, x }, (input, name) =>
    checkTensor(input, name, device),
  );
  const task = checkLinearTask(inputs, weights, options);
  const out = checkLinearOut(options.out, task, device);
  const plan = planLinearTask(task, device);
  logRoute('linear', { device, plan });
  const launch = new LinearLaunch(task, device, plan);
  const result = out ?? device.empty(task.shape, task.dtype);
  try {
    const call = launch.call(holding, mapLinearInputs(inputs, operandOf), operandOf(result));
    if (weights.resident) device.queue.post(call);
    else postBorrowing(device, call);
    return result;
  } catch (error) {
    if (!out) result.dispose();
    throw error;
  } finally {
    launch.end();
  }
}

export function queueLinear(x: Tensor, weights: unknown, options: unknown): Tensor {
  const raw = checkOptions(options, LINEAR_METHOD_NAMES, 'tensor.linear');
  const { device } = checkTensor(x, 'x', x.device);
  if (isTensor(weights)) return queueDense(x, checkTensor(weights, 'weights', device), raw);
  if (!(weights instanceof Weights) || weights.device !== device) {
    const received =
      weights instanceof Weights ? `Weights of ${weights.device.id}` : describe(weights);
    throw invalid('ERR_OPTION', 'weights', `Weights or a tensor of ${device.id}`, received);
  }
  if (isQuantizedWeights(weights)) return queueQuantized(x, weights, raw);
  return queueDense(x, weights, raw);
}
