// feedForward, moeRoute, moeFeedForward and their Sync twins.
import { functionsOf } from '../../call/awaited.js';
import type { Input } from '../../call/types.js';
import type { Weights } from '../../weights.js';
import { FEED_FORWARD } from './feed-forward.js';
import { MOE_FEED_FORWARD } from './moe-feed-forward.js';
import { MOE_ROUTE } from './moe-route.js';
import type { FeedForwardOptions, FeedForwardResult, MoeFeedForwardOptions } from './types.js';
import type { MoeFeedForwardResult, MoeRouteOptions, MoeRouteResult, Routing } from './types.js';

const [layer, layerSync] = functionsOf(FEED_FORWARD);
const [route, routeSync] = functionsOf(MOE_ROUTE);
const [mixture, mixtureSync] = functionsOf(MOE_FEED_FORWARD);

/** down(act(gate x) ⊙ up x) + residual, for x of shape [..., inputs]. */
export function feedForward<X extends Input, O extends FeedForwardOptions>(
  x: X,
  options: O,
): Promise<FeedForwardResult<X, O>> {
  return layer(x, options) as Promise<FeedForwardResult<X, O>>;
}

export function feedForwardSync<X extends Input, O extends FeedForwardOptions>(
  x: X,
  options: O,
): FeedForwardResult<X, O> {
  return layerSync(x, options) as FeedForwardResult<X, O>;
}

/** The topK most probable experts of each token of x [..., d], by a router [experts, d]. */
export function moeRoute<X extends Input, W extends Weights | Input, O extends MoeRouteOptions>(
  x: X,
  router: W,
  options: O,
): Promise<MoeRouteResult<X | W, O>> {
  return route(x, router, options) as Promise<MoeRouteResult<X | W, O>>;
}

export function moeRouteSync<X extends Input, W extends Weights | Input, O extends MoeRouteOptions>(
  x: X,
  router: W,
  options: O,
): MoeRouteResult<X | W, O> {
  return routeSync(x, router, options) as MoeRouteResult<X | W, O>;
}

/** Σ weight · expertScale[id] · down[id](act(gate[id] x) ⊙ up[id] x), over each token's choices. */
export function moeFeedForward<
  X extends Input,
  R extends Routing<Input, Input>,
  O extends MoeFeedForwardOptions,
>(x: X, routing: R, options: O): Promise<MoeFeedForwardResult<X, R, O>> {
  return mixture(x, routing, options) as Promise<MoeFeedForwardResult<X, R, O>>;
}

export function moeFeedForwardSync<
  X extends Input,
  R extends Routing<Input, Input>,
  O extends MoeFeedForwardOptions,
>(x: X, routing: R, options: O): MoeFeedForwardResult<X, R, O> {
  return mixtureSync(x, routing, options) as MoeFeedForwardResult<X, R, O>;
}
