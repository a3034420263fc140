// Decides whether the gate and up of a dense gated layer share a call.
import type { Switches } from '../switches.js';
import type { LinearPlan } from './linear.js';
import type { MatmulPlan } from './matmul-types.js';
import { DENSE_ROWS, QUANTISED_ROWS } from './shards.js';
import { isOff } from './switched.js';

export type ProductPlan = LinearPlan | MatmulPlan;

export interface FeedForwardPlan {
  /** That of the first product. */
  readonly route: ProductPlan['route'];
  /** Gate and up are one call. */
  readonly fused: boolean;
  /** Those of gate and up, which are one if they are fused, and then down's. */
  readonly products: readonly ProductPlan[];
  readonly reason: string;
}

export interface PairProblem {
  readonly sameType: boolean;
  /** One of them is quantised, and not resident. */
  readonly streamed: boolean;
  /** Alone, one of them would go to cuBLASLt. */
  readonly cublasLt: boolean;
}

/** Undefined if gate and up share a call. */
export function whyApart(pair: PairProblem, switches: Switches): string | undefined {
  const { sameType, streamed, cublasLt } = pair;
  if (!switches.fusion) return isOff('fusion');
  if (!sameType) return 'they differ in type';
  if (streamed) return 'they are streamed';
  return cublasLt ? 'cuBLASLt takes one at a time' : undefined;
}

/** The fewest items, of `tokens` each, that make whole tiles of rows and enough of them. */
export function grainOfLayer(tokens: number, anyDense: boolean): number {
  let items = 1;
  while ((items * tokens) % QUANTISED_ROWS !== 0) items *= 2;
  return anyDense ? items * Math.ceil(DENSE_ROWS / (items * tokens)) : items;
}

export function planFeedForward(
  products: readonly ProductPlan[],
  apart: string | undefined,
): FeedForwardPlan {
  const [first, down] = [products[0], products[products.length - 1]];
  const calls = apart === undefined ? 'in one call' : `in two calls, as ${apart}`;
  const reason = `gate and up ${calls} (${first.reason}); down on '${down.route}' (${down.reason})`;
  return { route: first.route, fused: apart === undefined, products, reason };
}
