// Where a result goes, a chunk at a time: to a file that appears whole, or to standard output.
import { invalid } from '../errors.js';
import { AtomicFile } from '../io/atomic.js';
import { csvText, markFor } from '../io/csv-write.js';
import { allocate } from '../io/dense.js';
import { writeMatrix } from '../io/index.js';
import { createNpy, DEFAULT_MEMBER } from '../io/npy-write.js';
import { elementsOf, formatShape } from '../shape.js';
import { formatOf } from './arguments.js';
import type { Floats } from './input.js';
import type { Problem } from './problem.js';
import { print, unlessAborted, type Streams } from './streams.js';

export interface Output {
  /** Whether the format keeps labels. */
  readonly labelled?: boolean;
  /** The next members of the result. */
  append(data: Floats): Promise<void>;
  commit(): Promise<void>;
  /** Drops what it can of what was appended. It does nothing after `commit`. */
  abandon(): Promise<void>;
}

const nothing = (): Promise<void> => Promise.resolve();

function appendText(
  { shape, item, labels }: Problem,
  delimiter: string,
  write: (text: string) => Promise<void>,
): Output['append'] {
  let continued = false;
  return async (data) => {
    if (data.length === 0) return;
    const part = shape.length === item.length ? shape : [data.length / elementsOf(item), ...item];
    if (continued && item.length === 2) await write('\n');
    for (const text of csvText(
      { data, shape: part, labels: continued ? undefined : labels },
      delimiter,
      continued,
    ))
      await write(text);
    continued = true;
  };
}

async function openText(
  path: string,
  problem: Problem,
  delimiter: string,
  signal?: AbortSignal,
): Promise<Output> {
  const file = await AtomicFile.create(path);
  await file.write(markFor(problem.labels));
  const append = appendText(problem, delimiter, (text) => {
    signal?.throwIfAborted();
    return file.write(text);
  });
  return { labelled: true, append, commit: () => file.commit(), abandon: () => file.abandon() };
}

/** The format runs down the columns, so it has to wait for the last row. */
function openMatrixMarket(path: string, { shape, resultType }: Problem): Output {
  if (shape.length > 2) {
    throw invalid(
      'ERR_SHAPE',
      `the result for ${path}`,
      'one matrix',
      `${formatShape(shape)}, which .npy can hold`,
    );
  }
  const whole = allocate({ name: path }, shape.length > 0 ? [...shape] : [1], resultType);
  let filled = 0;
  function append(data: Floats): Promise<void> {
    whole.data.set(data, filled);
    filled += data.length;
    return nothing();
  }
  return { append, commit: () => writeMatrix(path, whole), abandon: nothing };
}

export async function openOutput(
  path: string | undefined,
  problem: Problem,
  streams: Streams,
): Promise<Output> {
  const { stdout, signal } = streams;
  if (path === undefined) {
    const append = appendText(problem, ',', (text) => unlessAborted(print(stdout, text), signal));
    return { labelled: true, append, commit: nothing, abandon: nothing };
  }
  const format = formatOf(path);
  if (format === '.npy' || format === '.npz') {
    const member = format === '.npz' ? DEFAULT_MEMBER : undefined;
    return createNpy(path, problem.shape, problem.resultType, member);
  }
  if (format === '.mtx') return openMatrixMarket(path, problem);
  return openText(path, problem, format === '.tsv' ? '\t' : ',', signal);
}
