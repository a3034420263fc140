// The placement of a `linear` that is described by its shapes alone.
import type { Device } from '../device.js';
import { openRequested, requireSameDevice, type DeviceOption } from '../devices.js';
import { checkDtype, DTYPES, type Dtype } from '../dtype.js';
import { describe, invalid } from '../errors.js';
import { checkFlag, checkOptions, type RawOptions } from '../options.js';
import type { LinearPlan } from '../plan/linear.js';
import type { MatmulPlan } from '../plan/matmul-types.js';
import { checkQuantizedType, type QuantizedType } from '../quantised/formats.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape, type Shape } from '../shape.js';
import { Weights, type WeightsOptions } from '../weights.js';
import { checkLinearTask, linearShape, planLinearTask } from './linear-options.js';
import type { LinearMethodOptions } from './linear-options.js';
import { placeLinear } from './linear-place.js';
import { placeDescribedMatmul } from './matmul-explain.js';
import { checkPromote, checkResident } from './weights-upload.js';

/** With `resident` or `promote`, described weights count as uploaded with those options. */
export interface ExplainLinearOptions
  extends Pick<LinearMethodOptions, 'activation' | 'route'>, WeightsOptions {
  /** x's. */
  shape: Shape;
  /** x's. 'float32' by default. */
  dtype?: Dtype;
  weights: Weights | { type: QuantizedType | Dtype; shape: Shape };
  /** Whether there is a gate. */
  gate?: boolean;
  device?: DeviceOption;
}

const NAMES = [
  ...['shape', 'dtype', 'weights', 'resident', 'promote'],
  ...['gate', 'activation', 'route', 'device'],
];

interface Upload {
  readonly device: Device;
  readonly resident: boolean;
  readonly promote: boolean;
}

/** Undefined for weights that are passed as host data. */
function* uploadOf({ weights, resident, promote, device }: RawOptions): Steps<Upload | undefined> {
  const asked = resident !== undefined || promote !== undefined;
  if (weights instanceof Weights) {
    const expected = '{ type, shape }, as resident or promote is given';
    if (asked) throw invalid('ERR_OPTION', 'weights', expected, 'Weights');
    requireSameDevice(device, weights.device, 'weights');
    return weights;
  }
  if (!asked) return undefined;
  const choices = { resident: checkResident(resident), promote: checkPromote(promote) };
  return { ...choices, device: yield* openRequested(device) };
}

export function* placeDescribedLinear(
  options: unknown,
): Steps<{ device: Device; plan: LinearPlan | MatmulPlan; why?: string }> {
  const raw = checkOptions(options, NAMES, 'explain');
  const dtype = checkDtype(raw.dtype ?? 'float32', 'dtype');
  const x = { shape: checkShape(raw.shape, 'shape'), dtype };
  if (typeof raw.weights !== 'object' || raw.weights === null) {
    throw invalid('ERR_OPTION', 'weights', 'Weights or { type, shape }', describe(raw.weights));
  }
  const { type, shape: sizes } = raw.weights as RawOptions;
  const shape = checkShape(sizes, 'weights.shape');
  linearShape(x.shape, shape);
  const upload = yield* uploadOf(raw);
  if (DTYPES.includes(type as Dtype)) {
    const { gate, activation, route } = raw;
    const other = { otherShape: shape, otherDtype: type, transposeB: true };
    const device = upload?.device ?? raw.device;
    return yield* placeDescribedMatmul({ ...x, ...other, gate, activation, route, device });
  }
  const { resident = false, promote = false } = upload ?? {};
  const weights = { type: checkQuantizedType(type, 'weights.type'), shape, resident, promote };
  const gate = checkFlag(raw.gate, 'gate') ? x : undefined;
  const task = checkLinearTask({ x, gate }, weights, raw);
  const placed = upload ? { device: upload.device } : yield* placeLinear(task, raw.device);
  return { ...placed, plan: planLinearTask(task, placed.device) };
}
