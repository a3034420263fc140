// The four solves, which differ in their operands and options, and in the kind of their native job.
import { edited, planEdits } from '../../call/index.js';
import type { Job, Op, Operand, Operands, Output } from '../../call/index.js';
import { checkMatrixType, DTYPE_CODES } from '../../dtype.js';
import { requirePaired } from '../../labels.js';
import { checkChoice, checkFlag, type RawOptions } from '../../options.js';
import { preferForSolve } from '../../plan/placement.js';
import { planSolve } from '../../plan/solve.js';
import { SOLVE_ROUTES, SPD_ROUTES } from '../../plan/solve-types.js';
import type { SolveOp, SolvePlan, SolveProblem } from '../../plan/solve-types.js';
import { choleskyLatency } from '../../plan/transfer.js';
import { switches } from '../../switches.js';
import { notPositiveDefinite } from '../cholesky/failure.js';
import { checkFactoring, FACTORING_NAMES, factoringArguments } from '../cholesky/op.js';
import { symmetryScreen } from '../cholesky/op.js';
import { checkMinRcond, conditionArguments } from './condition.js';
import { countsOf, describedSides, layOutSolve, takeSides, unify } from './layout.js';

/** As SolveKind in native/core/solve_job.h. */
const KINDS = { solve: 0, invert: 1, apart: 2, fused: 3, refined: 4 };
/** As System in native/core/solve.h. */
const SYSTEMS = { plain: 0, transposed: 1, factored: 2 };

function kindOf({ op, k }: SolveProblem, { route }: SolvePlan): number {
  if (op !== 'solveSpd') return op === 'choleskyInverse' ? KINDS.invert : KINDS.solve;
  return k > 0 && (route === 'fused' || route === 'refined') ? KINDS[route] : KINDS.apart;
}

function systemOf(op: SolveOp, transpose: boolean): number {
  if (op !== 'solveTriangular') return SYSTEMS.factored;
  return transpose ? SYSTEMS.transposed : SYSTEMS.plain;
}

/** A planner's sizes are at least 1. */
function plannable(problem: SolveProblem): SolveProblem {
  if (problem.k > 0) return problem;
  const batch = problem.batch || 1;
  return { ...problem, batch, matrices: batch, sides: batch, n: problem.n || 1, k: 1 };
}

function checkSolve(
  op: SolveOp,
  take: Operands,
  inputs: readonly Operand[],
  options: RawOptions,
): Job<SolvePlan> {
  const [t, b] = [inputs[0], inputs.at(1)];
  const own = checkMatrixType(t.dtype, t.name);
  const layout = layOutSolve(t.name, t.shape, b?.shape, checkFlag(options.vector, 'vector'));
  const dtype = unify(inputs, layout);
  const { n, k, batchSizes, batchShape, varies } = layout;
  const upper = checkFlag(options.upper, 'upper');
  const system = systemOf(op, checkFlag(options.transpose, 'transpose'));
  const factoring = op === 'solveSpd' ? checkFactoring(take, own, options) : undefined;
  const minRcond = checkMinRcond(options.minRcond);
  const { batch, matrices, sides } = countsOf(layout);
  const problem: SolveProblem = {
    op,
    batch,
    matrices,
    sides,
    n,
    k,
    dtype,
    upper,
    precision: factoring?.precision ?? 'full',
    jittered: factoring?.jitter !== undefined,
    judged: minRcond > 0,
    route: checkChoice(options.route, factoring ? SPD_ROUTES : SOLVE_ROUTES, 'route'),
  };
  const outputs: Output[] = [{ key: 'solution', shape: layout.shape, dtype, mayBe: b ?? t }];
  if (factoring) outputs.push({ key: 'info', shape: batchShape, dtype: 'int32', report: true });
  // solveSpd judges its matrices even where there is nothing to solve.
  const hasWork = k > 0 || (factoring !== undefined && matrices * n > 0);
  return {
    inputs,
    outputs,
    items: hasWork ? (batchSizes[0] ?? 1) : 0,
    prefer: (traffic, cpu) => preferForSolve(problem, traffic, cpu),
    plan: ({ facts }) => edited(planSolve(plannable(problem), facts, switches()), planEdits.solve),
    launch: (plan, { facts }) => [
      'solve',
      [
        kindOf(problem, plan),
        n,
        k,
        batchSizes.length,
        batchSizes,
        varies,
        DTYPE_CODES[dtype],
        upper,
        system,
        // The routes that factor and solve at once are none of these, and ignore it.
        Math.max((SOLVE_ROUTES as readonly string[]).indexOf(plan.route), 0),
        plan.groupSize,
        factoring && plan.cholesky ? factoringArguments(factoring, plan.cholesky) : [],
        factoring ? conditionArguments(minRcond, minRcond > 0 && problem, facts) : [],
      ],
    ],
    latency: (plan) => choleskyLatency(n, plan.cholesky),
    screen: factoring && symmetryScreen(factoring.symmetryTolerance, matrices, n, dtype),
    reject: (info, failed) =>
      notPositiveDefinite(info, failed, {
        call: op,
        subject: t.name,
        members: batchShape,
        suspects: [{ operand: t, part: upper ? 'upper' : 'lower' }],
        advisesJitter: !problem.jittered,
        minRcond: info[failed[0]] > n ? minRcond : undefined,
      }),
  };
}

/** `first` names the matrices. */
function solveOp(name: SolveOp, first: string, settings: readonly string[]): Op<SolvePlan> {
  const hasSides = name !== 'choleskyInverse';
  return {
    name,
    arity: hasSides ? 2 : 1,
    settings,
    takesOrder: true,
    canReject: name === 'solveSpd',
    cpuRoutes: ['interleaved', 'panel'],
    described: hasSides ? ['otherShape', 'otherDtype'] : [],
    standIns: (t, options) => [[t, describedSides(t, options)]],
    check(take, args, options) {
      if (hasSides) requirePaired(args[0], args[1], options);
      const t = take.matrices(args[0], first, options);
      const inputs = hasSides ? [t, takeSides(take, args[1], 'b', t, options)] : [t];
      return checkSolve(name, take, inputs, options);
    },
  };
}

const SIDES_NAMES = ['upper', 'vector', 'route'];

export const CHOLESKY_SOLVE = solveOp('choleskySolve', 'factor', SIDES_NAMES);
export const SOLVE_TRIANGULAR = solveOp('solveTriangular', 't', ['transpose', ...SIDES_NAMES]);
export const CHOLESKY_INVERSE = solveOp('choleskyInverse', 'factor', ['upper', 'route']);
export const SOLVE_SPD = solveOp('solveSpd', 'a', [...FACTORING_NAMES, 'vector', 'minRcond']);
