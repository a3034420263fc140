// Cholesky, and the part of it that solveSpd shares.
import { edited, planEdits, type Op, type Operands } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES, EPSILON, type MatrixType } from '../../dtype.js';
import { requirePaired } from '../../labels.js';
import { checkChoice, checkFlag, type RawOptions } from '../../options.js';
import { planCholesky } from '../../plan/cholesky.js';
import { preferForCholesky } from '../../plan/placement.js';
import { choleskyLatency } from '../../plan/transfer.js';
import { CHOLESKY_ROUTES, PLANNED_PRECISIONS, PRECISIONS } from '../../plan/types.js';
import type { CholeskyPlan, Precision } from '../../plan/types.js';
import { refuseInCapture } from '../../runtime/capture.js';
import type { FactoringArguments, Launch } from '../../runtime/operations.js';
import { batchAxesOf, checkSquare, elementsOf } from '../../shape.js';
import { switches } from '../../switches.js';
import { notPositiveDefinite } from './failure.js';
import { checkJitter, type Jitter } from './jitter.js';

export const FACTORING_NAMES = ['upper', 'precision', 'jitter', 'checkSymmetric', 'route'];

/** In units of ε, relative to the diagonal: room for a product that was summed in two orders. */
export const SYMMETRY_TOLERANCE = 64;

/** How matrices are to be factored. */
export interface Factoring {
  readonly precision: Precision;
  readonly jitter: Jitter | undefined;
  /** Negative for no check. */
  readonly symmetryTolerance: number;
}

/** `dtype` is the one that the matrices came in, as its rounding sets the tolerances. */
export function checkFactoring(take: Operands, dtype: MatrixType, options: RawOptions): Factoring {
  const checkSymmetric = checkFlag(options.checkSymmetric, 'checkSymmetric');
  const precision = checkChoice(options.precision, PRECISIONS, 'precision') ?? 'full';
  const jitter = checkJitter(options.jitter, dtype);
  if (take.forMethod) {
    const why = 'what it does next depends on the data';
    if (jitter) refuseInCapture('the option jitter', why);
    if (checkSymmetric) refuseInCapture('the option checkSymmetric', why);
    if (precision !== 'full') refuseInCapture("a precision other than 'full'", why);
  }
  const symmetryTolerance = checkSymmetric ? SYMMETRY_TOLERANCE * EPSILON[dtype] : -1;
  return { precision, jitter, symmetryTolerance };
}

export function factoringArguments(factoring: Factoring, plan: CholeskyPlan): FactoringArguments {
  const { jitter, symmetryTolerance } = factoring;
  return [
    CHOLESKY_ROUTES.indexOf(plan.route),
    PLANNED_PRECISIONS.indexOf(plan.precision),
    plan.resident,
    plan.hopper,
    plan.cublasLt,
    plan.tensorCores,
    plan.panelTiles,
    plan.groupSize,
    plan.int8Tiles,
    jitter ? [jitter.tries, jitter.start, jitter.factor] : [0, 0, 0],
    symmetryTolerance,
  ];
}

/** A GPU sees one chunk of host data at a time, so it would refuse after writing results. */
export function symmetryScreen(
  tolerance: number,
  batch: number,
  n: number,
  dtype: MatrixType,
): Launch | undefined {
  return tolerance < 0 ? undefined : ['checkSymmetric', [batch, n, DTYPE_CODES[dtype], tolerance]];
}

export const CHOLESKY: Op<CholeskyPlan> = {
  name: 'cholesky',
  arity: 1,
  settings: FACTORING_NAMES,
  takesOrder: true,
  canReject: true,
  cpuRoutes: ['interleaved', 'panel'],
  check(take, [input], options) {
    requirePaired(input);
    const a = take.matrices(input, 'a', options);
    const upper = checkFlag(options.upper, 'upper');
    const route = checkChoice(options.route, CHOLESKY_ROUTES, 'route');
    const dtype = checkMatrixType(a.dtype, 'a');
    const n = checkSquare(a.shape, 'a');
    const factoring = checkFactoring(take, dtype, options);
    const { precision, jitter, symmetryTolerance } = factoring;
    const members = batchAxesOf(a.shape);
    const batch = elementsOf(members);
    const problem = { batch: batch || 1, n: n || 1, dtype, upper, precision, route };
    return {
      inputs: [a],
      outputs: [
        { key: 'factor', shape: a.shape, dtype, mayBe: a, replacesCopy: true },
        { key: 'info', shape: members, dtype: 'int32', report: true },
        { key: 'jitter', shape: members, dtype: 'float64', report: true, unwritten: !jitter },
      ],
      items: n > 0 ? batch : 0,
      prefer: (_, cpu) => preferForCholesky({ batch, n, dtype }, cpu),
      plan: ({ facts }) => edited(planCholesky(problem, facts, switches()), planEdits.cholesky),
      launch: (plan) => [
        'cholesky',
        [batch, n, DTYPE_CODES[dtype], upper, factoringArguments(factoring, plan)],
      ],
      latency: (plan) => choleskyLatency(n, plan),
      screen: symmetryScreen(symmetryTolerance, batch, n, dtype),
      reject: (info, failed) =>
        notPositiveDefinite(info, failed, {
          call: 'cholesky',
          subject: 'a',
          members,
          suspects: [{ operand: a, part: upper ? 'upper' : 'lower' }],
          advisesJitter: !jitter,
        }),
    };
  },
};
