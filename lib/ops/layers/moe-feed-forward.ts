// moeFeedForward: the weighted sum of each token's chosen experts. An item is a token.
import { edited, Operand, planEdits, type Op, type Operands } from '../../call/index.js';
import type { Device } from '../../device.js';
import { DTYPE_CODES, widestType } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkChoice, checkCount } from '../../options.js';
import { MOST_CHOSEN, planExperts, type ExpertsPlan } from '../../plan/experts.js';
import { LINEAR_ROUTES } from '../../plan/linear.js';
import { preferForLayer } from '../../plan/placement.js';
import { QUANTISED_ROWS } from '../../plan/shards.js';
import type { StackArguments } from '../../runtime/operations.js';
import { elementsOf, formatShape, requireShape, sameShape, type Shape } from '../../shape.js';
import { switches } from '../../switches.js';
import { fitResidual, NARROW_TYPES, residualArguments } from '../linear/product.js';
import { packingOf, weightsArguments } from '../linear/weights-packing.js';
import { ACTIVATIONS, checkActivation } from '../matmul/op.js';
import type { Routing } from './functions.js';
import { checkGatedSizes, describedGated, GATED_NAMES, takeGated } from './gated-weights.js';
import { checkExpertCount } from './moe-route.js';

function takeRouting(take: Operands, routing: unknown): Routing<Operand, Operand> {
  if (typeof routing !== 'object' || !routing || !('ids' in routing && 'weights' in routing)) {
    throw invalid('ERR_OPTION', 'routing', '{ ids, weights }', describe(routing));
  }
  const ids = take.input(routing.ids, 'ids').restrictTo(['int32']);
  const weights = take.input(routing.weights, 'weights').restrictTo(['float32']);
  requireShape('weights', weights.shape, ids.shape);
  return { ids, weights };
}

/** Gives topK. The tokens lie as in x, or on one axis. */
function checkChoices(ids: Shape, leading: Shape): number {
  const [tokens, topK = 0] = [ids.slice(0, -1), ids.at(-1)];
  const fits = sameShape(tokens, leading) || sameShape(tokens, [elementsOf(leading)]);
  if (fits && topK >= 1 && topK <= MOST_CHOSEN) return topK;
  const shape = `[${[...leading, 'topK'].join(', ')}]`;
  const expected = `of shape ${shape}, with topK from 1 to ${MOST_CHOSEN}`;
  throw invalid('ERR_SHAPE', 'ids', expected, formatShape(ids));
}

function stackArguments(stack: Operand, device: Device): StackArguments {
  const { format, dtype, shape, resident } = stack;
  if (!format) return [false, DTYPE_CODES[dtype]];
  const { stride, runRows } = packingOf(device, format, shape);
  return [true, weightsArguments(format, shape.slice(1)), stride, resident ? 0 : runRows];
}

export const MOE_FEED_FORWARD: Op<ExpertsPlan> = {
  name: 'moeFeedForward',
  arity: 2,
  settings: ['activation', 'route'],
  operandOptions: [...GATED_NAMES, 'expertScale', 'residual'],
  cpuRoutes: ['rows'],
  described: [...GATED_NAMES, 'topK', 'resident'],
  standIns(x, options) {
    const shape = [...x.shape.slice(0, -1), checkCount(options.topK, MOST_CHOSEN, 'topK')];
    const ids = new Operand('ids', shape, 'int32');
    const weights = new Operand('weights', shape, 'float32');
    return [[x, { ids, weights }], describedGated(options)];
  },
  check(take, args, options) {
    const x = take.input(args[0], 'x').restrictTo(NARROW_TYPES);
    const { ids, weights } = takeRouting(take, args[1]);
    const { gate, up, down } = takeGated(take, options);
    const stacks = up ? [gate, up, down] : [gate, down];
    for (const stack of stacks) stack.restrictTo(NARROW_TYPES);
    const { leading, inputs, width, outputs, flops } = checkGatedSizes(x, { gate, up, down }, true);
    const topK = checkChoices(ids.shape, leading);
    const [tokens, experts] = [elementsOf(leading), checkExpertCount(down)];
    const scale = take.optional(options.expertScale, 'expertScale')?.restrictTo(['float32']);
    if (scale) {
      requireShape('expertScale', scale.shape, [experts]);
      scale.shared = true;
    }
    const shape = [...leading, outputs];
    const residual = take.optional(options.residual, 'residual')?.restrictTo(NARROW_TYPES);
    if (residual) fitResidual(residual, shape);
    const route = checkChoice(options.route, LINEAR_ROUTES, 'route');
    const activation = checkActivation(options);
    const problem = { tokens: tokens || 1, experts, topK, route };
    const dtype = widestType([x, residual, ...stacks]);
    return {
      inputs: [x, ids, weights, scale, gate, up, down, residual],
      outputs: [{ key: 'result', shape, dtype, mayBe: residual }],
      items: tokens,
      prefer: (traffic, cpu) => preferForLayer(tokens * topK * flops, traffic, cpu),
      plan: ({ facts }) => edited(planExperts(problem, facts, switches()), planEdits.experts),
      launch: (plan, device) => [
        'experts',
        [
          [tokens, experts, topK],
          [inputs, width, outputs],
          DTYPE_CODES[x.dtype],
          up !== undefined,
          stacks.map((stack) => stackArguments(stack, device)),
          residualArguments(residual),
          DTYPE_CODES[dtype],
          ACTIVATIONS.indexOf(activation),
          [LINEAR_ROUTES.indexOf(plan.route), plan.hopper, plan.fused, plan.tokens, plan.groupSize],
        ],
      ],
      // The CPU's way with an expert depends on how many rows it has in a group.
      grain: (plan) => (plan.route === 'rows' ? plan.groupSize : QUANTISED_ROWS),
    };
  },
};
