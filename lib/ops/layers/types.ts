// What the layers take and give: moeRoute, moeFeedForward and feedForward.
import type { AnyWeights, Beside, FunctionOptions, Input } from '../../call/types.js';
import type { HostArray, HostOutput } from '../../host/types.js';
import type { RouterRoute } from '../../plan/experts.js';
import type { LinearRoute } from '../../plan/linear.js';
import type { MatmulRoute } from '../../plan/matmul-types.js';
import type { QuantizedArray } from '../../quantised/formats.js';
import type { Lease, Ring } from '../../ring/ring.js';
import type { Tensor } from '../../tensor.js';
import type { Weights } from '../../weights.js';
import type { Narrow, WithWeights } from '../linear/functions.js';
import type { MatmulSettings } from '../matmul/types.js';

type AnyOut = HostOutput | Tensor | Ring;

/** Each [..., topK]. */
export interface Routing<Ids = Tensor<'int32'>, Factors = Tensor<'float32'>> {
  ids: Ids;
  weights: Factors;
}

export interface MoeRouteMethodOptions<In = Tensor, Out = Tensor> {
  /** From 1 to 32, and at most the number of experts. */
  topK: number;
  /** Added to the mean square of a token. 1e-6 by default. */
  eps?: number;
  /** [d]: multiplies each normalised token. */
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
  route?: LinearRoute;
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

type RoutingIn<Inputs> = IfTensor<
  Inputs,
  Routing,
  Routing<HostArray<Int32Array>, HostArray<Float32Array>>
>;

export type MoeRouteResult<Inputs, O> = O extends { out: Ring<infer R> | { ids: Ring<infer R> } }
  ? Routing<Lease<R>, Beside<R, 'float32'>>
  : O extends { out: { weights: Ring<infer R> } }
    ? Routing<Beside<R, 'int32'>, Lease<R>>
    : RoutingIn<Inputs | Given<O, 'scale'>>;

export type MoeFeedForwardResult<X, R, O> = OrLease<
  O,
  IfTensor<R[keyof R] | Given<O, 'expertScale'>, Tensor, Narrow<WithWeights<X | Given<O, Gated>>>>
>;

type Product<X, O> = WithWeights<X | Given<O, Gated | 'residual'>>;

/** Whether float64 stays so rests on the weights' types, which `Weights` does not tell. */
export type FeedForwardResult<X, O> = OrLease<O, Product<X, O> | Narrow<Product<X, O>>>;
