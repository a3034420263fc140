// choleskyUpdate: the factor of A ± X Xᵀ, from that of A.
import { describedOther, type Op } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES } from '../../dtype.js';
import { checkChoice, checkFlag } from '../../options.js';
import { planUpdate, UPDATE_ROUTES, updateLatency } from '../../plan/factors.js';
import type { FactorPlan, UpdateRoute } from '../../plan/factors.js';
import { preferForUpdate } from '../../plan/placement.js';
import { LAUNCH_MICROSECONDS } from '../../plan/transfer.js';
import { CHOLESKY_ROUTES } from '../../plan/types.js';
import { checkShape, elementsOf } from '../../shape.js';
import { notPositiveDefinite } from '../cholesky/failure.js';
import { layOutSolve, takeSides, unify } from '../solve/layout.js';

export const UPDATE: Op<FactorPlan> = {
  name: 'choleskyUpdate',
  arity: 2,
  settings: ['downdate', 'upper', 'vector', 'route'],
  takesOrder: true,
  canReject: true,
  cpuRoutes: ['panel'],
  described: ['otherShape', 'otherDtype'],
  standIns: (factor, options) => [
    [factor, describedOther(factor, options, factor.shape.slice(-1))],
  ],
  check(take, args, options) {
    const factor = take.matrices(args[0], 'factor', options);
    const x = takeSides(take, args[1], 'x', factor, options);
    const upper = checkFlag(options.upper, 'upper');
    const downdate = checkFlag(options.downdate, 'downdate');
    const vector = checkFlag(options.vector, 'vector');
    const route = checkChoice(options.route, UPDATE_ROUTES, 'route');
    checkMatrixType(factor.dtype, 'factor');

    const axes = vector || x.shape.length === 1 ? 1 : 2;
    const k = axes === 1 ? 1 : x.shape[x.shape.length - 1];
    // Unlike a solve, a change by no columns has a result.
    const columns = k === 0 ? [...x.shape.slice(0, -1), 1] : x.shape;
    const layout = layOutSolve('factor', factor.shape, columns, vector, 'x');
    const dtype = unify([factor, x], layout);
    const { n, batchSizes, varies } = layout;
    const members = layout.shape.slice(0, -axes);
    const shape = checkShape([...members, n, n], 'the result');
    const problem = { batch: elementsOf(members), n, k, dtype, route };
    return {
      inputs: [factor, x],
      outputs: [
        { key: 'factor', shape, dtype, mayBe: factor },
        { key: 'info', shape: members, dtype: 'int32', report: true },
      ],
      items: problem.batch * n > 0 ? (batchSizes[0] ?? 1) : 0,
      prefer: (traffic, cpu) => preferForUpdate(problem, traffic, cpu),
      plan: (device) => planUpdate(problem, device.facts),
      launch(plan) {
        const way = CHOLESKY_ROUTES.indexOf(plan.route as UpdateRoute);
        const sizes = [n, k, batchSizes.length, batchSizes] as const;
        return ['update', [...sizes, varies, DTYPE_CODES[dtype], upper, downdate, way]];
      },
      latency: () => LAUNCH_MICROSECONDS + updateLatency(problem),
      reject: (info, failed) =>
        notPositiveDefinite(info, failed, {
          call: 'choleskyUpdate',
          subject: `A ${downdate ? '−' : '+'} X Xᵀ`,
          members,
          suspects: [
            { operand: factor, part: upper ? 'upper' : 'lower' },
            { operand: x, part: axes === 1 ? 'vector' : 'matrix' },
          ],
        }),
    };
  },
};
