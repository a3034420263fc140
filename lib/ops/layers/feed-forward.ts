// feedForward: gate and up into a workspace, then down, which applies the gate as it loads.
import type { Described, Op, Operand } from '../../call/index.js';
import type { Device } from '../../device.js';
import { sizeOf, widestType, type Dtype } from '../../dtype.js';
import type { RawOptions } from '../../options.js';
import { planFeedForward, whyApart } from '../../plan/feed-forward.js';
import type { FeedForwardPlan, ProductPlan } from '../../plan/feed-forward.js';
import { RUN_ALIGNMENT, type LinearPlan } from '../../plan/linear.js';
import type { MatmulPlan } from '../../plan/matmul-types.js';
import { preferForLayer } from '../../plan/placement.js';
import type { ProductArguments } from '../../runtime/operations.js';
import { elementsOf } from '../../shape.js';
import { switches } from '../../switches.js';
import { LINEAR_CPU_ROUTES } from '../linear/op.js';
import { checkQuantisedProduct, grainOf, NARROW_TYPES } from '../linear/product.js';
import { planQuantisedProduct, quantisedArguments } from '../linear/product.js';
import type { Activations } from '../linear/product.js';
import { checkDenseProduct, denseArguments, planDenseProduct } from '../matmul/op.js';
import { checkGatedSizes, describedGated, GATED_NAMES, takeGated } from './gated-weights.js';

const FLOAT_TYPES: readonly Dtype[] = ['float32', 'float64', 'float16'];

interface StepProblem {
  readonly inputs: Activations;
  readonly weights: Operand;
  /** A second matrix like `weights` shares the step. Then x has two axes. */
  readonly paired?: boolean;
  /** Elements between the rows of x, and of the gate. */
  readonly gap?: number;
  /** Of the result. */
  readonly dtype: Dtype;
}

/** One product of the layer. */
interface Step {
  /** Elements from one row of the result to the next, and to the second matrix's part of it. */
  readonly pitch: number;
  readonly second: number;
  plan(device: Device): ProductPlan;
  arguments(plan: ProductPlan, device: Device): ProductArguments;
}

function quantisedStep({ inputs, weights, paired, dtype }: StepProblem, options: RawOptions): Step {
  const promote = weights.promote && !paired;
  const product = { ...checkQuantisedProduct(inputs, weights, options), dtype, promote };
  const second = paired ? Math.ceil(product.n / RUN_ALIGNMENT) * RUN_ALIGNMENT : 0;
  const pitch = second + product.n;
  return {
    pitch,
    second,
    plan: (device) => planQuantisedProduct({ ...product, n: pitch }, device),
    arguments: (plan, device) => [
      true,
      quantisedArguments(product, plan as LinearPlan, device, paired),
    ],
  };
}

function denseStep(problem: StepProblem, { route, activation }: RawOptions): Step {
  const { inputs, weights, paired, gap = 0 } = problem;
  const b = { shape: paired ? [2, ...weights.shape] : weights.shape, dtype: weights.dtype };
  const factors = { a: inputs.x, b, gate: inputs.gate, residual: inputs.residual };
  const checked = checkDenseProduct(factors, { route, activation, transposeB: true });
  const product = { ...checked, dtype: problem.dtype as typeof checked.dtype };
  const { layout, k } = product;
  // Each of these strides is a whole number of rows.
  const spaced = (stride: number): number => (stride / k) * (k + gap);
  [layout.a.row, layout.a.batch] = [spaced(layout.a.row), layout.a.batch.map(spaced)];
  return {
    pitch: product.n,
    second: paired ? elementsOf(layout.shape.slice(1)) : 0,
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
    const { gate, up, down } = takeGated(take, options);
    const operands = [x, gate, up, down, residual];
    const types = operands.some((each) => each?.format) ? NARROW_TYPES : FLOAT_TYPES;
    for (const each of operands) each?.restrictTo(types);
    const { leading, inputs, width, outputs, flops } = checkGatedSizes(
      x,
      { gate, up, down },
      false,
    );
    const [tokens, dtype] = [elementsOf(leading), widestType(operands)];
    const hidden: Described = {
      shape: [...leading, width],
      dtype: dtype === 'float64' ? dtype : 'float32',
    };

    const step = (problem: StepProblem): Step =>
      (problem.weights.format ? quantisedStep : denseStep)(problem, options);
    const rows = { x: { shape: [tokens, inputs], dtype: x.dtype } };
    const rising = (weights: Operand, paired = false): Step =>
      step({ inputs: rows, weights, paired, dtype: hidden.dtype });
    const falling = (gap: number): Step =>
      step({ inputs: { x: hidden, gate: hidden, residual }, weights: down, gap, dtype });
    const sameType = up !== undefined && up.format === gate.format && up.dtype === gate.dtype;
    const both = rising(gate, sameType);
    const together = [both, falling(both.pitch - width)];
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

    // A dense product cannot be cut between its rows.
    const byToken = [gate, up ?? gate, down].every((each) => each.format);
    return {
      inputs: operands,
      outputs: [{ key: 'result', shape: [...leading, outputs], dtype, mayBe: residual }],
      items: byToken ? tokens : Math.min(tokens, 1),
      prefer: (traffic, cpu) => preferForLayer(tokens * flops, traffic, cpu),
      plan,
      launch({ fused, products }, device) {
        const upFrom = (up ? both.second : width) * sizeOf(hidden.dtype);
        const steps = stepsOf(fused).map((each, at) => each.arguments(products[at], device));
        return ['feedForward', [fused, upFrom, fused ? both.pitch - width : 0, steps]];
      },
      grain: ({ products }) =>
        byToken ? Math.max(...products.map((each) => grainOf(each as LinearPlan, tokens))) : 1,
    };
  },
};
