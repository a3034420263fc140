// linear and its Sync twin, and what they and the method take.
import { functionsOf } from '../../call/awaited.js';
import type { AnyWeights, FunctionOptions, Fused, HostArray, HostInput } from '../../call/types.js';
import type { HostOutput, Input, Into, Lease, QuantizedArray, Result } from '../../call/types.js';
import type { Returned, Ring, Tensor, Weights, Widest } from '../../call/types.js';
import type { LinearRoute } from '../../plan/linear.js';
import type { MatmulRoute } from '../../plan/matmul-types.js';
import type { MatmulMethodOptions } from '../matmul/functions.js';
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

type Product<X, W, G, R> = [W] extends [QuantizedArray]
  ? Narrow<WithWeights<X | G | R>>
  : [W] extends [Input]
    ? Widest<X | W | G | R>
    : WithWeights<X | Exclude<W, Weights | QuantizedArray> | G | R>;

/** With a ring as `out`, the result is a lease on one of its slots. */
export interface Linear<Mode = 'async'> {
  <R extends Result>(
    x: Input,
    weights: AnyWeights,
    options: Into<LinearOptions, Ring<R>>,
  ): Returned<Lease<R>, Mode>;
  <X extends Input, W extends AnyWeights, G extends Input = never, R extends Input = never>(
    x: X,
    weights: W,
    options?: Fused<LinearOptions, G, R>,
  ): Returned<Product<X, W, G, R>, Mode>;
}

/** (act(gate) ⊙ x) weightsᵀ + residual, for x of shape [..., K] and weights of shape [N, K]. */
export const [linear, linearSync] = functionsOf<Linear, Linear<'sync'>>(LINEAR);
