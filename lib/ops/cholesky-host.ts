// Cholesky of host data: in the caller's memory on the CPU, chunk by chunk on a GPU.
import { place } from '../devices.js';
import { allocate, type TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import { borrow, copyInSlices, gather, isResizable } from '../host/gather.js';
import { checkHostOut, hostArray, hostOverlap, partialOverlap } from '../host/out.js';
import { checkOrder, requireOrder, shapeOfMatrices, toSource } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { RawOptions } from '../options.js';
import { retryIfOutOfMemory } from '../runtime/queue.js';
import type { Steps } from '../runtime/steps.js';
import { launchOnHost, launchSymmetryCheck } from './cholesky-launch.js';
import { checkTask, isEmpty, planTask, type Outs } from './cholesky-options.js';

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
  const lent = lendable(factorOut);
  const factor = lent ?? (borrowed ? allocate(dtype, length, 'overwritten') : a);
  const info = lendable(infoOut) ?? allocate('int32', task.batch, 'overwritten');
  if (isEmpty(task)) {
    info.fill(0);
  } else {
    if (task.symmetryTolerance >= 0) {
      const cpu = (yield* place('cpu', dtype, 'a')).device;
      yield* cpu.queue.request(launchSymmetryCheck(task, a)).value();
    }
    const call = launchOnHost(task, plan, { a, factor, info, fresh: !lent && factor !== a });
    const attempt = (): Steps<number> => device.queue.request(call).value();
    // In place, a first attempt may have overwritten part of the input.
    yield* hostOverlap(a, factor) === 'none' ? retryIfOutOfMemory(attempt) : attempt();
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
