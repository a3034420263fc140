// lu, and the calls that factor a matrix for themselves: solve, inv, det, slogdet and rcond.
import { edited, planEdits } from '../../call/index.js';
import type { Job, Op, Operand, Output } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES } from '../../dtype.js';
import { requirePaired } from '../../labels.js';
import { checkChoice, checkFlag, type RawOptions } from '../../options.js';
import { luLatency, planLu, preferForLu } from '../../plan/lu.js';
import { LU_ROUTES, type LuOp, type LuPlan, type LuProblem } from '../../plan/lu-types.js';
import { SOLVE_ROUTES } from '../../plan/solve-types.js';
import type { LuArguments } from '../../runtime/operations.js';
import { batchAxesOf, checkSquare, elementsOf } from '../../shape.js';
import { switches } from '../../switches.js';
import { checkMinRcond, conditionArguments } from '../solve/condition.js';
import { countsOf, describedSides, layOutSolve, takeSides, unify } from '../solve/layout.js';
import type { SolveLayout } from '../solve/layout.js';
import { singular } from './failure.js';

/** As LuKind in native/core/lu_job.h. */
const KINDS = { solve: 0, inv: 1, det: 2, slogdet: 3, rcond: 4 };

type Kind = keyof typeof KINDS;

/** What the jobs of all of them share. */
function planning(problem: LuProblem): Pick<Job<LuPlan>, 'prefer' | 'plan' | 'latency'> {
  return {
    prefer: (traffic, cpu) => preferForLu(problem, traffic, cpu),
    plan: ({ facts }) => edited(planLu(problem, facts, switches()), planEdits.lu),
    latency: () => luLatency(problem.n),
  };
}

function luArguments(plan: LuPlan): LuArguments {
  return [
    LU_ROUTES.indexOf(plan.route),
    plan.stripRows,
    plan.stripThreads,
    plan.sharedRows,
    plan.mostBlocks,
    plan.panelWidth,
    plan.outerWidth,
    plan.batch,
    plan.tensorCores,
    plan.looksAhead,
  ];
}

function launcher(
  kind: Kind,
  problem: LuProblem,
  { batchSizes, varies }: Pick<SolveLayout, 'batchSizes' | 'varies'>,
  minRcond = 0,
): Job<LuPlan>['launch'] {
  const estimates = kind === 'rcond' || minRcond > 0;
  return (plan, { facts }) => [
    'general',
    [
      KINDS[kind],
      problem.n,
      problem.k,
      batchSizes.length,
      batchSizes,
      varies,
      DTYPE_CODES[problem.dtype],
      SOLVE_ROUTES.indexOf(plan.solveRoute),
      plan.groupSize,
      conditionArguments(minRcond, estimates && problem, facts),
      luArguments(plan),
      plan.fused,
    ],
  ];
}

/** Of a call that takes nothing but matrices, and solves nothing. */
function problemOf(op: LuOp, a: Operand, options: RawOptions): LuProblem {
  const dtype = checkMatrixType(a.dtype, 'a');
  const n = checkSquare(a.shape, 'a');
  const batch = elementsOf(batchAxesOf(a.shape));
  const route = checkChoice(options.route, LU_ROUTES, 'route');
  return { op, batch, matrices: batch, sides: batch, n, k: 0, dtype, judged: false, route };
}

const COMMON = { takesOrder: true, cpuRoutes: ['interleaved', 'panel'] };

export const LU: Op<LuPlan> = {
  ...COMMON,
  name: 'lu',
  arity: 1,
  settings: ['route'],
  check(take, [input], options) {
    const a = take.matrices(input, 'a', options);
    const problem = problemOf('lu', a, options);
    const { batch, n, dtype } = problem;
    return {
      inputs: [a],
      outputs: [
        { key: 'factor', shape: a.shape, dtype, mayBe: a, replacesCopy: true },
        { key: 'permutation', shape: a.shape.slice(0, -1), dtype: 'int32' },
        { key: 'info', shape: batchAxesOf(a.shape), dtype: 'int32' },
      ],
      items: n > 0 ? batch : 0,
      ...planning(problem),
      launch: (plan) => ['lu', [batch, n, DTYPE_CODES[dtype], luArguments(plan)]],
    };
  },
};

/** Its results are a float64 for each matrix, also for one of order 0. */
function measure(name: Kind, keys: readonly string[]): Op<LuPlan> {
  return {
    ...COMMON,
    name,
    arity: 1,
    settings: ['route'],
    check(take, [input], options) {
      const a = take.matrices(input, 'a', options);
      const problem = problemOf(name, a, options);
      const shape = batchAxesOf(a.shape);
      return {
        inputs: [a],
        outputs: keys.map((key): Output => ({ key, shape, dtype: 'float64' })),
        items: problem.batch,
        ...planning(problem),
        launch: launcher(name, problem, { batchSizes: [problem.batch], varies: [[true]] }),
      };
    },
  };
}

export const DET = measure('det', ['det']);
export const SLOGDET = measure('slogdet', ['sign', 'logAbs']);
export const RCOND = measure('rcond', ['rcond']);

function checkSystems(inputs: readonly Operand[], options: RawOptions): Job<LuPlan> {
  const [a, b] = [inputs[0], inputs.at(1)];
  const op = b ? 'solve' : 'inv';
  checkMatrixType(a.dtype, 'a');
  const layout = layOutSolve('a', a.shape, b?.shape, checkFlag(options.vector, 'vector'));
  const dtype = unify(inputs, layout);
  const minRcond = checkMinRcond(options.minRcond);
  const route = checkChoice(options.route, LU_ROUTES, 'route');
  const { n, k } = layout;
  const problem: LuProblem = { op, ...countsOf(layout), n, k, dtype, judged: minRcond > 0, route };
  return {
    inputs,
    outputs: [
      { key: b ? 'solution' : 'inverse', shape: layout.shape, dtype, mayBe: b ?? a },
      { key: 'info', shape: layout.batchShape, dtype: 'int32', report: true },
    ],
    // The matrices are judged even where there is nothing to solve.
    items: problem.matrices * n > 0 ? (layout.batchSizes[0] ?? 1) : 0,
    ...planning(problem),
    launch: launcher(op, problem, layout, minRcond),
    reject: (info, failed) => singular(op, a, minRcond, info, failed),
  };
}

export const SOLVE: Op<LuPlan> = {
  ...COMMON,
  name: 'solve',
  arity: 2,
  settings: ['vector', 'minRcond', 'route'],
  canReject: true,
  described: ['otherShape', 'otherDtype'],
  standIns: (a, options) => [[a, describedSides(a, options)]],
  check(take, args, options) {
    requirePaired(args[0], args[1], options);
    const a = take.matrices(args[0], 'a', options);
    return checkSystems([a, takeSides(take, args[1], 'b', a, options)], options);
  },
};

export const INV: Op<LuPlan> = {
  ...COMMON,
  name: 'inv',
  arity: 1,
  settings: ['minRcond', 'route'],
  canReject: true,
  check: (take, [a], options) => checkSystems([take.matrices(a, 'a', options)], options),
};
