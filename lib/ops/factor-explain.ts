// The placement of a call on Cholesky factors that is described by its shapes alone.
import type { DeviceOption } from '../devices.js';
import { checkDtype, type Dtype } from '../dtype.js';
import { checkOptions } from '../options.js';
import type { FactorPlan } from '../plan/factors.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape, type Shape } from '../shape.js';
import { LOG_DET } from './cholesky-log-det.js';
import { UPDATE, type UpdateSettings } from './cholesky-update.js';
import { placeJob } from './factor-job.js';
import type { Placed } from './sharding.js';

export type FactorOpName = 'choleskyLogDet' | 'choleskyUpdate';

export interface ExplainFactorOptions extends UpdateSettings {
  /** The factor's. */
  shape: Shape;
  /** x's. By default, one vector for all factors. */
  otherShape?: Shape;
  /** The factor's. 'float32' by default. */
  dtype?: Dtype;
  /** x's, if it differs. */
  otherDtype?: Dtype;
  device?: DeviceOption;
}

export function placeDescribedFactorCall(
  name: FactorOpName,
  options: unknown,
): Steps<Placed<FactorPlan>> {
  const op = name === 'choleskyUpdate' ? UPDATE : LOG_DET;
  const other = op === UPDATE ? ['otherShape', 'otherDtype'] : [];
  const raw = checkOptions(
    options,
    ['shape', 'dtype', ...other, 'device', ...op.settings],
    'explain',
  );
  const factor = {
    shape: checkShape(raw.shape, 'shape'),
    dtype: checkDtype(raw.dtype ?? 'float32', 'dtype'),
  };
  const x = {
    shape: checkShape(raw.otherShape ?? factor.shape.slice(-1), 'otherShape'),
    dtype: checkDtype(raw.otherDtype ?? factor.dtype, 'otherDtype'),
  };
  return placeJob(op.check([factor, x], raw), raw.device);
}
