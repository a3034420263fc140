// The placement of a dense product that is described by its shapes alone.
import type { DeviceOption } from '../devices.js';
import { checkDtype, type Dtype } from '../dtype.js';
import { checkFlag, checkOptions } from '../options.js';
import type { MatmulPlan } from '../plan/matmul-types.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape, type Shape } from '../shape.js';
import { checkMatmulTask, MATMUL_SETTING_NAMES, type MatmulSettings } from './matmul-options.js';
import { placeMatmul } from './matmul-place.js';
import type { Placed } from './sharding.js';

export interface ExplainMatmulOptions extends MatmulSettings {
  /** a's. */
  shape: Shape;
  /** b's. */
  otherShape: Shape;
  /** Of a, the gate and the residual. 'float32' by default. */
  dtype?: Dtype;
  /** b's, if it differs. */
  otherDtype?: Dtype;
  /** Whether there is a gate. */
  gate?: boolean;
  residualShape?: Shape;
  /** Whether b is the very array that a is. It counts only if their shapes and types agree. */
  sameArray?: boolean;
  device?: DeviceOption;
}

const NAMES = [
  ...['shape', 'otherShape', 'dtype', 'otherDtype', 'gate', 'residualShape', 'device'],
  'sameArray',
  ...MATMUL_SETTING_NAMES,
];

export function placeDescribedMatmul(options: unknown): Steps<Placed<MatmulPlan>> {
  const raw = checkOptions(options, NAMES, 'explain');
  const dtype = checkDtype(raw.dtype ?? 'float32', 'dtype');
  const a = { shape: checkShape(raw.shape, 'shape'), dtype };
  const b = {
    shape: checkShape(raw.otherShape, 'otherShape'),
    dtype: checkDtype(raw.otherDtype ?? dtype, 'otherDtype'),
  };
  const gate = checkFlag(raw.gate, 'gate') ? a : undefined;
  const residual =
    raw.residualShape === undefined
      ? undefined
      : { shape: checkShape(raw.residualShape, 'residualShape'), dtype };
  const alike = a.dtype === b.dtype && a.shape.join() === b.shape.join();
  const same = checkFlag(raw.sameArray, 'sameArray') && alike;
  return placeMatmul(checkMatmulTask({ a, b, gate, residual }, raw, same), raw.device);
}
