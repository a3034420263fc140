// moeFeedForward: the weighted sum of each token's chosen experts.
import { FLOAT_TYPES } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { checkChoice, type RawOptions } from '../options.js';
import { MOST_CHOSEN, planExperts, type ExpertsPlan } from '../plan/experts.js';
import { LINEAR_ROUTES } from '../plan/linear.js';
import type { Memory } from '../runtime/addon.js';
import { runAsync, runSync } from '../runtime/steps.js';
import { elementsOf, formatShape, requireShape, sameShape, type Shape } from '../shape.js';
import { switches } from '../switches.js';
import type { Tensor } from '../tensor.js';
import { checkGatedSizes, GATED_NAMES, takeGated } from './gated-weights.js';
import type { Gated } from './gated-weights.js';
import { asNarrow, asOneOf, isDense, widestType } from './layer-operands.js';
import type { DescribedOperand, LayerOperand, LayerOperands } from './layer-operands.js';
import { queueLayer, runLayer, type Layer, type LayerOp, type LayerTask } from './layer-run.js';
import type { Stage } from './layer-stage.js';
import type { MoeFeedForwardOptions, MoeFeedForwardResult, Routing } from './layer-types.js';
import { ACTIVATIONS, checkActivation, type Activation } from './matmul-options.js';
import { checkExpertCount, rowsArguments } from './moe-route.js';
import type { Input } from './types.js';
import { weightsArguments } from './weights-packing.js';

export type ExpertsPlanEdit = (plan: ExpertsPlan) => ExpertsPlan;

/** Applied to every plan, in order. Only tests and tuning sweeps add to it. */
export const expertsPlanEdits: ExpertsPlanEdit[] = [];

interface ExpertsTask extends LayerTask<ExpertsPlan> {
  /** As the binding reads them. */
  readonly sizes: readonly number[];
  readonly activation: Activation;
}

export function checkExpertsTask(
  x: DescribedOperand,
  stacks: Gated<DescribedOperand>,
  topK: number,
  options: RawOptions,
): ExpertsTask {
  const { leading, inputs, width, outputs, flops } = checkGatedSizes(x, stacks, true);
  const [tokens, experts] = [elementsOf(leading), checkExpertCount(stacks.down)];
  const route = checkChoice(options.route, LINEAR_ROUTES, 'route');
  const problem = { tokens: Math.max(tokens, 1), experts, topK, route };
  const operands = [x, stacks.gate, stacks.up, stacks.down];
  return {
    results: [{ shape: [...leading, outputs], dtype: widestType(operands) }],
    operands,
    flops: tokens * topK * flops,
    route,
    plan: ({ facts }) =>
      expertsPlanEdits.reduce((plan, edit) => edit(plan), planExperts(problem, facts, switches())),
    sizes: [tokens, experts, topK, inputs, width, outputs],
    activation: checkActivation(options),
  };
}

function takeRouting(
  operands: LayerOperands,
  routing: unknown,
): Routing<LayerOperand, LayerOperand> {
  if (typeof routing !== 'object' || !routing || !('ids' in routing && 'weights' in routing)) {
    throw invalid('ERR_OPTION', 'routing', '{ ids, weights }', describe(routing));
  }
  const ids = asOneOf(operands.input(routing.ids, 'ids'), ['int32']);
  const weights = asOneOf(operands.input(routing.weights, 'weights'), ['float32']);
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

function stackArguments(stage: Stage, stack: LayerOperand): (Memory | boolean)[] {
  const { type, shape } = stack;
  if (isDense(type)) return [false, ...rowsArguments(stage, stack)];
  return [true, ...weightsArguments(type, shape[1], shape[2], false), ...stage.stack(stack)];
}

function check(
  operands: LayerOperands,
  args: readonly unknown[],
  options: RawOptions,
): Layer<ExpertsPlan> {
  const x = asNarrow(operands.input(args[0], 'x'));
  const { ids, weights } = takeRouting(operands, args[1]);
  const stacks = takeGated(options, (value, name) => asNarrow(operands.weights(value, name)));
  const { gate, up, down } = stacks;
  const task = checkExpertsTask(x, stacks, checkChoices(ids.shape, x.shape.slice(0, -1)), options);
  const given = operands.optionalInput(options.expertScale, 'expertScale');
  const scale = given && asOneOf(given, ['float32']);
  if (scale) requireShape('expertScale', scale.shape, down.shape.slice(0, 1));
  return {
    ...task,
    launch(stage, plan, [out], cell) {
      const list = [
        ...task.sizes,
        ...rowsArguments(stage, x),
        ...[...stage.dense(ids), ...stage.dense(weights)],
        ...(scale ? [true, ...stage.dense(scale)] : [false]),
        up !== undefined,
        ...[gate, up, down].flatMap((stack) => (stack ? stackArguments(stage, stack) : [])),
        ...[FLOAT_TYPES.indexOf(task.results[0].dtype), ...out],
        ACTIVATIONS.indexOf(task.activation),
        ...[
          LINEAR_ROUTES.indexOf(plan.route),
          plan.hopper,
          plan.fused,
          plan.tokens,
          plan.groupSize,
        ],
      ];
      return (native, reported) => native.experts(reported, ...list, cell);
    },
  };
}

function op(): LayerOp<ExpertsPlan> {
  return { name: 'moeFeedForward', settings: [...GATED_NAMES, 'expertScale'], check };
}

export function queueMoeFeedForward(x: Tensor, routing: unknown, options: unknown): Tensor {
  return queueLayer(op(), [x, routing], options) as Tensor;
}

/** Σ weight · expertScale[id] · down[id](act(gate[id] x) ⊙ up[id] x), over each token's choices. */
export function moeFeedForward<
  X extends Input,
  R extends Routing<Input, Input>,
  O extends MoeFeedForwardOptions,
>(x: X, routing: R, options: O): Promise<MoeFeedForwardResult<X, R, O>> {
  return runAsync(runLayer(op(), [x, routing], options)) as Promise<MoeFeedForwardResult<X, R, O>>;
}

export function moeFeedForwardSync<
  X extends Input,
  R extends Routing<Input, Input>,
  O extends MoeFeedForwardOptions,
>(x: X, routing: R, options: O): MoeFeedForwardResult<X, R, O> {
  return runSync(runLayer(op(), [x, routing], options)) as MoeFeedForwardResult<X, R, O>;
}
