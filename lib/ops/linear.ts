// linear and its Sync twin, for any mix of host data, tensors and weights.
import type { Device } from '../device.js';
import { requireSameDevice } from '../devices.js';
import type { TypedData } from '../dtype.js';
import { checkHostOut, hostOverlap } from '../host/out.js';
import { toSource, type Source } from '../host/source.js';
import { checkOptions, type RawOptions } from '../options.js';
import { checkQuantized, isQuantized, type QuantizedArray } from '../quantised/formats.js';
import { Ring, type Lease } from '../ring/ring.js';
import { disown } from '../runtime/scope.js';
import { twins, type Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { WATCH_NAMES, watchOf, type Watch } from '../runtime/watch.js';
import { checkTensor, isTensor, type Tensor } from '../tensor.js';
import { isQuantizedWeights, Weights, type QuantizedWeights } from '../weights.js';
import { deliver, toHost } from './deliver.js';
import { LinearLaunch } from './linear-launch.js';
import { checkLinearTask, LINEAR_METHOD_NAMES, linearShape } from './linear-options.js';
import { mapLinearInputs, planLinearTask, requireLinearApart } from './linear-options.js';
import type { LinearInputs, LinearOptions, LinearTask } from './linear-options.js';
import { placeLinear } from './linear-place.js';
import { checkLinearOut, tensorOfWeights } from './linear-tensor.js';
import { checkMatmulTask, type MatmulResult } from './matmul-options.js';
import { matmulSteps } from './matmul.js';
import type { DeviceWork } from './on-device.js';
import { deviceForRing, hold } from './places.js';
import { logRoute } from './route-log.js';
import type { AnyWeights, Described, Input, Result } from './types.js';
import { lendBlocks } from './weights-upload.js';

const FUNCTION_OPTIONS = [...LINEAR_METHOD_NAMES, ...WATCH_NAMES, 'device'];

/** A call whose operands have been recognised. */
interface LinearCall {
  readonly inputs: LinearInputs<Source | Tensor>;
  readonly options: RawOptions;
  readonly watch: Watch | undefined;
  /** The device that an operand is on, and that operand's name. */
  readonly home: { device: Device; name: string } | undefined;
  /** No input is a tensor, so neither is the result. */
  readonly onHost: boolean;
}

function isOnDevice(weights: unknown): weights is Weights | Tensor {
  return weights instanceof Weights || isTensor(weights);
}

function checkCall(x: unknown, weights: unknown, given: unknown): LinearCall {
  const options = checkOptions(given, FUNCTION_OPTIONS, 'linear');
  const watch = watchOf(options);
  let home = isOnDevice(weights) ? { device: weights.device, name: 'weights' } : undefined;
  let onHost = true;
  const inputs = mapLinearInputs<unknown, Source | Tensor>({ ...options, x }, (input, name) => {
    if (!isTensor(input)) return toSource(input, name);
    onHost = false;
    home ??= { device: input.device, name };
    return checkTensor(input, name, home.device);
  });
  if (home) requireSameDevice(options.device, home.device, home.name);
  return { inputs, options, watch, home, onHost };
}

function hostOut({ options }: LinearCall, { shape, dtype }: Described): TypedData | undefined {
  return options.out === undefined ? undefined : checkHostOut(options.out, 'out', shape, dtype);
}

function* withDense(x: unknown, weights: unknown, call: LinearCall): Steps<unknown> {
  const options = { ...call.options, transposeB: true, signal: call.watch?.signal };
  const { shape } = isOnDevice(weights) ? weights : toSource(weights, 'weights');
  linearShape(call.inputs.x.shape, shape);
  if (!(weights instanceof Weights)) return yield* matmulSteps(x, weights, options);

  const b = tensorOfWeights(weights);
  disown(b);
  try {
    if (!call.onHost || call.options.out instanceof Ring) return yield* matmulSteps(x, b, options);
    const { layout, dtype } = checkMatmulTask({ ...call.inputs, a: call.inputs.x, b }, options);
    const result = { shape: layout.shape, dtype };
    return yield* toHost(
      result,
      hostOut(call, result),
      b.device,
      call.watch,
      () => matmulSteps(x, b, { ...options, out: undefined }) as Steps<Tensor>,
    );
  } finally {
    b.dispose();
  }
}

function* multiplyQuantized(
  call: LinearCall,
  task: LinearTask,
  weights: Storage | Uint8Array,
): Steps<unknown> {
  const { inputs, options, watch, home } = call;
  const { shape, dtype } = task;
  const ring = options.out instanceof Ring ? (options.out as Ring) : undefined;
  const given = call.onHost && !ring ? hostOut(call, task) : undefined;
  mapLinearInputs(inputs, (input, name) => {
    const memory = isTensor(input) ? undefined : input.contiguous;
    if (given && memory) requireLinearApart(task, name, hostOverlap(given, memory));
  });
  const own = home?.device;
  const bound = ring ? deviceForRing(ring, own, home?.name ?? 'x', options.device) : own;
  const { device, why } = bound ? { device: bound } : yield* placeLinear(task, options.device);
  const plan = planLinearTask(task, device);
  logRoute('linear', { device, plan, why });
  const launch = new LinearLaunch(task, device, plan);
  const work: DeviceWork = {
    shape,
    dtype,
    watch,
    launch: (locate, to, cell) => launch.call(weights, mapLinearInputs(inputs, locate), to, cell),
  };
  try {
    const out = ring ?? (call.onHost ? given : checkLinearOut(options.out, task, device));
    return yield* deliver(work, device, out, call.onHost);
  } finally {
    launch.end();
  }
}

/** Holds the operands, so that the caller may dispose of them while the call waits. */
function* withQuantized(
  weights: QuantizedWeights | QuantizedArray,
  call: LinearCall,
): Steps<unknown> {
  const uploaded = weights instanceof Weights;
  const described = uploaded ? weights : { ...weights, resident: false, promote: false };
  const task = checkLinearTask(call.inputs, described, call.options);
  const holding = uploaded ? weights.holding() : weights.bytes;
  const inputs = mapLinearInputs(call.inputs, (input) => (isTensor(input) ? hold(input) : input));
  try {
    const source = holding instanceof Storage ? holding.retain() : yield* lendBlocks(holding);
    return yield* multiplyQuantized({ ...call, inputs }, { ...task, inputs }, source);
  } finally {
    if (holding instanceof Storage) holding.release();
    mapLinearInputs(inputs, (input) => isTensor(input) && input.dispose());
  }
}

function* multiply(x: unknown, weights: unknown, options?: unknown): Steps<unknown> {
  const call = checkCall(x, weights, options);
  if (isQuantizedWeights(weights)) return yield* withQuantized(weights, call);
  if (isQuantized(weights)) return yield* withQuantized(checkQuantized(weights, 'weights'), call);
  return yield* withDense(x, weights, call);
}

type ToRing<R extends Result> = LinearOptions<Input, Ring<R>> & { out: Ring<R> };
type Options<G, R> = Omit<LinearOptions, 'gate' | 'residual'> & { gate?: G; residual?: R };
type Product<X, W, G, R> = MatmulResult<X | Exclude<W, Weights | QuantizedArray> | G | R>;

const [product, productSync] = twins(multiply);

/** The product, as a lease on a slot of the ring `out`. */
export function linear<R extends Result>(
  x: Input,
  weights: AnyWeights,
  options: ToRing<R>,
): Promise<Lease<R>>;
/** (act(gate) ⊙ x) weightsᵀ + residual, for x of shape [..., K] and weights of shape [N, K]. */
export function linear<
  X extends Input,
  W extends AnyWeights,
  G extends Input = never,
  R extends Input = never,
>(x: X, weights: W, options?: Options<G, R>): Promise<Product<X, W, G, R>>;
export function linear(x: Input, weights: AnyWeights, options?: unknown): Promise<unknown> {
  return product(x, weights, options);
}

export function linearSync<R extends Result>(
  x: Input,
  weights: AnyWeights,
  options: ToRing<R>,
): Lease<R>;
export function linearSync<
  X extends Input,
  W extends AnyWeights,
  G extends Input = never,
  R extends Input = never,
>(x: X, weights: W, options?: Options<G, R>): Product<X, W, G, R>;
export function linearSync(x: Input, weights: AnyWeights, options?: unknown): unknown {
  return productSync(x, weights, options);
}
