// The dense product of host data: in the caller's memory on the CPU, chunk by chunk on a GPU.
import { allocate, requireHostRoom, sizeOf, type TypedData } from '../dtype.js';
import { borrow, copyInSlices, gather, lendable, requireLength } from '../host/gather.js';
import { checkHostOut, hostArray, hostOverlap } from '../host/out.js';
import type { Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import { LAUNCH_MICROSECONDS, planChunkItems } from '../plan/transfer.js';
import { abortable } from '../runtime/signal.js';
import type { Steps } from '../runtime/steps.js';
import { elementsOf } from '../shape.js';
import { launchMatmulOnHost, stridesOf, type HostProduct } from './matmul-launch.js';
import { listInputs, mapInputs, requireApart } from './matmul-options.js';
import type { Inputs, MatmulCall, MatmulTask } from './matmul-options.js';
import { itemsOf, placeMatmul, trafficOf } from './matmul-place.js';
import { runShards, type ShardedWork } from './sharding.js';

function shardOf(task: MatmulTask, whole: HostProduct, begin: number, end: number): HostProduct {
  const items = itemsOf(task);
  if (end - begin === items) return whole;
  const part = (data: TypedData): TypedData =>
    data.subarray(begin * (data.length / items), end * (data.length / items));
  return {
    batchSizes: [end - begin, ...whole.batchSizes.slice(1)],
    inputs: mapInputs(whole.inputs, (data, name) =>
      stridesOf(task, name).batch[0] === 0 ? data : part(data),
    ),
    out: part(whole.out),
    fresh: whole.fresh,
  };
}

function bytesToConvert(sources: Inputs<Source>): number {
  let bytes = 0;
  for (const [, source] of listInputs(sources)) {
    if (!borrow(source, source.dtype)) bytes += elementsOf(source.shape) * sizeOf(source.dtype);
  }
  return bytes;
}

function* arraysOf(sources: Inputs<Source>, signal?: AbortSignal): Steps<Inputs<TypedData>> {
  const arrays = new Map<Source, TypedData>();
  for (const [, source] of listInputs(sources)) {
    const { dtype } = source;
    arrays.set(source, borrow(source, dtype) ?? (yield* abortable(gather(source, dtype), signal)));
  }
  return mapInputs(sources, (source, name) => {
    const data = arrays.get(source) as TypedData;
    requireLength(data, elementsOf(source.shape), name);
    return data;
  });
}

/** `submitted` is called once the product is queued, if it is, and must not throw. */
export function* matmulOnHost(
  { task, inputs: sources, device, watch }: MatmulCall<Source>,
  place: unknown,
  submitted?: () => void,
): Steps<HostArray> {
  const { dtype, elements, layout } = task;
  const given = place === undefined ? undefined : checkHostOut(place, 'out', layout.shape, dtype);
  for (const [name, { contiguous }] of listInputs(sources)) {
    if (given && contiguous) requireApart(task, name, hostOverlap(given, contiguous));
  }

  const lent = lendable(given);
  const newBytes = bytesToConvert(sources) + (lent ? 0 : elements * sizeOf(dtype));
  requireHostRoom(newBytes);
  const placed = yield* placeMatmul(task, device);
  const leave = yield* placed.device.admission.enter(newBytes, watch?.signal);
  try {
    const inputs = yield* arraysOf(sources, watch?.signal);
    const out = lent ?? allocate(dtype, elements, 'overwritten');
    requireLength(out, elements, 'out');
    const whole = { batchSizes: layout.batchSizes, inputs, out, fresh: !lent };
    const { items, streamedBytes, resultBytes } = trafficOf(task);
    const itemBytes = Math.max(streamedBytes, resultBytes) / items;
    const work: ShardedWork = {
      items,
      launch(begin, end, cell) {
        const chunkItems = planChunkItems(end - begin, itemBytes, LAUNCH_MICROSECONDS);
        const shard = shardOf(task, whole, begin, end);
        return launchMatmulOnHost(task, placed.plan, shard, chunkItems, cell);
      },
      inPlace: inputs.residual !== undefined && hostOverlap(out, inputs.residual) !== 'none',
      watch,
      submitted,
    };
    if (elements > 0) yield* runShards(placed.queues, work);
    if (given && !lent) yield* copyInSlices(given, out, 'out');
    watch?.report(1);
    return hostArray(given ?? out, layout.shape, dtype);
  } finally {
    leave();
  }
}
