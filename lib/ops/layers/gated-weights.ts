// The three matrices of a gated layer, or their stacks: which are given, and how they must fit.
import { asUploaded, describedWeights, Operand, type Operands } from '../../call/index.js';
import { invalid } from '../../errors.js';
import { checkFlag, type RawOptions } from '../../options.js';
import { elementsOf, formatShape, requireShape, type Shape } from '../../shape.js';

export const GATED_NAMES = ['gate', 'up', 'gateUp', 'down'];

export interface Gated {
  /** Without `up`, the gate's rows and then up's. */
  readonly gate: Operand;
  readonly up: Operand | undefined;
  readonly down: Operand;
}

/** For `explain`: the weights that the option `name` describes, uploaded if `resident` says so. */
export function describedUpload(name: string, options: RawOptions): unknown {
  const weights = describedWeights(options[name], name);
  const resident = checkFlag(options.resident, 'resident');
  return resident && weights instanceof Operand ? asUploaded(weights, true) : weights;
}

export function describedGated(options: RawOptions): RawOptions {
  const given = GATED_NAMES.filter((name) => options[name] !== undefined);
  return Object.fromEntries(given.map((name) => [name, describedUpload(name, options)]));
}

/** Every token needs them. */
export function takeGated(take: Operands, options: RawOptions): Gated {
  const given = GATED_NAMES.filter((name) => options[name] !== undefined);
  if (!['gate,up,down', 'gateUp,down'].includes(given.join())) {
    const expected = 'gate, up and down, or gateUp and down';
    throw invalid('ERR_OPTION', 'the weights', expected, given.join(', ') || 'none');
  }
  const [gate, ...rest] = given.map((name) => take.weights(options[name], name));
  for (const weights of [gate, ...rest]) weights.shared = true;
  return { gate, up: rest.at(-2), down: rest[rest.length - 1] };
}

/** `axes` names them, for the message. */
export function requireAxes({ name, shape }: Operand, axes: readonly string[]): void {
  if (shape.length === axes.length && elementsOf(shape) > 0) return;
  const expected = `of shape [${axes.join(', ')}], with positive sizes`;
  throw invalid('ERR_SHAPE', name, expected, formatShape(shape));
}

/** The leading axes of x, whose rows must be as long as those of the weights. */
export function tokenAxes(x: Operand, weights: Operand): Shape {
  const k = weights.shape.at(-1);
  if (x.shape.at(-1) === k) return x.shape.slice(0, -1);
  const expected = `of shape [..., ${k}], for ${weights.name} of shape ${formatShape(weights.shape)}`;
  throw invalid('ERR_SHAPE', 'x', expected, formatShape(x.shape));
}

export interface GatedSizes {
  readonly leading: Shape;
  readonly inputs: number;
  readonly width: number;
  readonly outputs: number;
  /** Of one token through one expert. */
  readonly flops: number;
}

export function checkGatedSizes(x: Operand, weights: Gated, stacked: boolean): GatedSizes {
  const { gate, up, down } = weights;
  const experts = stacked ? ['experts'] : [];
  requireAxes(down, [...experts, 'outputs', 'width']);
  requireAxes(gate, [...experts, up ? 'width' : '2 width', 'inputs']);
  const [outputs, width] = down.shape.slice(-2);
  const inputs = gate.shape[gate.shape.length - 1];
  const shape = [...down.shape.slice(0, -2), up ? width : 2 * width, inputs];
  requireShape(`${gate.name}, for down of shape ${formatShape(down.shape)},`, gate.shape, shape);
  if (up) requireShape('up', up.shape, shape);
  const flops = 2 * width * (2 * inputs + outputs);
  return { leading: tokenAxes(x, gate), inputs, width, outputs, flops };
}
