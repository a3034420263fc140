// linear and its Sync twin, and what they and the method take.
import { functionsOf } from '../../call/awaited.js';
import type { AnyWeights, FunctionOptions, Input, Result, Widest } from '../../call/types.js';
import type { HostArray, HostInput, HostOutput } from '../../host/types.js';
import type { LinearRoute } from '../../plan/linear.js';
import type { MatmulRoute } from '../../plan/matmul-types.js';
import type { QuantizedArray } from '../../quantised/formats.js';
import type { Lease, Ring } from '../../ring/ring.js';
import type { Tensor } from '../../tensor.js';
import type { Weights } from '../../weights.js';
import type { MatmulMethodOptions } from '../matmul/types.js';
import { LINEAR } from './op.js';

export interface LinearMethodOptions<Input = Tensor, Out = Tensor> extends Pick<
  MatmulMethodOptions<Input, Out>,
  'gate' | 'activation' | 'residual' | 'out'
> {
  /** Forces a route: one of matmul's for dense weights. An error if the device lacks it. */
  route?: LinearRoute | MatmulRoute;
}

export interface LinearOptions<Input = HostInput | Tensor, Out = HostOutput | Tensor>
  extends LinearMethodOptions<Input, Out>, FunctionOptions {}

/** `Weights` do not tell their type, which may be the widest. */
export type WithWeights<Inputs> = Widest<Inputs> extends Tensor ? Tensor : Widest<Inputs>;
/** Quantised weights take float64 host data as float32. */
export type Narrow<Result> =
  Result extends HostArray<Float64Array> ? HostArray<Float32Array> : Result;

type ToRing<R extends Result> = LinearOptions<Input, Ring<R>> & { out: Ring<R> };
type Options<G, R> = Omit<LinearOptions, 'gate' | 'residual'> & { gate?: G; residual?: R };
type Product<X, W, G, R> = [W] extends [QuantizedArray]
  ? Narrow<WithWeights<X | G | R>>
  : [W] extends [Input]
    ? Widest<X | W | G | R>
    : WithWeights<X | Exclude<W, Weights | QuantizedArray> | G | R>;

const [product, productSync] = functionsOf(LINEAR);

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
