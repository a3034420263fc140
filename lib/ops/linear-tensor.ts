// A product of tensors with quantised weights.
import { sizeOf } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { partialOverlap } from '../host/out.js';
import { checkOptions, type RawOptions } from '../options.js';
import { isPromoted, type LinearPlan } from '../plan/linear.js';
import type { QuantizedType } from '../quantised/formats.js';
import type { WatchCell } from '../runtime/addon.js';
import type { Call } from '../runtime/queue.js';
import { runSync } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { elementsOf } from '../shape.js';
import { isTensor, Tensor } from '../tensor.js';
import { Weights } from '../weights.js';
import { launchLinear, rowsOf, type Located, type WeightsSource } from './linear-launch.js';
import {
  checkLinearTask,
  LINEAR_SETTING_NAMES,
  planLinearTask,
  type DescribedWeights,
  type LinearOperands,
  type LinearTask,
} from './linear-options.js';
import { postRepeatedRows } from './repeat-rows.js';

const METHOD_OPTIONS = [...LINEAR_SETTING_NAMES, 'out'];

function locate(tensor: Tensor): Located {
  const { shape, dtype, offset } = tensor;
  return { shape, dtype, memory: tensor.storage().handle, offset };
}

export function sourceOf(weights: Weights): WeightsSource {
  const holding = weights.holding();
  if (!(holding instanceof Storage)) return holding as Uint8Array;
  return { packed: holding.handle, promoted: isPromoted(weights, weights.device.facts) };
}

function checkOut({ x, gate, residual }: LinearOperands<Tensor>, task: LinearTask, value: unknown): Tensor {
  const out = x.checkLike(value, 'out', task.shape, task.dtype);
  for (const [name, input] of Object.entries({ x, gate })) {
    if (!input || input.overlap(out) === 'none') continue;
    throw invalid('ERR_OPTION', 'out', `disjoint from ${name}`, 'memory that overlaps it');
  }
  if (residual?.overlap(out) === 'partial') throw partialOverlap('out', 'residual');
  return out;
}

/** A checked call. A new result is bare storage until it is handed over, so no scope takes it. */
export class LinearCall {
  readonly #operands: LinearOperands<Tensor>;
  readonly #task: LinearTask;
  readonly #plan: LinearPlan;
  readonly #out: Tensor | Storage;
  #repeated: Storage | undefined;

  constructor(operands: LinearOperands<Tensor>, task: LinearTask, out: unknown) {
    const { device } = operands.x;
    this.#operands = operands;
    this.#task = task;
    this.#plan = planLinearTask(task, device);
    this.#out =
      out === undefined
        ? new Storage(device, elementsOf(task.shape) * sizeOf(task.dtype))
        : checkOut(operands, task, out);
  }

  /** May queue work that the call depends on. */
  call(weights: WeightsSource, cell?: WatchCell): Call {
    const { x, gate, residual } = this.#operands;
    const { shape, dtype, m } = this.#task;
    const place = this.#out;
    const out =
      place instanceof Storage ? { shape, dtype, memory: place.handle, offset: 0 } : locate(place);
    if (m === 0) return (native, reported) => native.zero(reported, 0, out.memory, 0, cell);
    const operands = {
      x: locate(x),
      gate: gate && locate(gate),
      residual: residual && this.#locateResidual(residual),
    };
    return launchLinear(this.#task, this.#plan, weights, operands, out, cell);
  }

  result(): Tensor {
    this.#repeated?.release();
    const { shape, dtype } = this.#task;
    const out = this.#out;
    return out instanceof Storage ? new Tensor(this.#operands.x.device, shape, dtype, out) : out;
  }

  abandon(): void {
    this.#repeated?.release();
    if (this.#out instanceof Storage) this.#out.release();
  }

  #locateResidual(residual: Tensor): Located {
    const { m, shape } = this.#task;
    const rows = rowsOf(residual);
    if (rows === 1 || rows === m) return locate(residual);
    this.#repeated = new Storage(residual.device, (residual.bytes / rows) * m);
    const memory = this.#repeated.handle;
    postRepeatedRows(memory, shape.slice(0, -1), residual);
    const columns = elementsOf(residual.shape) / rows;
    return { shape: [m, columns], dtype: residual.dtype, memory, offset: 0 };
  }
}

export function describeWeights(weights: Weights): DescribedWeights {
  return weights as Weights & { type: QuantizedType };
}

function optionalTensor(x: Tensor, options: RawOptions, name: string): Tensor | undefined {
  const value = options[name];
  if (value === undefined) return undefined;
  const like = isTensor(value) ? value : x;
  return x.checkLike(value, name, like.shape, like.dtype);
}

export function queueLinear(x: Tensor, weights: unknown, options: unknown): Tensor {
  const raw = checkOptions(options, METHOD_OPTIONS, 'tensor.linear');
  x.storage('x');
  if (!(weights instanceof Weights) || weights.device !== x.device) {
    const received = weights instanceof Weights ? `ones of ${weights.device.id}` : describe(weights);
    throw invalid('ERR_OPTION', 'weights', `from uploadWeights of ${x.device.id}`, received);
  }
  const source = sourceOf(weights);
  const operands = {
    x,
    gate: optionalTensor(x, raw, 'gate'),
    residual: optionalTensor(x, raw, 'residual'),
  };
  const work = new LinearCall(operands, checkLinearTask(operands, describeWeights(weights), raw), raw.out);
  try {
    if (weights.resident) x.device.queue.post(work.call(source));
    else {
      // Only a request keeps host memory alive. Its failure stays with `out`, as a post's does.
      const request = x.device.queue.request(work.call(source));
      if (request.failed) runSync(request.value());
    }
  } catch (error) {
    work.abandon();
    throw error;
  }
  return work.result();
}
