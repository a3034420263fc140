// choleskyPivoted: a factor of low rank, of a positive semidefinite matrix.
import type { Op } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES, EPSILON } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkAmount, checkChoice, checkFlag } from '../../options.js';
import { PIVOTED_CPU_ROUTES, PIVOTED_ROUTES, pivotedLatency } from '../../plan/pivoted.js';
import { planPivoted, type PivotedPlan } from '../../plan/pivoted.js';
import { preferForWork } from '../../plan/placement.js';
import { LAUNCH_MICROSECONDS } from '../../plan/transfer.js';
import { batchAxesOf, checkShape, checkSquare, elementsOf, isCount } from '../../shape.js';

/** A term of a dot product waits for memory, about as long as this many operations of a product. */
const FLOPS_PER_TERM = 24;

function checkMaxRank(value: unknown): number {
  if (isCount(value) && value < 2 ** 31) return value + 0;
  throw invalid('ERR_OPTION', 'maxRank', 'an integer from 0 to 2^31 - 1', describe(value));
}

export const PIVOTED: Op<PivotedPlan> = {
  name: 'choleskyPivoted',
  arity: 1,
  settings: ['maxRank', 'tolerance', 'upper', 'checkFinite', 'route'],
  takesOrder: true,
  cpuRoutes: PIVOTED_CPU_ROUTES,
  check(take, [input], options) {
    const a = take.matrices(input, 'a', options);
    const dtype = checkMatrixType(a.dtype, 'a');
    const n = checkSquare(a.shape, 'a');
    const { maxRank = n, checkFinite = true } = options;
    const columns = checkMaxRank(maxRank);
    // No pivot passes the largest diagonal entry, so a tolerance above 1 acts as 1 does.
    const least = Math.min(checkAmount(options.tolerance, 'tolerance') ?? n * EPSILON[dtype], 1);
    const upper = checkFlag(options.upper, 'upper');
    const scans = checkFlag(checkFinite, 'checkFinite');
    const route = checkChoice(options.route, PIVOTED_ROUTES, 'route');
    const members = batchAxesOf(a.shape);
    const [batch, steps] = [elementsOf(members), Math.min(columns, n)];
    const problem = { batch, n, steps, dtype, route };
    const flops = (FLOPS_PER_TERM * batch * (n - (2 * steps) / 3) * steps ** 2) / 2;
    const latency = LAUNCH_MICROSECONDS + pivotedLatency(problem);
    return {
      inputs: [a],
      outputs: [
        { key: 'factor', shape: checkShape([...members, n, columns], 'the result'), dtype },
        { key: 'permutation', shape: [...members, n], dtype: 'int32' },
        { key: 'rank', shape: members, dtype: 'int32' },
      ],
      items: n > 0 ? batch : 0,
      prefer: (traffic, cpu) => preferForWork({ batch, flops, dtype, latency }, traffic, cpu),
      plan: (device) => planPivoted(problem, device.facts),
      launch: (plan) => [
        'pivoted',
        [
          batch,
          n,
          DTYPE_CODES[dtype],
          columns,
          least,
          upper,
          scans,
          [PIVOTED_ROUTES.indexOf(plan.route), plan.threads, plan.blocks],
        ],
      ],
      latency: () => latency,
    };
  },
};
