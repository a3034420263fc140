// The dense product: by itself, and as a part of linear and feedForward.
import { describedOther, edited, Operand, planEdits } from '../../call/index.js';
import type { Described, Job, Op, Operands } from '../../call/index.js';
import type { Device } from '../../device.js';
import { DTYPE_CODES, widestType } from '../../dtype.js';
import { checkChoice, checkFlag, checkNumber, type RawOptions } from '../../options.js';
import { planMatmul } from '../../plan/matmul.js';
import { MATMUL_PRECISIONS, MATMUL_ROUTES } from '../../plan/matmul-types.js';
import type { MatmulPlan, MatmulProblem } from '../../plan/matmul-types.js';
import { preferForMatmul } from '../../plan/placement.js';
import { DENSE_ROWS } from '../../plan/shards.js';
import type { LayoutArguments, Operations } from '../../runtime/operations.js';
import { checkShape, elementsOf } from '../../shape.js';
import { switches } from '../../switches.js';
import { layOut, type Factors, type Layout, type Strides } from './layout.js';

export const MATMUL_CPU_ROUTES = ['interleaved', 'panel'];

/** In the order of Activation in native/core/product.h. */
export const ACTIVATIONS = ['silu', 'gelu'] as const;
export type Activation = (typeof ACTIVATIONS)[number];

export function checkActivation({ activation }: RawOptions): Activation {
  return checkChoice(activation, ACTIVATIONS, 'activation') ?? 'silu';
}

/** Unlike a planner's, its `batch`, `m` or `n` may be 0. */
export interface DenseProduct extends MatmulProblem {
  readonly layout: Layout;
  readonly factors: Factors<Described>;
  readonly symmetric: boolean;
  /** An item is a row of `a`. Otherwise it is a step of the first batch axis. */
  readonly byRows?: boolean;
  readonly alpha: number;
  readonly beta: number;
  readonly activation: Activation;
}

/** With `same`, a and b are one array. */
export function checkDenseProduct(
  factors: Factors<Described>,
  options: RawOptions,
  same = false,
): DenseProduct {
  const { a, b, gate, residual } = factors;
  const dtype = widestType([a, b, gate, residual]);
  const route = checkChoice(options.route, MATMUL_ROUTES, 'route');
  const shapes = { a: a.shape, b: b.shape, gate: gate?.shape, residual: residual?.shape };
  const transposeA = checkFlag(options.transposeA, 'transposeA');
  const transposeB = checkFlag(options.transposeB, 'transposeB');
  const layout = layOut(shapes, { transposeA, transposeB, keepMembers: route === 'tiny' });
  return {
    batch: elementsOf(layout.batchSizes),
    m: layout.m,
    n: layout.n,
    k: layout.k,
    dtype,
    dtypes: { a: a.dtype, b: b.dtype, residual: residual?.dtype } as MatmulProblem['dtypes'],
    gated: gate !== undefined,
    symmetric: same && transposeA !== transposeB && !gate,
    precision: checkChoice(options.precision, MATMUL_PRECISIONS, 'precision') ?? 'full',
    route,
    layout,
    factors,
    alpha: checkNumber(options.alpha, 'alpha') ?? 1,
    beta: checkNumber(options.beta, 'beta') ?? 1,
    activation: checkActivation(options),
  };
}

export function planDenseProduct(product: DenseProduct, { facts }: Device): MatmulPlan {
  const { batch, m, n } = product;
  const problem =
    batch * m * n > 0 ? product : { ...product, batch: batch || 1, m: m || 1, n: n || 1 };
  return edited(planMatmul(problem, facts, switches()), planEdits.matmul);
}

function layoutArguments({ dtype }: Described, { row, column, batch }: Strides): LayoutArguments {
  return [DTYPE_CODES[dtype], row, column, batch];
}

