// The dense product of host data: in the caller's memory on the CPU, chunk by chunk on a GPU.
import { checkHostOut, hostOverlap } from '../host/out.js';
import type { Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { MatmulPlan } from '../plan/matmul-types.js';
import { LAUNCH_MICROSECONDS, planChunkItems } from '../plan/transfer.js';
import type { Steps } from '../runtime/steps.js';
import { launchMatmulOnHost, stridesOf, type HostProduct } from './matmul-launch.js';
import { listInputs, mapInputs, requireApart } from './matmul-options.js';
import type { MatmulCall, MatmulTask } from './matmul-options.js';
import { itemsOf, placeMatmul, trafficOf } from './matmul-place.js';
import { partOf, runOnHost, type HostWork } from './on-host.js';
import { logged } from './route-log.js';
import { runShards } from './sharding.js';

function shardOf(task: MatmulTask, whole: HostProduct, begin: number, end: number): HostProduct {
  const items = itemsOf(task);
  if (end - begin === items) return whole;
  return {
    batchSizes: [end - begin, ...whole.batchSizes.slice(1)],
    inputs: mapInputs(whole.inputs, (data, name) =>
      stridesOf(task, name).batch[0] === 0 ? data : partOf(data, items, begin, end),
    ),
    out: partOf(whole.out, items, begin, end),
    fresh: whole.fresh,
  };
}

/** `submitted` is called once the product is queued, if it is, and must not throw. */
export function matmulOnHost(
  { task, inputs: sources, device, watch }: MatmulCall<Source>,
  place: unknown,
  submitted?: () => void,
): Steps<HostArray> {
  const { dtype, elements, layout } = task;
  const given = place === undefined ? undefined : checkHostOut(place, 'out', layout.shape, dtype);
  for (const [name, { contiguous }] of listInputs(sources)) {
    if (given && contiguous) requireApart(task, name, hostOverlap(given, contiguous));
  }

  const work: HostWork<MatmulPlan> = {
    shape: layout.shape,
    dtype,
    watch,
    sources: listInputs(sources).map(([, source]) => source),
    place: () => logged('matmul', placeMatmul(task, device)),
    *run({ plan, queues }, { arrayOf, out, fresh }) {
      if (elements === 0) return;
      const inputs = mapInputs(sources, arrayOf);
      const whole = { batchSizes: layout.batchSizes, inputs, out, fresh };
      const { items, streamedBytes, resultBytes } = trafficOf(task);
      const itemBytes = Math.max(streamedBytes, resultBytes) / items;
      yield* runShards(queues, {
        items,
        launch(begin, end, cell) {
          const chunkItems = planChunkItems(end - begin, itemBytes, LAUNCH_MICROSECONDS);
          return launchMatmulOnHost(task, plan, shardOf(task, whole, begin, end), chunkItems, cell);
        },
        inPlace: inputs.residual !== undefined && hostOverlap(out, inputs.residual) !== 'none',
        watch,
        submitted,
      });
    },
  };
  return runOnHost(work, given);
}
