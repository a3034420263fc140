// feedForward: gate and up into a workspace, then down, which applies the gate as it loads.
import type { Described, Op, Operand } from '../../call/index.js';
import type { Device } from '../../device.js';
import { widestType, type Dtype } from '../../dtype.js';
import type { RawOptions } from '../../options.js';
import { grainOfLayer, planFeedForward, whyApart } from '../../plan/feed-forward.js';
import type { FeedForwardPlan, ProductPlan } from '../../plan/feed-forward.js';
import { RUN_ALIGNMENT, type LinearPlan } from '../../plan/linear.js';
import type { MatmulPlan } from '../../plan/matmul-types.js';
import { preferForLayer } from '../../plan/placement.js';
import type { ProductArguments } from '../../runtime/operations.js';
import { elementsOf } from '../../shape.js';
import { switches } from '../../switches.js';
import { LINEAR_CPU_ROUTES } from '../linear/op.js';
import { checkDenseLinear, checkQuantisedProduct, NARROW_TYPES } from '../linear/product.js';
import { planQuantisedProduct, quantisedArguments, type LinearFactors } from '../linear/product.js';
import { denseArguments, itemsOf, planDenseProduct } from '../matmul/op.js';
import { checkGatedSizes, describedGated, GATED_NAMES, takeGated } from './gated-weights.js';

const FLOAT_TYPES: readonly Dtype[] = ['float32', 'float64', 'float16'];

interface StepProblem extends LinearFactors {
  /** A second matrix like `b` shares the step. Then `a` has two axes. */
  readonly paired?: boolean;
  /** Elements between the rows of `a`, and of the gate. */
  readonly gap?: number;
  /** Of the result. */
  readonly dtype: ReturnType<typeof widestType>;
}

/** One product of the layer. */
interface Step {
  /** Elements from one row of the result to the next. */
  readonly pitch: number;
  readonly items: number;
  plan(device: Device): ProductPlan;
  arguments(plan: ProductPlan, device: Device): ProductArguments;
}

function quantisedStep(problem: StepProblem, options: RawOptions): Step {
  const { b, paired, dtype } = problem;
  const promote = b.promote && !paired;
  const product = { ...checkQuantisedProduct(problem, options), dtype, promote };
  const pitch = (paired ? Math.ceil(product.n / RUN_ALIGNMENT) * RUN_ALIGNMENT : 0) + product.n;
  return {
    pitch,
    items: product.m,
    plan: (device) => planQuantisedProduct({ ...product, n: pitch }, device),
    arguments: (plan, device) => [
      true,
      quantisedArguments(product, plan as LinearPlan, device, paired),
    ],
  };
}

function denseStep({ paired, gap = 0, dtype, ...factors }: StepProblem, options: RawOptions): Step {
  const b = paired ? { shape: [2, ...factors.b.shape], dtype: factors.b.dtype } : factors.b;
  const checked = checkDenseLinear({ ...factors, b }, options);
  const product = { ...checked, dtype, byRows: paired || checked.byRows };
  const { layout, k } = product;
  // Each of these strides is a whole number of rows.
  const spaced = (stride: number): number => (stride / k) * (k + gap);
  [layout.a.row, layout.a.batch] = [spaced(layout.a.row), layout.a.batch.map(spaced)];
  return {
    pitch: product.n,
    items: itemsOf(product),
    plan: (device) => planDenseProduct(product, device),
    arguments: (plan) => [false, denseArguments(product, plan as MatmulPlan, paired)],
  };
}

export const FEED_FORWARD: Op<FeedForwardPlan> = {
  name: 'feedForward',
  arity: 1,
  settings: ['activation', 'route'],
  operandOptions: [...GATED_NAMES, 'residual'],
  cpuRoutes: LINEAR_CPU_ROUTES,
  described: [...GATED_NAMES, 'resident'],
  standIns: (x, options) => [[x], describedGated(options)],
  check(take, [input], options) {
    const x = take.input(input, 'x');
    const residual = take.optional(options.residual, 'residual');
    const weights = takeGated(take, options);
    const { gate, up, down } = weights;
    const operands = [x, gate, up, down, residual];
    const types = operands.some((each) => each?.format) ? NARROW_TYPES : FLOAT_TYPES;
    for (const each of operands) each?.restrictTo(types);
    const { leading, inputs, width, outputs, flops } = checkGatedSizes(x, weights, false);
    const [tokens, dtype] = [elementsOf(leading), widestType(operands)];
    const sums = dtype === 'float64' ? dtype : 'float32';
    const rows: Described = { shape: [tokens, inputs], dtype: x.dtype };
    const hidden: Described = { shape: [...leading, width], dtype: sums };

    const step = (problem: StepProblem): Step =>
      (problem.b.format ? quantisedStep : denseStep)(problem, options);
    const rising = (b: Operand, paired = false): Step => step({ a: rows, b, paired, dtype: sums });
    const falling = (gap: number): Step =>
      step({ a: hidden, b: down, gate: hidden, residual, gap, dtype });
    const sameType = up !== undefined && up.format === gate.format && up.dtype === gate.dtype;
    const both = rising(gate, sameType);
    const together = [both, falling(both.pitch - width)];
    const { items } = together[1];
    const stepsOf = (fused: boolean): Step[] =>
      fused || !up ? together : [rising(gate), rising(up), falling(0)];

    function plan(device: Device): FeedForwardPlan {
      const plansOf = (fused: boolean): ProductPlan[] =>
        stepsOf(fused).map((each) => each.plan(device));
      if (!up) return planFeedForward(plansOf(true), undefined);
      const pair = [gate, up];
      const streamed = pair.some((each) => each.format && !each.resident);
      const cublasLt = pair.some((each) => each.promote && rising(each).plan(device).cublasLt);
      const apart = whyApart({ sameType, streamed, cublasLt }, switches());
      const plans = plansOf(apart === undefined);
      // On the plan of the pair, two steps give the bits of one.
      if (apart !== undefined && sameType && !cublasLt) plans.fill(both.plan(device), 0, 2);
      return planFeedForward(plans, apart);
    }

    return {
      inputs: operands,
      outputs: [{ key: 'result', shape: [...leading, outputs], dtype, mayBe: residual }],
      items,
      prefer: (traffic, cpu) => preferForLayer(tokens * flops, traffic, cpu),
      plan,
      launch({ fused, products }, device) {
        const steps = stepsOf(fused).map((each, at) => each.arguments(products[at], device));
        return ['feedForward', [fused, fused ? both.pitch - width : 0, tokens / items, steps]];
      },
      grain: () =>
        grainOfLayer(tokens / items, !(gate.format && (up ?? gate).format && down.format)),
    };
  },
};
