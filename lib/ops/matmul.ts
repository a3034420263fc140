// matmul and its Sync twin, for any mix of host data and tensors.
import { requireSameDevice } from '../devices.js';
import { toSource, type Source } from '../host/source.js';
import type { HostOutput } from '../host/types.js';
import { checkOptions } from '../options.js';
import { Ring, type Lease } from '../ring/ring.js';
import { twins, type Steps } from '../runtime/steps.js';
import { WATCH_NAMES, watchOf } from '../runtime/watch.js';
import { checkTensor, isTensor, type Tensor } from '../tensor.js';
import { matmulOnDevice } from './matmul-device.js';
import { matmulOnHost } from './matmul-host.js';
import { checkMatmulTask, inputsOf, isSameArray, listInputs, mapInputs } from './matmul-options.js';
import { MATMUL_METHOD_NAMES } from './matmul-options.js';
import type { InputName, MatmulCall, MatmulOptions, MatmulResult } from './matmul-options.js';
import { leaseProduct } from './matmul-ring.js';
import type { Input, Result } from './types.js';

const FUNCTION_OPTIONS = [...MATMUL_METHOD_NAMES, ...WATCH_NAMES, 'device'];

export function* matmulSteps(a: unknown, b: unknown, options?: unknown): Steps<unknown> {
  const raw = checkOptions(options, FUNCTION_OPTIONS, 'matmul');
  const watch = watchOf(raw);
  const given = inputsOf(a, b, raw);
  const first = listInputs(given).find((entry): entry is [InputName, Tensor] => isTensor(entry[1]));
  const inputs = mapInputs(given, (input, name) =>
    first && isTensor(input) ? checkTensor(input, name, first[1].device) : toSource(input, name),
  );
  const task = checkMatmulTask(inputs, raw, a === b || isSameArray(inputs.a, inputs.b));
  const call = { task, inputs, device: raw.device, watch };
  if (raw.out instanceof Ring) return yield* leaseProduct(call, first, raw.out as Ring);
  if (!first) return yield* matmulOnHost(call as MatmulCall<Source>, raw.out);
  const [name, { device }] = first;
  requireSameDevice(raw.device, device, name);
  return yield* matmulOnDevice(call, device, raw.out);
}

type ToRing<R extends Result> = MatmulOptions<Input, Ring<R>> & { out: Ring<R> };
type Options<G, R> = Omit<MatmulOptions<Input, HostOutput | Tensor>, 'gate' | 'residual'> & {
  gate?: G;
  residual?: R;
};

const [product, productSync] = twins(matmulSteps);

/** The product, as a lease on a slot of the ring `out`. */
export function matmul<R extends Result>(a: Input, b: Input, options: ToRing<R>): Promise<Lease<R>>;
/** alpha · op(act(gate) ⊙ a) op(b) + beta · residual. Vectors and batch axes are as in NumPy. */
export function matmul<
  A extends Input,
  B extends Input,
  G extends Input = never,
  R extends Input = never,
>(a: A, b: B, options?: Options<G, R>): Promise<MatmulResult<A | B | G | R>>;
export function matmul(a: Input, b: Input, options?: unknown): Promise<unknown> {
  return product(a, b, options);
}

export function matmulSync<R extends Result>(a: Input, b: Input, options: ToRing<R>): Lease<R>;
export function matmulSync<
  A extends Input,
  B extends Input,
  G extends Input = never,
  R extends Input = never,
>(a: A, b: B, options?: Options<G, R>): MatmulResult<A | B | G | R>;
export function matmulSync(a: Input, b: Input, options?: unknown): unknown {
  return productSync(a, b, options);
}
