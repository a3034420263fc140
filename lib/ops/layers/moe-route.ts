// moeRoute: chooses the experts of each token, and their weights. An item is a token.
import type { Op, Operand } from '../../call/index.js';
import { DTYPE_CODES } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkChoice, checkCount, checkFlag } from '../../options.js';
import { MOST_CHOSEN, MOST_EXPERTS, planRouter, ROUTER_ROUTES } from '../../plan/experts.js';
import type { RouterPlan } from '../../plan/experts.js';
import { preferForLayer } from '../../plan/placement.js';
import { elementsOf, formatShape, requireShape } from '../../shape.js';
import { NARROW_TYPES, optionalType } from '../linear/product.js';
import { checkEps } from '../strided/reductions.js';
import { describedUpload, requireAxes, tokenAxes } from './gated-weights.js';

/** The CPU scores this many tokens together, and sums a short last group in another order. */
const GROUP_TOKENS = 1024;

/** The size of the first axis. */
export function checkExpertCount({ name, shape }: Operand): number {
  if (shape[0] <= MOST_EXPERTS) return shape[0];
  throw invalid('ERR_SHAPE', name, `of at most ${MOST_EXPERTS} experts`, formatShape(shape));
}

export const MOE_ROUTE: Op<RouterPlan> = {
  name: 'moeRoute',
  arity: 2,
  settings: ['topK', 'normalize', 'eps', 'route'],
  operandOptions: ['scale'],
  cpuRoutes: ['rows'],
  described: ['router', 'resident'],
  standIns: (x, options) => [[x, describedUpload('router', options)]],
  check(take, args, options) {
    const x = take.input(args[0], 'x').restrictTo(NARROW_TYPES);
    const router = take.weights(args[1], 'router').restrictTo(NARROW_TYPES);
    const scale = take.optional(options.scale, 'scale')?.restrictTo(NARROW_TYPES);
    if (router.format) {
      throw invalid('ERR_DTYPE', 'router', 'float32 or float16', `${router.format}; dequantize it`);
    }
    requireAxes(router, ['experts', 'd']);
    const leading = tokenAxes(x, router);
    const [tokens, d, experts] = [elementsOf(leading), router.shape[1], checkExpertCount(router)];
    if (scale) requireShape('scale', scale.shape, [d]);
    const topK = checkCount(options.topK, Math.min(experts, MOST_CHOSEN), 'topK');
    const route = checkChoice(options.route, ROUTER_ROUTES, 'route');
    const eps = checkEps(options.eps);
    const normalize = options.normalize === undefined || checkFlag(options.normalize, 'normalize');
    if (!normalize && options.eps !== undefined) {
      throw invalid('ERR_OPTION', 'eps', 'left out with normalize: false', describe(options.eps));
    }
    const shape = [...leading, topK];
    router.shared = true;
    if (scale) scale.shared = true;
    return {
      inputs: [x, router, scale],
      outputs: [
        { key: 'ids', shape, dtype: 'int32' },
        { key: 'weights', shape, dtype: 'float32' },
      ],
      items: tokens,
      prefer: (traffic, cpu) => preferForLayer(2 * tokens * experts * d, traffic, cpu),
      plan: (device) => planRouter(route, device.facts),
      launch() {
        const types = [DTYPE_CODES[x.dtype], DTYPE_CODES[router.dtype]] as const;
        return [
          'router',
          [tokens, d, experts, topK, ...types, optionalType(scale), eps, normalize],
        ];
      },
      grain: () => GROUP_TOKENS,
    };
  },
};
