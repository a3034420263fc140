// feedForward, moeRoute, moeFeedForward and their Sync twins, and what they take and give.
import { functionsOf } from '../../call/awaited.js';
import type { AnyWeights, Beside, FunctionOptions, HostArray } from '../../call/types.js';
import type { HostOutput, Input, Lease, QuantizedArray, Returned, Ring } from '../../call/types.js';
import type { Tensor, Weights } from '../../call/types.js';
import type { RouterRoute } from '../../plan/experts.js';
import type { LinearRoute } from '../../plan/linear.js';
import type { MatmulRoute } from '../../plan/matmul-types.js';
import type { Narrow, WithWeights } from '../linear/functions.js';
import type { MatmulSettings } from '../matmul/functions.js';
import { FEED_FORWARD } from './feed-forward.js';
import { MOE_FEED_FORWARD } from './moe-feed-forward.js';
import { MOE_ROUTE } from './moe-route.js';

type AnyOut = HostOutput | Tensor | Ring;

/** Each [..., topK]. */
export interface Routing<Ids = Tensor<'int32'>, Factors = Tensor<'float32'>> {
  ids: Ids;
  weights: Factors;
}

export interface MoeRouteMethodOptions<In = Tensor, Out = Tensor> {
  /** From 1 to 32, and at most the number of experts. */
  topK: number;
  /** By default a token is scaled to unit length, as in Gemma 4. Mixtral and Qwen3 need `false`. */
  normalize?: boolean;
  /** Added to the mean square of a token. 1e-6 by default. */
  eps?: number;
  /** [d]: multiplies each token, after any normalising. */
  scale?: In;
  route?: RouterRoute;
  out?: Partial<Routing<Out, Out>>;
}

export interface MoeRouteOptions
  extends Omit<MoeRouteMethodOptions<Input>, 'out'>, FunctionOptions {
  /** A ring by itself takes the ids. */
  out?: Partial<Routing<AnyOut, AnyOut>> | Ring;
}

/** `gate` and `up`, or else `gateUp`; and `down`. */
export interface GatedWeights<W = Weights | Tensor> {
  /** [width, inputs], as is `up`. */
  gate?: W;
  up?: W;
  /** [2 width, inputs]: the gate's rows, then up's. */
  gateUp?: W;
  /** [outputs, width] */
  down: W;
  activation?: MatmulSettings['activation'];
}

/** Each of the weights is a stack, with the experts on a first axis. */
export interface MoeFeedForwardMethodOptions<
  In = Tensor,
  W = Weights | Tensor,
  Out = Tensor,
> extends GatedWeights<W> {
  /** [experts]: multiplies each expert's result. */
  expertScale?: In;
  /** Added to the result, to whose shape it broadcasts. */
  residual?: In;
  route?: LinearRoute;
  /** The residual itself, or memory disjoint from every operand. */
  out?: Out;
}

export interface MoeFeedForwardOptions
  extends MoeFeedForwardMethodOptions<Input, AnyWeights, AnyOut>, FunctionOptions {}

export interface FeedForwardMethodOptions<
  In = Tensor,
  W = Weights | Tensor,
  Out = Tensor,
> extends GatedWeights<W> {
  /** Added to the result, to whose shape it broadcasts. */
  residual?: In;
  /** Forces the route of every product: linear's for quantised weights, matmul's for dense ones. */
  route?: LinearRoute | MatmulRoute;
  /** The residual itself, or memory disjoint from every operand. */
  out?: Out;
}

export interface FeedForwardOptions
  extends FeedForwardMethodOptions<Input, AnyWeights, AnyOut>, FunctionOptions {}

/** The union of the types that `Options` has for the keys. */
type Given<Options, Keys> = Exclude<
  Options[Keys & keyof Options],
  Weights | QuantizedArray | undefined
>;

type IfTensor<Inputs, Then, Else> = [Extract<Inputs, Tensor>] extends [never] ? Else : Then;

type OrLease<Options, Result> = Options extends { out: Ring<infer R> } ? Lease<R> : Result;
type Gated = 'gate' | 'up' | 'gateUp' | 'down';

type HostRouting = Routing<HostArray<Int32Array>, HostArray<Float32Array>>;

export type MoeRouteResult<Inputs, O> = O extends { out: Ring<infer R> | { ids: Ring<infer R> } }
  ? Routing<Lease<R>, Beside<R, 'float32'>>
  : O extends { out: { weights: Ring<infer R> } }
    ? Routing<Beside<R, 'int32'>, Lease<R>>
    : IfTensor<Inputs | Given<O, 'scale'>, Routing, HostRouting>;

export type MoeFeedForwardResult<X, R, O> = OrLease<
  O,
  IfTensor<R[keyof R] | Given<O, 'expertScale'>, Tensor, Narrow<Product<X, O>>>
>;

type Product<X, O> = WithWeights<X | Given<O, Gated | 'residual'>>;

/** Whether float64 stays so rests on the weights' types, which `Weights` does not tell. */
export type FeedForwardResult<X, O> = OrLease<O, Product<X, O> | Narrow<Product<X, O>>>;

export type FeedForward<Mode = 'async'> = <X extends Input, O extends FeedForwardOptions>(
  x: X,
  options: O,
) => Returned<FeedForwardResult<X, O>, Mode>;

export type MoeRoute<Mode = 'async'> = <
  X extends Input,
  W extends Weights | Input,
  O extends MoeRouteOptions,
>(
  x: X,
  router: W,
  options: O,
) => Returned<MoeRouteResult<X | W, O>, Mode>;

export type Mixture<Mode = 'async'> = <
  X extends Input,
  R extends Routing<Input, Input>,
  O extends MoeFeedForwardOptions,
>(
  x: X,
  routing: R,
  options: O,
) => Returned<MoeFeedForwardResult<X, R, O>, Mode>;

/** down(act(gate x) ⊙ up x) + residual, for x of shape [..., inputs]. */
export const [feedForward, feedForwardSync] = functionsOf<FeedForward, FeedForward<'sync'>>(
  FEED_FORWARD,
);

/** The topK most probable experts of each token of x [..., d], by a router [experts, d]. */
export const [moeRoute, moeRouteSync] = functionsOf<MoeRoute, MoeRoute<'sync'>>(MOE_ROUTE);

/** Σ weight · expertScale[id] · down[id](act(gate[id] x) ⊙ up[id] x), over each token's choices. */
export const [moeFeedForward, moeFeedForwardSync] = functionsOf<Mixture, Mixture<'sync'>>(
  MOE_FEED_FORWARD,
);