/** `paired` says that b is a batch of two that lie apart. */
export function denseArguments(
  product: DenseProduct,
  plan: MatmulPlan,
  paired = false,
): Operations['matmul'] {
  const { layout } = product;
  const { a, b, gate, residual } = product.factors;
  return [
    product.m,
    product.n,
    product.k,
    layout.batchSizes.length,
    layout.batchSizes,
    DTYPE_CODES[product.dtype],
    layoutArguments(a, layout.a),
    gate ? [true, layoutArguments(gate, layout.a)] : [false],
    layoutArguments(b, paired ? { ...layout.b, batch: [0] } : layout.b),
    residual ? [true, layoutArguments(residual, layout.residual)] : [false],
    product.byRows ?? false,
    paired,
    product.alpha,
    product.beta,
    ACTIVATIONS.indexOf(product.activation),
    product.symmetric,
    MATMUL_ROUTES.indexOf(plan.route),
    MATMUL_PRECISIONS.indexOf(plan.precision),
    plan.hopper,
    plan.cublasLt,
    plan.tensorCores,
    plan.groupSize,
    plan.tileRows,
    plan.tileColumns,
    plan.splits,
  ];
}

/** The operands that go with a and b as options. */
export function takeFused(take: Operands, options: RawOptions): Partial<Factors<Operand>> {
  const { gate, residual } = options;
  return { gate: take.optional(gate, 'gate'), residual: take.optional(residual, 'residual') };
}

export function itemsOf({ layout, byRows }: DenseProduct): number {
  if (elementsOf(layout.shape) === 0) return 0;
  return byRows ? layout.m : (layout.batchSizes[0] ?? 1);
}

export function matmulJob(
  factors: Factors<Operand>,
  check: (same: boolean) => DenseProduct,
): Job<MatmulPlan> {
  const { a, b, gate, residual } = factors;
  for (const factor of [a, b, gate, residual]) factor?.requireFloats();
  const product = check(a.isSameArrayAs(b));
  const { layout, dtype, byRows } = product;
  a.shared = layout.a.batch[0] === 0;
  b.shared = byRows || layout.b.batch[0] === 0;
  if (gate) gate.shared = a.shared;
  if (residual) residual.shared = (byRows ? layout.residual.row : layout.residual.batch[0]) === 0;
  return {
    inputs: [a, gate, b, undefined, residual],
    outputs: [{ key: 'product', shape: layout.shape, dtype, mayBe: residual }],
    items: itemsOf(product),
    prefer: (traffic, cpu) => preferForMatmul(product, traffic, cpu),
    plan: (device) => planDenseProduct(product, device),
    launch: (plan) => ['matmul', denseArguments(product, plan)],
    grain: byRows ? () => DENSE_ROWS : undefined,
  };
}

/** For `explain`: a gate like `a`, if the option asks for one. */
export function describedGate(a: Operand, options: RawOptions): Operand | undefined {
  return checkFlag(options.gate, 'gate') ? new Operand('gate', a.shape, a.dtype) : undefined;
}

export const MATMUL: Op<MatmulPlan> = {
  name: 'matmul',
  arity: 2,
  settings: ['transposeA', 'transposeB', 'alpha', 'beta', 'activation', 'precision', 'route'],
  operandOptions: ['gate', 'residual'],
  cpuRoutes: MATMUL_CPU_ROUTES,
  described: ['otherShape', 'otherDtype', 'gate', 'residualShape', 'sameArray'],
  standIns(a, options) {
    const { residualShape: given } = options;
    const shape = given === undefined ? undefined : checkShape(given, 'residualShape');
    const residual = shape && new Operand('residual', shape, a.dtype);
    const b = describedOther(a, options);
    if (checkFlag(options.sameArray, 'sameArray')) a.given = b.given = a;
    return [[a, b], { gate: describedGate(a, options), residual }];
  },
  check(take, [a, b], options) {
    const factors = { a: take.input(a, 'a'), b: take.input(b, 'b'), ...takeFused(take, options) };
    return matmulJob(factors, (same) => checkDenseProduct(factors, options, same));
  },
};
