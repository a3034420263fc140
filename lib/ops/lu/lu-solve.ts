// luSolve: the solve by the factor and the permutation that `lu` gave.
import { Operand, type Op } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES } from '../../dtype.js';
import { invalid } from '../../errors.js';
import { checkChoice, checkFlag } from '../../options.js';
import { preferForLu } from '../../plan/lu.js';
import { planTriangular } from '../../plan/solve.js';
import { SOLVE_ROUTES, type SolvePlan, type SolveRoute } from '../../plan/solve-types.js';
import { elementsOf, formatShape, sameShape, type Shape } from '../../shape.js';
import { switches } from '../../switches.js';
import { countsOf, describedSides, layOutSolve, takeSides, unify } from '../solve/layout.js';

export const LU_SOLVE: Op<SolvePlan> = {
  name: 'luSolve',
  arity: 3,
  settings: ['transpose', 'vector', 'route'],
  takesOrder: true,
  cpuRoutes: ['interleaved', 'panel'],
  described: ['otherShape', 'otherDtype'],
  standIns(factor, options) {
    const permutation = new Operand('permutation', factor.shape.slice(0, -1), 'int32');
    return [[factor, permutation, describedSides(factor, options)]];
  },
  check(take, args, options) {
    const factor = take.matrices(args[0], 'factor', options);
    const rows = factor.shape.slice(0, -1);
    const shape = (length: number): Shape => (length === elementsOf(rows) ? rows : [length]);
    const permutation = take.input(args[1], 'permutation', { shape }).restrictTo(['int32']);
    const b = takeSides(take, args[2], 'b', factor, options);
    checkMatrixType(factor.dtype, 'factor');
    const layout = layOutSolve(
      'factor',
      factor.shape,
      b.shape,
      checkFlag(options.vector, 'vector'),
    );
    if (!sameShape(permutation.shape, rows)) {
      const expected = `of shape ${formatShape(rows)}, to go with factor`;
      throw invalid('ERR_SHAPE', 'permutation', expected, formatShape(permutation.shape));
    }
    const dtype = unify([factor, b], layout);
    permutation.shared = factor.shared;
    const transpose = checkFlag(options.transpose, 'transpose');
    const route = checkChoice(options.route, SOLVE_ROUTES, 'route');
    const { n, k, batchSizes, varies } = layout;
    const problem = { op: 'solve', ...countsOf(layout), n, k, dtype, judged: false } as const;
    return {
      inputs: [factor, permutation, b],
      outputs: [{ key: 'solution', shape: layout.shape, dtype, mayBe: b }],
      items: k > 0 ? (batchSizes[0] ?? 1) : 0,
      prefer: (traffic, cpu) => preferForLu(problem, traffic, cpu, false),
      plan: ({ facts }) => planTriangular(problem, facts, switches(), route),
      launch(plan) {
        const index = SOLVE_ROUTES.indexOf(plan.route as SolveRoute);
        const type = DTYPE_CODES[dtype];
        return ['luSolve', [n, k, batchSizes.length, batchSizes, varies, type, index, transpose]];
      },
    };
  },
};
