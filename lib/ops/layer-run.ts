// Runs a layer: as a function, on any mix of host data, tensors and weights, or as a method.
import type { Device } from '../device.js';
import { placeOnOne, requireSameDevice } from '../devices.js';
import { sizeOf, type TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import { checkHostOut, hostOverlap, type Overlap } from '../host/out.js';
import { checkOptions, type RawOptions } from '../options.js';
import { preferForLayer } from '../plan/placement.js';
import { Ring } from '../ring/ring.js';
import type { WatchCell } from '../runtime/addon.js';
import type { Call } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { WATCH_NAMES, watchOf } from '../runtime/watch.js';
import { elementsOf } from '../shape.js';
import { checkTensorLike, isTensor, Tensor } from '../tensor.js';
import { deliver, toHost } from './deliver.js';
import { bytesOf, LayerOperands, type DescribedOperand } from './layer-operands.js';
import { Stage } from './layer-stage.js';
import { requireApart } from './matmul-options.js';
import type { DeviceWork } from './on-device.js';
import { deviceForRing, operandOf, type Operand } from './places.js';
import { logRoute, type Reasoned } from './route-log.js';
import type { Described } from './types.js';

export interface LayerResult extends Described {
  /** Its key in the returned object and in `out`, if there are several results. */
  readonly key?: string;
}

/** A checked call, as far as its shapes decide. */
export interface LayerTask<Plan> {
  /** All have equally many elements. */
  readonly results: readonly LayerResult[];
  readonly operands: readonly (DescribedOperand | undefined)[];
  readonly flops: number;
  readonly route: string | undefined;
  plan(device: Device): Plan;
}

export interface Layer<Plan> extends LayerTask<Plan> {
  /** Queues all but the last call, which writes the results. They are not empty. */
  launch(stage: Stage, plan: Plan, to: readonly Operand[], cell?: WatchCell): Call;
}

export interface LayerOp<Plan> {
  readonly name: string;
  /** Its options, apart from those of every layer. */
  readonly settings: readonly string[];
  check(operands: LayerOperands, args: readonly unknown[], options: RawOptions): Layer<Plan>;
}

function resultBytes({ shape, dtype }: Described): number {
  return elementsOf(shape) * sizeOf(dtype);
}

export function placeLayer(
  task: LayerTask<unknown>,
  option: unknown,
): Steps<{ device: Device; why?: string }> {
  const traffic = {
    sharedBytes: task.operands.reduce((sum, each) => sum + (each ? bytesOf(each) : 0), 0),
    streamedBytes: 0,
    resultBytes: task.results.reduce((sum, each) => sum + resultBytes(each), 0),
    items: 1,
  };
  return placeOnOne(option, (cpu) => preferForLayer(task, traffic, cpu));
}

function overlapWith(out: Tensor | TypedData, memory: unknown): Overlap {
  if (isTensor(out)) return isTensor(memory) ? out.overlap(memory) : 'none';
  const data = ArrayBuffer.isView(memory)
    ? memory
    : (memory as { contiguous?: TypedData }).contiguous;
  return data ? hostOverlap(out, data) : 'none';
}

/** The place that the caller gave for each result, if any. */
function checkOuts<Out extends Tensor | TypedData>(
  { results }: LayerTask<unknown>,
  operands: LayerOperands,
  value: unknown,
  check: (value: unknown, name: string, result: Described) => Out,
): (Out | undefined)[] {
  const keys = results.flatMap(({ key }) => key ?? []);
  if (keys.length > 0 && (isTensor(value) || value instanceof Ring)) {
    const received = isTensor(value) ? 'a tensor' : 'a ring';
    throw invalid('ERR_OPTION', 'out', `{ ${keys.join(', ')} }`, received);
  }
  const outs: (Out | undefined)[] = [];
  for (const result of results) {
    const { key, dtype } = result;
    const given = key ? checkOptions(value, keys, 'out')[key] : value;
    const out = given === undefined ? undefined : check(given, key ? `out.${key}` : 'out', result);
    if (out) {
      for (const { name, type, memory } of operands.all) {
        const dtypes = { residual: type === dtype ? dtype : undefined };
        requireApart({ dtype, dtypes }, name, overlapWith(out, memory));
      }
      for (const [at, other] of outs.entries()) {
        if (other) requireApart({ dtype, dtypes: {} }, `out.${keys[at]}`, overlapWith(out, other));
      }
    }
    outs.push(out);
  }
  return outs;
}

function tensorOn(device: Device): (value: unknown, name: string, result: Described) => Tensor {
  return (value, name, { shape, dtype }) => checkTensorLike(value, name, device, shape, dtype);
}

function onHost(value: unknown, name: string, { shape, dtype }: Described): TypedData {
  return checkHostOut(value, name, shape, dtype);
}

function gathered({ results }: LayerTask<unknown>, values: readonly unknown[]): unknown {
  if (results.length === 1) return values[0];
  return Object.fromEntries(results.map(({ key }, at) => [key, values[at]])) as unknown;
}

function lastCall<Plan>(layer: Layer<Plan>, ...args: Parameters<Layer<Plan>['launch']>): Call {
  if (resultBytes(layer.results[0]) > 0) return layer.launch(...args);
  const [, , [to], cell] = args;
  return (native, reported) => native.zero(reported, 0, ...to, cell);
}

function* runChecked<Plan extends Reasoned>(
  name: string,
  layer: Layer<Plan>,
  operands: LayerOperands,
  options: RawOptions,
): Steps<unknown> {
  const { home, hasTensor } = operands;
  const [first, ...others] = layer.results;
  const watch = watchOf(options);
  if (home) requireSameDevice(options.device, home.device, home.name);
  const ring = options.out instanceof Ring && !first.key ? (options.out as Ring) : undefined;
  const check = home && hasTensor ? tensorOn(home.device) : onHost;
  const outs = ring ? [] : checkOuts<Tensor | TypedData>(layer, operands, options.out, check);
  const own = home?.device;
  const bound = ring ? deviceForRing(ring, own, home?.name ?? 'x', options.device) : own;
  const { device, why } = bound ? { device: bound } : yield* placeLayer(layer, options.device);
  const plan = layer.plan(device);
  logRoute(name, { device, plan, why });

  const stage = new Stage(device);
  // Bare storage until the end, so that a scope that ends meanwhile does not take it.
  const rest = others.map((result, at) => {
    const out = outs[at + 1];
    return isTensor(out) ? out : new Storage(device, resultBytes(result));
  });
  const work: DeviceWork = {
    ...first,
    watch,
    launch(_, to, cell) {
      const call = lastCall(layer, stage, plan, [to, ...rest.map(operandOf)], cell);
      return (native, reported) => {
        stage.requests.requireNoneFailed();
        return call(native, reported);
      };
    },
    queued: () => stage.end(),
    finish: () => stage.finish(),
  };
  try {
    const values = [yield* deliver(work, device, ring ?? outs[0], !hasTensor)];
    for (const [at, memory] of rest.entries()) {
      const { shape, dtype } = others[at];
      const tensor = (): Tensor =>
        isTensor(memory) ? memory : new Tensor(device, shape, dtype, memory.retain());
      const given = outs[at + 1] as TypedData | undefined;
      values.push(hasTensor ? tensor() : yield* toHost(others[at], given, device, watch, tensor));
    }
    return gathered(layer, values);
  } finally {
    for (const memory of rest) if (!isTensor(memory)) memory.release();
  }
}

/** Holds the operands, so that the caller may dispose of them while the call waits. */
export function* runLayer<Plan extends Reasoned>(
  op: LayerOp<Plan>,
  args: readonly unknown[],
  given: unknown,
): Steps<unknown> {
  const names = [...op.settings, 'route', 'out', ...WATCH_NAMES, 'device'];
  const options = checkOptions(given, names, op.name);
  const operands = new LayerOperands();
  try {
    return yield* runChecked(op.name, op.check(operands, args, options), operands, options);
  } finally {
    operands.release();
  }
}

export function queueLayer<Plan extends Reasoned>(
  op: LayerOp<Plan>,
  args: readonly [Tensor, ...unknown[]],
  given: unknown,
): unknown {
  const options = checkOptions(given, [...op.settings, 'route', 'out'], `tensor.${op.name}`);
  const { device } = args[0];
  const [operands, stage] = [new LayerOperands(device), new Stage(device)];
  const made: Tensor[] = [];
  try {
    const layer = op.check(operands, args, options);
    const outs = checkOuts(layer, operands, options.out, tensorOn(device));
    const plan = layer.plan(device);
    logRoute(op.name, { device, plan });
    const results = layer.results.map(
      ({ shape, dtype }, at) => outs[at] ?? made[made.push(device.empty(shape, dtype)) - 1],
    );
    stage.post(lastCall(layer, stage, plan, results.map(operandOf)));
    return gathered(layer, results);
  } catch (error) {
    for (const tensor of made) tensor.dispose();
    throw error;
  } finally {
    stage.end();
    operands.release();
  }
}
