// Chooses the routes of a mixture of experts, and the tiles of its products.
import { invalid } from '../errors.js';
import { DEFAULT_SWITCHES } from '../switches.js';
import { checkLinearRoute, chooseLinearRoute, type LinearRoute } from './linear.js';
import { isOff } from './switched.js';
import type { DeviceFacts } from './types.js';

/** kMostExperts and kMostChosen of native/core/experts.h. */
export const MOST_EXPERTS = 4096;
export const MOST_CHOSEN = 32;

export const ROUTER_ROUTES = ['rows', 'fused'] as const;

export type RouterRoute = (typeof ROUTER_ROUTES)[number];

export interface RouterPlan {
  readonly route: RouterRoute;
  readonly reason: string;
}

export function planRouter(forced: RouterRoute | undefined, facts: DeviceFacts): RouterPlan {
  const plan: RouterPlan =
    facts.kind === 'cpu'
      ? { route: 'rows', reason: `threads share the scores, ${facts.simd} kernels` }
      : { route: 'fused', reason: 'one launch normalises, scores and chooses' };
  if (forced === undefined || forced === plan.route) return plan;
  throw invalid('ERR_OPTION', 'route', `'${plan.route}' on ${facts.id}`, `'${forced}'`);
}

/** Each size is at least 1. */
export interface ExpertsProblem {
  readonly tokens: number;
  readonly experts: number;
  readonly topK: number;
  readonly route?: LinearRoute;
}

/** ExpertsPlan of native/core/experts.h, and the reason for it. */
export interface ExpertsPlan {
  readonly route: LinearRoute;
  /** Tensor: products may use wgmma and bulk copies. */
  readonly hopper: boolean;
  /** Gate and up share a launch, if they have one quantised format. */
  readonly fused: boolean;
  /** Tensor: rows to a tile. 16, 64, or with hopper 128. */
  readonly tokens: number;
  /** Tokens in flight at once, which bounds the workspace. */
  readonly groupSize: number;
  readonly reason: string;
}

// A row is one choice of one token. These three count the mean rows of an expert.
/** So few rows seldom share an expert, so grouping them would save little reading. */
const GEMV_ROWS_UP_TO = 0.6;
const SMALL_TILES_UP_TO = 10;
const MEDIUM_TILES_UP_TO = 80;

const SMALL_TILE = 16;
const MEDIUM_TILE = 64;
const LARGE_TILE = 128;

/** Rows in flight at once. */
const GROUP_ROWS = { cpu: 8192, cuda: 32768 };

function tileFor(meanRows: number, hopper: boolean): number {
  if (meanRows <= SMALL_TILES_UP_TO) return SMALL_TILE;
  return meanRows <= MEDIUM_TILES_UP_TO || !hopper ? MEDIUM_TILE : LARGE_TILE;
}

export function planExperts(
  problem: ExpertsProblem,
  facts: DeviceFacts,
  switches = DEFAULT_SWITCHES,
): ExpertsPlan {
  const { tokens, experts, topK, route: forced } = problem;
  checkLinearRoute(forced, facts);
  const groups = Math.ceil(tokens / Math.floor(GROUP_ROWS[facts.kind] / topK));
  const groupSize = Math.ceil(tokens / groups);
  const common = { hopper: false, fused: switches.fusion, tokens: SMALL_TILE, groupSize };
  if (facts.kind === 'cpu') {
    const reason = `tokens are grouped by expert, ${facts.simd} kernels`;
    return { ...common, route: 'rows', fused: true, reason };
  }
  const best = tokens * topK <= GEMV_ROWS_UP_TO * experts ? 'gemv' : 'tensor';
  const load = `${tokens * topK} choices among ${experts} experts`;
  const [route, chosen] = chooseLinearRoute(forced, [best, load], switches);
  const why = switches.fusion ? chosen : `${chosen}; gate and up apart, as ${isOff('fusion')}`;
  if (route === 'naive') return { ...common, route, reason: `${why}: the plainest kernel` };
  if (route === 'gemv') {
    return { ...common, route, reason: `${why}: each alone, bound by reading the weights` };
  }
  const { hopper } = facts;
  const tile = tileFor((groupSize * topK) / experts, hopper);
  const reason = `${why}: grouped by expert for the tensor cores, ${tile} rows to a tile`;
  return { ...common, route, hopper, tokens: tile, reason };
}
