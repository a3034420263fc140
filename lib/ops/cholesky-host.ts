// Cholesky of host data: in the caller's memory on the CPU, through a copy on a GPU.
import type { Device } from '../device.js';
import { place } from '../devices.js';
import { allocate, type TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import { borrow, copyInSlices, gather, isResizable } from '../host/gather.js';
import { checkHostOut, hostArray, hostOverlap, partialOverlap } from '../host/out.js';
import { checkOrder, requireOrder, shapeOfMatrices, toSource } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { RawOptions } from '../options.js';
import type { CholeskyPlan } from '../plan/types.js';
import { retryIfOutOfMemory } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import { Storage } from '../runtime/storage.js';
import { launch, type Operand } from './cholesky-launch.js';
import { checkTask, planTask, type Outs, type Task } from './cholesky-options.js';

/** Upload, factor in place and download, queued together so that calls never pile up on a device. */
function* stage(
  device: Device,
  task: Task,
  plan: CholeskyPlan,
  [a, factor, info]: readonly TypedData[],
): Steps<void> {
  const { queue } = device;
  const storages = [new Storage(device, a.byteLength), new Storage(device, info.byteLength)];
  const [matrices, verdicts] = storages.map(({ handle }): Operand => [handle, 0]);
  const requests = [queue.request((native, reported) => native.upload(reported, a, ...matrices))];
  const factorise = launch(task, plan, matrices, matrices, verdicts);
  // Only a posted call passes a failed symmetry check on to the downloads, which then write nothing.
  if (task.symmetryTolerance >= 0) queue.post(factorise);
  else requests.push(queue.request(factorise));
  requests.push(
    queue.request((native, reported) => native.download(reported, factor, ...matrices)),
  );
  const last = queue.request((native, reported) => native.download(reported, info, ...verdicts));
  for (const storage of storages) storage.release();
  // The last comes first: the arrays are borrowed until then, whichever step fails.
  while (!last.settled) yield last;
  for (const request of [...requests, last]) yield* request.value();
}

export function* onHost(
  input: unknown,
  options: RawOptions,
  outs: Outs,
): Steps<{ factor: HostArray; info: HostArray }> {
  const n = checkOrder(options.n);
  const source = toSource(input, 'a', {
    shape(length) {
      if (n !== undefined) return shapeOfMatrices(length, n, 'a');
      throw invalid(
        'ERR_SHAPE',
        'a',
        '{ data, shape }, or to come with option n',
        'a bare typed array',
      );
    },
  });
  const { shape, dtype, contiguous } = source;
  requireOrder(shape, n, 'a');
  const task = checkTask(shape, dtype, options);
  const factorOut =
    outs.factor === undefined ? undefined : checkHostOut(outs.factor, 'out', shape, dtype);
  const infoOut =
    outs.info === undefined
      ? undefined
      : checkHostOut(outs.info, 'out.info', task.batchShape, 'int32');
  if (factorOut && contiguous && hostOverlap(factorOut, contiguous) === 'partial') {
    throw partialOverlap('out', 'a');
  }
  for (const other of [contiguous, factorOut]) {
    if (infoOut && other && hostOverlap(infoOut, other) !== 'none') {
      throw invalid(
        'ERR_OPTION',
        'out.info',
        'disjoint from a and the factor',
        'overlapping memory',
      );
    }
  }

  const { device } = yield* place(options.device, dtype, 'a');
  const plan = planTask(task, device);
  const borrowed = borrow(source, dtype);
  const a = borrowed ?? (yield* gather(source, dtype));
  const length = task.batch * task.n * task.n;
  if (a.length !== length) {
    throw invalid(
      'ERR_SHAPE',
      'a',
      `of length ${length} until the call ends`,
      `length ${a.length}`,
    );
  }
  const factor = lendable(factorOut) ?? (borrowed ? allocate(dtype, length) : a);
  const info = lendable(infoOut) ?? allocate('int32', task.batch);
  if (device.sharesHostMemory) {
    yield* device.queue.request(launch(task, plan, [a, 0], [factor, 0], [info, 0])).value();
  } else {
    yield* retryIfOutOfMemory(() => stage(device, task, plan, [a, factor, info]));
  }
  if (factorOut && factorOut !== factor) yield* copyInSlices(factorOut, factor, 'out');
  if (infoOut && infoOut !== info) yield* copyInSlices(infoOut, info, 'out.info');
  return {
    factor: hostArray(factorOut ?? factor, shape, dtype),
    info: hostArray(infoOut ?? info, task.batchShape, 'int32'),
  };
}

function lendable(out: TypedData | undefined): TypedData | undefined {
  return out && !isResizable(out) ? out : undefined;
}
