// topK: the k greatest or least of each row.
import type { Op } from '../../call/index.js';
import { DTYPE_CODES } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkChoice, checkFlag } from '../../options.js';
import { planTopK, type TopKPlan } from '../../plan/top-k.js';
import { elementsOf, formatShape, isCount } from '../../shape.js';

export const TOP_K: Op<TopKPlan> = {
  name: 'topK',
  arity: 2,
  settings: ['largest', 'route'],
  cpuRoutes: ['select'],
  described: ['k'],
  standIns: (x, { k }) => [[x, k]],
  check(take, [input, k], options) {
    const x = take.input(input, 'x');
    const route = checkChoice(options.route, ['select', 'merge'] as const, 'route');
    const largest = options.largest === undefined || checkFlag(options.largest, 'largest');
    const width = x.shape.at(-1);
    if (width === undefined || width > 2 ** 31) {
      const expected = 'of rank 1 or more, with a last axis of 2^31 or less';
      throw invalid('ERR_SHAPE', 'x', expected, formatShape(x.shape));
    }
    if (!isCount(k) || k > width) {
      const expected = `an integer from 0 to ${width}, the last axis of ${formatShape(x.shape)}`;
      throw invalid('ERR_SHAPE', 'k', expected, describe(k));
    }
    const batch = x.shape.slice(0, -1);
    const [rows, shape] = [elementsOf(batch), [...batch, k + 0]];
    return {
      inputs: [x],
      outputs: [
        { key: 'values', shape, dtype: x.dtype, mayOverlapOnHost: true },
        { key: 'indices', shape, dtype: 'int32', mayOverlapOnHost: true },
      ],
      items: k > 0 ? rows : 0,
      plan: (device) => planTopK(route, device.facts),
      launch: () => ['topK', [rows, width, k, DTYPE_CODES[x.dtype], largest]],
    };
  },
};
