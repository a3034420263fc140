// The placement of a solve that is described by its shapes alone.
import type { DeviceOption } from '../devices.js';
import { checkDtype, type Dtype } from '../dtype.js';
import { checkOptions } from '../options.js';
import type { SolveOp, SolvePlan } from '../plan/solve-types.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape, type Shape } from '../shape.js';
import type { Placed } from './sharding.js';
import {
  checkSolveTask,
  SOLVES,
  type SpdSettings,
  type TriangularSettings,
} from './solve-options.js';
import { placeSolve } from './solve-place.js';

export interface ExplainSolveOptions extends SpdSettings, Pick<TriangularSettings, 'transpose'> {
  /** The matrices'. */
  shape: Shape;
  /** b's. By default, one vector for each matrix. */
  otherShape?: Shape;
  /** The matrices'. 'float32' by default. */
  dtype?: Dtype;
  /** b's, if it differs. */
  otherDtype?: Dtype;
  device?: DeviceOption;
}

export function isSolveOp(op: unknown): op is SolveOp {
  return typeof op === 'string' && Object.hasOwn(SOLVES, op);
}

export function placeDescribedSolve(op: SolveOp, options: unknown): Steps<Placed<SolvePlan>> {
  const { operands, settings } = SOLVES[op];
  const other = operands.length > 1 ? ['otherShape', 'otherDtype'] : [];
  const raw = checkOptions(options, ['shape', 'dtype', ...other, 'device', ...settings], 'explain');
  const shape = checkShape(raw.shape, 'shape');
  const dtype = checkDtype(raw.dtype ?? 'float32', 'dtype');
  const vectors = raw.vector ? shape.slice(0, -1) : [...shape.slice(0, -1), 1];
  const b = {
    shape: checkShape(raw.otherShape ?? vectors, 'otherShape'),
    dtype: checkDtype(raw.otherDtype ?? dtype, 'otherDtype'),
  };
  const inputs = [{ shape, dtype }, b].slice(0, operands.length);
  return placeSolve(checkSolveTask(op, inputs, raw), raw.device);
}
