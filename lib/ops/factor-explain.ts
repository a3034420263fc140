// The placement of a solve, or another call on factors, that is described by its shapes alone.
import type { DeviceOption } from '../devices.js';
import { checkDtype, type Dtype } from '../dtype.js';
import { checkOptions } from '../options.js';
import type { FactorPlan } from '../plan/factors.js';
import type { SolveOp, SolvePlan } from '../plan/solve-types.js';
import type { Steps } from '../runtime/steps.js';
import { checkShape, type Shape } from '../shape.js';
import { LOG_DET } from './cholesky-log-det.js';
import { UPDATE, type UpdateSettings } from './cholesky-update.js';
import { placeJob, type FactorOp } from './factor-job.js';
import type { Placed } from './sharding.js';
import { solveOp } from './solve-job.js';
import { SOLVES, type SpdSettings, type TriangularSettings } from './solve-options.js';

export type FactorOpName = 'choleskyLogDet' | 'choleskyUpdate';

interface Described {
  /** The matrices'. */
  shape: Shape;
  /** b's, by default one vector for each matrix; or x's, by default one vector for all. */
  otherShape?: Shape;
  /** The matrices'. 'float32' by default. */
  dtype?: Dtype;
  /** b's or x's, if it differs. */
  otherDtype?: Dtype;
  device?: DeviceOption;
}

export interface ExplainFactorOptions extends Described, UpdateSettings {}

export interface ExplainSolveOptions
  extends Described, SpdSettings, Pick<TriangularSettings, 'transpose'> {}

type Plan = FactorPlan | SolvePlan;

export function factorOpNamed(name: unknown): FactorOp<Plan> | undefined {
  if (typeof name === 'string' && Object.hasOwn(SOLVES, name)) return solveOp(name as SolveOp);
  return [LOG_DET, UPDATE].find((op) => op.name === name);
}

export function placeDescribedJob(op: FactorOp<Plan>, options: unknown): Steps<Placed<Plan>> {
  const { operands, settings } = op;
  const names = operands.length > 1 ? ['otherShape', 'otherDtype'] : [];
  const raw = checkOptions(options, ['shape', 'dtype', ...names, 'device', ...settings], 'explain');
  const shape = checkShape(raw.shape, 'shape');
  const dtype = checkDtype(raw.dtype ?? 'float32', 'dtype');
  const vectors = raw.vector ? shape.slice(0, -1) : [...shape.slice(0, -1), 1];
  const other = {
    shape: checkShape(raw.otherShape ?? (op === UPDATE ? shape.slice(-1) : vectors), 'otherShape'),
    dtype: checkDtype(raw.otherDtype ?? dtype, 'otherDtype'),
  };
  return placeJob(op.check([{ shape, dtype }, other].slice(0, operands.length), raw), raw.device);
}
