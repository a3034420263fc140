// Cholesky of host data: in the caller's memory on the CPU, chunk by chunk on a GPU.
import { openCpu } from '../devices.js';
import { allocate, requireHostRoom, sizeOf, type TypedData } from '../dtype.js';
import { invalid } from '../errors.js';
import { borrow, copyInSlices, gather, zeroInSlices, zeros } from '../host/gather.js';
import { lendable, requireLength } from '../host/gather.js';
import { checkHostOut, hostArray, hostOverlap, partialOverlap } from '../host/out.js';
import { checkOrder, requireOrder, shapeOfMatrices, toSource } from '../host/source.js';
import type { Source } from '../host/source.js';
import type { HostArray } from '../host/types.js';
import type { RawOptions } from '../options.js';
import { runJobs } from '../runtime/jobs.js';
import { abortable } from '../runtime/signal.js';
import type { Steps } from '../runtime/steps.js';
import { watchOf, type Watch } from '../runtime/watch.js';
import { launchOnHost, launchSymmetryCheck, type HostOperands } from './cholesky-launch.js';
import { checkTask, isEmpty, writesJitter, type Outs, type Task } from './cholesky-options.js';
import { placeTask, type PlacedTask } from './cholesky-place.js';
import { logged } from './route-log.js';
import { runShards } from './sharding.js';

function shardOf(whole: HostOperands, n: number, begin: number, end: number): HostOperands {
  if (end - begin === whole.batch) return whole;
  return {
    batch: end - begin,
    a: whole.a.subarray(begin * n * n, end * n * n),
    factor: whole.factor.subarray(begin * n * n, end * n * n),
    info: whole.info.subarray(begin, end),
    jitter: whole.jitter?.subarray(begin, end),
    fresh: whole.fresh,
  };
}

/** A GPU sees one chunk at a time, so its verdict would come after results had been written. */
export function* requireSymmetricOnHost(task: Task, a: TypedData, watch?: Watch): Steps<void> {
  if (task.symmetryTolerance < 0) return;
  const { queue } = yield* openCpu();
  yield* runJobs([(cell) => queue.request(launchSymmetryCheck(task, a, cell))], watch);
}

function* factorise(
  task: Task,
  { plan, queues }: PlacedTask,
  operands: HostOperands,
  watch: Watch | undefined,
  submitted: (() => void) | undefined,
): Steps<void> {
  const { a, factor, info } = operands;
  if (isEmpty(task)) return yield* zeroInSlices(info);
  yield* requireSymmetricOnHost(task, a, watch);
  yield* runShards(queues, {
    items: task.batch,
    launch: (begin, end, cell) =>
      launchOnHost(task, plan, shardOf(operands, task.n, begin, end), cell),
    inPlace: hostOverlap(a, factor) !== 'none',
    watch,
    submitted,
  });
}

export function toMatrices(input: unknown, n: number | undefined, name = 'a'): Source {
  return toSource(input, name, {
    shape(length) {
      if (n !== undefined) return shapeOfMatrices(length, n, name);
      const expected = '{ data, shape }, or to come with option n';
      throw invalid('ERR_SHAPE', name, expected, 'a bare typed array');
    },
  });
}

/** `jitter` is left out where it is all zeros. */
interface HostResults {
  readonly factor: HostArray;
  readonly info: HostArray;
  readonly jitter?: HostArray;
}

/** What choleskyEx gives. */
export function* withJitter({ factor, info, jitter }: HostResults): Steps<Required<HostResults>> {
  jitter ??= hostArray(yield* zeros('float64', info.data.length), info.shape, 'float64');
  return { factor, info, jitter };
}

/** `submitted` is called once the factorisation is queued, if it is, and must not throw. */
export function* onHost(
  input: unknown,
  options: RawOptions,
  outs: Outs,
  submitted?: () => void,
): Steps<HostResults> {
  const watch = watchOf(options);
  const n = checkOrder(options.n);
  const source = toMatrices(input, n);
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

  const length = task.batch * task.n * task.n;
  const borrowed = borrow(source, dtype);
  const lent = lendable(factorOut);
  // A converted input is factored in place unless there is an `out`, so one array is the most.
  const verdictBytes = task.batch * (task.jitter ? 12 : 4);
  const newBytes = (borrowed && lent ? 0 : length * sizeOf(dtype)) + verdictBytes;
  requireHostRoom(newBytes);
  const placed = yield* logged('cholesky', placeTask(task, options.device));
  const leave = yield* placed.device.admission.enter(newBytes, watch?.signal);
  try {
    const a = borrowed ?? (yield* abortable(gather(source, dtype), watch?.signal));
    const fresh = borrowed !== undefined && !lent;
    const factor = fresh ? allocate(dtype, length, 'overwritten') : (lent ?? a);
    const info = lendable(infoOut) ?? allocate('int32', task.batch, 'overwritten');
    requireLength(a, length, 'a');
    requireLength(factor, length, 'out');
    requireLength(info, task.batch, 'out.info');
    const jitter = writesJitter(task) ? allocate('float64', task.batch, 'overwritten') : undefined;
    const operands = { batch: task.batch, a, factor, info, jitter, fresh };
    yield* factorise(task, placed, operands, watch, submitted);
    if (factorOut && factorOut !== factor) yield* copyInSlices(factorOut, factor, 'out');
    if (infoOut && infoOut !== info) yield* copyInSlices(infoOut, info, 'out.info');
    watch?.report(1);
    return {
      factor: hostArray(factorOut ?? factor, shape, dtype),
      info: hostArray(infoOut ?? info, task.batchShape, 'int32'),
      jitter: jitter && hostArray(jitter, task.batchShape, 'float64'),
    };
  } finally {
    leave();
  }
}
