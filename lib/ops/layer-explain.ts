// The placement of a layer that is described by its shapes alone.
import type { Device } from '../device.js';
import { openRequested, requireSameDevice, type DeviceOption } from '../devices.js';
import { checkDtype, type Dtype } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { checkFlag, checkOptions, type RawOptions } from '../options.js';
import { MOST_CHOSEN, type ExpertsPlan, type RouterPlan } from '../plan/experts.js';
import type { FeedForwardPlan } from '../plan/feed-forward.js';
import { checkQuantizedType, type QuantizedType } from '../quantised/formats.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape, type Shape } from '../shape.js';
import { isTensor, type Tensor } from '../tensor.js';
import { Weights } from '../weights.js';
import { checkFeedForwardTask } from './feed-forward.js';
import { GATED_NAMES, takeGated } from './gated-weights.js';
import { asNarrow, bytesOf, isDense, type DescribedOperand } from './layer-operands.js';
import { placeLayer, type LayerTask } from './layer-run.js';
import type { GatedWeights } from './layer-types.js';
import { checkExpertsTask } from './moe-feed-forward.js';
import { checkRouterTask, checkTopK } from './moe-route.js';

type ExplainedWeights = Weights | Tensor | { type: QuantizedType | Dtype; shape: Shape };

interface Common<Plan extends LayerPlan> {
  /** x's. */
  shape: Shape;
  /** x's. 'float32' by default. */
  dtype?: Dtype;
  /** Makes weights that are given as { type, shape } count as uploaded, not as host data. */
  resident?: boolean;
  route?: Plan['route'];
  device?: DeviceOption;
}

export interface LayerPlans {
  moeRoute: RouterPlan;
  moeFeedForward: ExpertsPlan;
  feedForward: FeedForwardPlan;
}

export type LayerPlan = LayerPlans[keyof LayerPlans];

export interface ExplainLayerOptions {
  moeRoute: Common<RouterPlan> & { router: ExplainedWeights; topK: number };
  moeFeedForward: Common<ExpertsPlan> & GatedWeights<ExplainedWeights> & { topK: number };
  feedForward: Common<FeedForwardPlan> & GatedWeights<ExplainedWeights>;
}

export function isLayerName(op: unknown): op is keyof LayerPlans {
  return op === 'moeRoute' || op === 'moeFeedForward' || op === 'feedForward';
}

function taskOf(
  op: keyof LayerPlans,
  x: DescribedOperand,
  take: (value: unknown, name: string) => DescribedOperand,
  raw: RawOptions,
): LayerTask<LayerPlan> {
  if (op === 'feedForward') return checkFeedForwardTask({ x, weights: takeGated(raw, take) }, raw);
  if (op === 'moeRoute')
    return checkRouterTask(asNarrow(x), asNarrow(take(raw.router, 'router')), raw);
  const stacks = takeGated(raw, (value, name) => asNarrow(take(value, name)));
  return checkExpertsTask(asNarrow(x), stacks, checkTopK(raw.topK, MOST_CHOSEN), raw);
}

export function* placeDescribedLayer(
  op: keyof LayerPlans,
  options: unknown,
): Steps<{ device: Device; plan: LayerPlan; why?: string }> {
  const own = {
    moeRoute: ['router', 'topK', 'eps'],
    moeFeedForward: [...GATED_NAMES, 'topK'],
    feedForward: GATED_NAMES,
  }[op];
  const raw = checkOptions(
    options,
    ['shape', 'dtype', ...own, 'resident', 'route', 'device'],
    'explain',
  );
  const resident = checkFlag(raw.resident, 'resident');
  let home = undefined as Device | undefined;

  function take(value: unknown, name: string): DescribedOperand {
    if (value instanceof Weights || isTensor(value)) {
      requireSameDevice(home ?? raw.device, value.device, name);
      home = value.device;
      const known = isTensor(value) ? { type: value.dtype, resident: true } : value;
      return { ...known, name, shape: value.shape };
    }
    if (typeof value !== 'object' || value === null) {
      throw invalid('ERR_OPTION', name, 'Weights, a tensor or { type, shape }', describe(value));
    }
    const { type, shape } = value as { type: Dtype; shape: unknown };
    const operand = {
      name,
      shape: checkShape(shape, `${name}.shape`),
      type: isDense(type) ? type : checkQuantizedType(type, `${name}.type`),
      resident,
      convertible: !resident,
    };
    // Refuses rows that are not whole blocks.
    bytesOf(operand);
    return operand;
  }

  const [shape, type] = [
    checkShape(raw.shape, 'shape'),
    checkDtype(raw.dtype ?? 'float32', 'dtype'),
  ];
  const task = taskOf(
    op,
    { name: 'x', shape, type, resident: false, convertible: true },
    take,
    raw,
  );
  if (resident) home ??= yield* openRequested(raw.device);
  const placed = home ? { device: home } : yield* placeLayer(task, raw.device);
  return { ...placed, plan: task.plan(placed.device) };
}
