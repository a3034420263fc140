// A checked call that reads a batch of Cholesky factors, as the drivers of factor-run.ts need it.
import type { Device } from '../device.js';
import type { Dtype, TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Source } from '../host/source.js';
import type { RawOptions } from '../options.js';
import type { FactorPlan } from '../plan/factors.js';
import { heldBytes, type Preference, type Traffic } from '../plan/placement.js';
import { requireFits } from '../plan/shards.js';
import type { DeviceFacts } from '../plan/types.js';
import type { WatchCell } from '../runtime/addon.js';
import type { Call } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import { formatShape, type Shape } from '../shape.js';
import type { Operand } from './places.js';
import { placeShards, type Placed } from './sharding.js';
import type { SolvePlaces } from './solve-launch.js';

export interface Typed {
  readonly shape: Shape;
  readonly dtype: Dtype;
}

/** Some consecutive items of a call on host data. */
export interface HostShard extends SolvePlaces<TypedData> {
  readonly items: number;
  /** `out` is a new result, whose pages may not exist yet. */
  readonly fresh: boolean;
}

/** `shape` and `dtype` are the result's. */
export interface FactorJob extends Typed {
  /** The type to which every operand is converted. */
  readonly inputType: 'float32' | 'float64';
  /** The shape of `info`, if the call can fail. Such a call may also overwrite the factor. */
  readonly verdicts?: Shape;
  readonly traffic: Traffic;
  /** For each operand, whether it has a part for each item, and is not shared by all. */
  readonly varies: readonly boolean[];
  /** The part of a host operand that the call takes, if not all of it. */
  readonly narrow?: (source: Source) => Source;
  readonly prefer: (cpu: DeviceFacts) => Preference;
  readonly plan: (device: Device) => FactorPlan;
  launch(plan: FactorPlan, places: SolvePlaces<Operand>, cell?: WatchCell): Call;
  launchOnHost(plan: FactorPlan, shard: HostShard, cell?: WatchCell): Call;
}

export interface FactorOp {
  readonly name: string;
  /** The factor comes first. */
  readonly operands: readonly string[];
  /** The options that are not data. */
  readonly settings: readonly string[];
  check(inputs: readonly Typed[], options: RawOptions): FactorJob;
}

/** Gives the type of the factors, and their order. */
export function checkFactors({ shape, dtype }: Typed): ['float32' | 'float64', number] {
  if (dtype !== 'float32' && dtype !== 'float64') {
    throw invalid('ERR_DTYPE', 'factor', 'float32 or float64', dtype);
  }
  const n = shape.at(-1);
  if (n !== undefined && shape.at(-2) === n) return [dtype, n];
  throw invalid('ERR_SHAPE', 'factor', 'of shape [..., n, n]', formatShape(shape));
}

export function placeJob(job: FactorJob, option: unknown): Steps<Placed<FactorPlan>> {
  return placeShards(option, {
    prefer: job.prefer,
    plan: job.plan,
    requireFit: (facts) => requireFits('One factor with its result', heldBytes(job.traffic), facts),
  });
}
