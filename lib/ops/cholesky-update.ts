// choleskyUpdate: the function, its Sync twin and the method.
import { sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import type { HostOutput } from '../host/types.js';
import { checkChoice, checkFlag, checkOptions, type RawOptions } from '../options.js';
import { planUpdate, UPDATE_ROUTES, updateLatency } from '../plan/factors.js';
import type { FactorPlan, UpdateProblem, UpdateRoute } from '../plan/factors.js';
import { preferForUpdate, type Traffic } from '../plan/placement.js';
import { LAUNCH_MICROSECONDS, planChunkItems } from '../plan/transfer.js';
import { CHOLESKY_ROUTES } from '../plan/types.js';
import type { Memory } from '../runtime/addon.js';
import { twins } from '../runtime/steps.js';
import { checkShape, elementsOf } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { splitOut, type ExOut } from './cholesky-options.js';
import { checkFactors, type FactorJob, type FactorOp, type Typed } from './factor-job.js';
import { factorSteps, queueFactorCall } from './factor-run.js';
import { FLOAT_TYPES } from './matmul-launch.js';
import type { Solver } from './solve.js';
import type { SolvePlaces } from './solve-launch.js';
import { layOutSolve, type SolveLayout } from './solve-layout.js';
import type { SolveCallOptions } from './solve-options.js';

export interface UpdateSettings {
  /** Subtract X Xᵀ. By default it is added. */
  downdate?: boolean;
  /** The factor is U, with A = UᵀU, and so is the result. By default both are L. */
  upper?: boolean;
  /** x is [..., n], a batch of vectors. */
  vector?: boolean;
  /** Forces a route; an error if the device lacks it or it cannot take the shape. */
  route?: UpdateRoute;
}

export interface UpdateMethodOptions extends UpdateSettings {
  /** The new factor may go to the old one itself, or to memory disjoint from both operands. */
  out?: ExOut<Tensor>;
}

export interface UpdateOptions<Out = HostOutput | Tensor> extends UpdateSettings, SolveCallOptions {
  /** Receives the new factor: the old one itself, or memory disjoint from both operands. */
  out?: Out;
}

export interface UpdateExResult {
  /** NaN where the changed matrix has no factor. */
  factor: Tensor;
  /** Per matrix: 0, or the order of the first leading minor that is not positive definite. */
  info: Tensor<'int32'>;
}

/** A change is streamed and sharded along its first batch axis. */
function trafficOf({ batch, n, k, dtype }: UpdateProblem, layout: SolveLayout): Traffic {
  const columnBytes = n * sizeOf(dtype);
  const traffic = {
    sharedBytes: 0,
    streamedBytes: 0,
    resultBytes: batch * n * columnBytes,
    items: 1,
  };
  if (traffic.resultBytes === 0) return traffic;
  layout.varies.forEach((varies, at) => {
    const count = elementsOf(layout.batchSizes.filter((_, axis) => varies[axis]));
    const bytes = count * (at === 0 ? n : k) * columnBytes;
    traffic[varies.at(0) === false ? 'sharedBytes' : 'streamedBytes'] += bytes;
  });
  return { ...traffic, items: layout.batchSizes[0] ?? 1 };
}

function check([factor, x]: readonly Typed[], options: RawOptions): FactorJob {
  const [upper, downdate] = ['upper', 'downdate'].map((name) => checkFlag(options[name], name));
  const vector = checkFlag(options.vector, 'vector');
  const route = checkChoice(options.route, UPDATE_ROUTES, 'route');
  const [own, n] = checkFactors(factor);
  if (x.dtype === 'int32') throw invalid('ERR_DTYPE', 'x', 'float32, float64 or float16', x.dtype);
  const dtype = x.dtype === 'float64' ? x.dtype : own;

  const axes = vector || x.shape.length === 1 ? 1 : 2;
  const k = axes === 1 ? 1 : x.shape[x.shape.length - 1];
  // Unlike a solve, a change by no columns has a result.
  const columns = k === 0 ? [...x.shape.slice(0, -1), 1] : x.shape;
  const layout = layOutSolve('factor', factor.shape, columns, vector, 'x');
  const verdicts = layout.shape.slice(0, -axes);
  const problem = { batch: elementsOf(verdicts), n, k, dtype, route };
  const traffic = trafficOf(problem, layout);

  /** As native/binding/factors.cc reads them. */
  function argumentsOf(
    plan: FactorPlan,
    batchSizes: readonly number[],
    { inputs, out, info = [] }: SolvePlaces<readonly Memory[]>,
  ): (Memory | boolean)[] {
    return [
      ...[n, k, batchSizes.length, ...batchSizes, FLOAT_TYPES.indexOf(dtype), upper, downdate],
      ...[CHOLESKY_ROUTES.indexOf(plan.route as UpdateRoute), ...out, ...info],
      ...inputs.flatMap((input, at) => [...layout.varies[at], ...input]),
    ];
  }

  return {
    shape: checkShape([...verdicts, n, n], 'the result'),
    dtype,
    inputType: dtype,
    verdicts,
    traffic,
    varies: layout.varies.map(([first = true]) => first),
    prefer: (cpu) => preferForUpdate(problem, traffic, cpu),
    plan: (device) => planUpdate(problem, device.facts),
    launch(plan, places, cell) {
      if (traffic.resultBytes === 0) {
        const { info = places.out } = places;
        return (native, reported) => native.zero(reported, problem.batch * 4, ...info, cell);
      }
      const list = argumentsOf(plan, layout.batchSizes, places);
      return (native, reported) => native.choleskyUpdate(reported, ...list, cell);
    },
    launchOnHost(plan, { items, inputs, out, info, fresh }, cell) {
      const batchSizes = layout.batchSizes.map((size, axis) => (axis === 0 ? items : size));
      const places = { inputs: inputs.map((data) => [data]), out: [out], info: info && [info] };
      const list = argumentsOf(plan, batchSizes, places);
      const itemBytes = Math.max(traffic.streamedBytes, traffic.resultBytes) / traffic.items;
      const chunkItems = planChunkItems(
        items,
        itemBytes,
        LAUNCH_MICROSECONDS + updateLatency(problem),
      );
      return (native, reported) =>
        native.choleskyUpdateHost(reported, ...list, fresh, chunkItems, cell);
    },
  };
}

export const UPDATE: FactorOp = {
  name: 'choleskyUpdate',
  operands: ['factor', 'x'],
  settings: ['downdate', 'upper', 'vector', 'route'],
  check,
};

export function queueUpdate(old: Tensor, x: unknown, options: unknown): UpdateExResult {
  const raw = checkOptions(options, [...UPDATE.settings, 'out'], 'tensor.choleskyUpdateEx');
  const [factor, info] = queueFactorCall(UPDATE, [old, x], raw, splitOut(raw.out));
  return { factor, info: info as Tensor<'int32'> };
}

const functions = twins((factor: unknown, x: unknown, options?: unknown) =>
  factorSteps(UPDATE, [factor, x], options),
) as [Solver<UpdateSettings>, Solver<UpdateSettings, 'sync'>];

/** The factor of A ± X Xᵀ, from that of A. Rejects with NotPositiveDefiniteError if it has none. */
export const choleskyUpdate = functions[0];
export const choleskyUpdateSync = functions[1];
