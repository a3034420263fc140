// A solve on host data: in the caller's memory on the CPU, chunk by chunk on a GPU.
import { allocate, type TypedData } from '../dtype.js';
import { checkHostOut, hostOverlap } from '../host/out.js';
import type { Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { SolvePlan } from '../plan/solve-types.js';
import { choleskyLatency, planChunkItems } from '../plan/transfer.js';
import type { Steps } from '../runtime/steps.js';
import { requireSymmetricOnHost } from './cholesky-host.js';
import { requirePositiveDefinite } from './cholesky-verdict.js';
import { partOf, runOnHost, type HostWork } from './on-host.js';
import { runShards } from './sharding.js';
import { launchSolveOnHost, type HostSolve } from './solve-launch.js';
import { hasWork, requireOutApart, type SolveCall, type SolveTask } from './solve-options.js';
import { placeSolve, solveTraffic } from './solve-place.js';

function shardOf({ layout }: SolveTask, whole: HostSolve, begin: number, end: number): HostSolve {
  const [items = 1, ...rest] = layout.batchSizes;
  if (end - begin === items) return whole;
  const part = (data: TypedData): TypedData => partOf(data, items, begin, end);
  // Every shard factors the matrices that all share, and the first reports on them.
  const verdicts = (info: TypedData): TypedData => {
    if (layout.varies[0][0]) return part(info);
    return begin === 0 ? info : allocate('int32', info.length, 'overwritten');
  };
  return {
    batchSizes: [end - begin, ...rest],
    inputs: whole.inputs.map((data, at) => (layout.varies[at][0] ? part(data) : data)),
    out: part(whole.out),
    info: whole.info && verdicts(whole.info),
    fresh: whole.fresh,
  };
}

/** `submitted` is called once the solve is queued, if it is, and must not throw. */
export function* solveOnHost(
  { task, inputs: sources, device, watch }: SolveCall<Source>,
  place: unknown,
  submitted?: () => void,
): Steps<HostArray> {
  const { dtype, factoring, layout } = task;
  const given = place === undefined ? undefined : checkHostOut(place, 'out', layout.shape, dtype);
  sources.forEach(({ contiguous }, at) => {
    if (given && contiguous) requireOutApart(task, at, hostOverlap(given, contiguous));
  });

  let info: TypedData | undefined;
  const work: HostWork<SolvePlan> = {
    shape: layout.shape,
    dtype,
    watch,
    sources,
    inputType: dtype,
    place: () => placeSolve(task, device),
    *run({ plan, queues }, { arrayOf, out, fresh }) {
      if (!hasWork(task)) return;
      const inputs = sources.map(arrayOf);
      if (factoring) yield* requireSymmetricOnHost(factoring, inputs[0], watch);
      info = factoring && allocate('int32', task.matrices, 'overwritten');
      const whole = { batchSizes: layout.batchSizes, inputs, out, info, fresh };
      const { items, streamedBytes, resultBytes } = solveTraffic(task);
      const itemBytes = Math.max(streamedBytes, resultBytes) / items;
      const latency = choleskyLatency(task.n, plan.cholesky);
      yield* runShards(queues, {
        items,
        launch(begin, end, cell) {
          const chunkItems = planChunkItems(end - begin, itemBytes, latency);
          return launchSolveOnHost(task, plan, shardOf(task, whole, begin, end), chunkItems, cell);
        },
        inPlace: inputs.some((input) => hostOverlap(out, input) !== 'none'),
        watch,
        submitted,
      });
    },
  };
  const result = yield* runOnHost(work, given);
  if (info) yield* requirePositiveDefinite(info as Int32Array);
  return result;
}
