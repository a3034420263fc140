// Where the results go, a chunk at a time: to a file that appears whole, or to standard output.
import { invalid } from '../errors.js';
import { AtomicFile } from '../io/atomic.js';
import { csvText, markFor } from '../io/csv-write.js';
import { allocate } from '../io/dense.js';
import { writeMatrix } from '../io/index.js';
import { startNpy } from '../io/npy-write.js';
import { createNpz } from '../io/npz-write.js';
import { elementsOf, formatShape, type Shape } from '../shape.js';
import { formatOf } from './arguments.js';
import type { Problem } from './problem.js';
import type { Computed, Result } from './results.js';
import { print, unlessAborted, type Streams } from './streams.js';

export interface Output<Part = Computed> {
  /** Whether it shows labels. */
  readonly labelled?: boolean;
  /** The next members. */
  append(part: Part): Promise<void>;
  commit(): Promise<void>;
  /** Drops what it can of what was appended. It does nothing after `commit`. */
  abandon(): Promise<void>;
}

type Data = Computed[string]['data'];

/** With the shape of all that this run gives. */
type Whole = Result & { readonly shape: Shape };

const nothing = (): Promise<void> => Promise.resolve();

function appendText(
  { shape, item, labels }: Whole,
  delimiter: string,
  write: (text: string) => Promise<void>,
): Output<Data>['append'] {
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
  result: Whole,
  delimiter: string,
  signal?: AbortSignal,
): Promise<Output<Data>> {
  const file = await AtomicFile.create(path);
  await file.write(markFor(result.labels));
  const append = appendText(result, delimiter, (text) => {
    signal?.throwIfAborted();
    return file.write(text);
  });
  return { labelled: true, append, commit: () => file.commit(), abandon: () => file.abandon() };
}

/** The format runs down the columns, so it has to wait for the last row. */
function openMatrixMarket(path: string, { shape, dtype }: Whole): Output<Data> {
  if (shape.length > 2) {
    throw invalid(
      'ERR_SHAPE',
      `the result for ${path}`,
      'one matrix',
      `${formatShape(shape)}, which .npy can hold`,
    );
  }
  const whole = allocate({ name: path }, shape.length > 0 ? [...shape] : [1], dtype);
  let filled = 0;
  function append(data: Data): Promise<void> {
    whole.data.set(data, filled);
    filled += data.length;
    return nothing();
  }
  return { append, commit: () => writeMatrix(path, whole), abandon: nothing };
}

async function openSingle(
  path: string | undefined,
  result: Whole,
  { stdout, signal }: Streams,
  note?: string,
): Promise<Output<Data>> {
  if (path === undefined) {
    const append = appendText(result, ',', (text) => unlessAborted(print(stdout, text), signal));
    return { labelled: true, append, commit: nothing, abandon: nothing };
  }
  const format = formatOf(path);
  if (format === '.npy') {
    return startNpy(await AtomicFile.create(path), result.shape, result.dtype, note);
  }
  if (format === '.mtx') return openMatrixMarket(path, result);
  return openText(path, result, format === '.tsv' ? '\t' : ',', signal);
}

/** Only an .npz is given several results, and only it and an .npy keep the `note`. */
export async function openOutput(
  path: string | undefined,
  { batchShape, results }: Pick<Problem, 'batchShape' | 'results'>,
  streams: Streams,
  note?: string,
): Promise<Output> {
  const wholes = results.map((result) => ({ ...result, shape: [...batchShape, ...result.item] }));
  if (path !== undefined && formatOf(path) === '.npz') {
    // The first is the one that is written only once.
    wholes.sort((p, q) => elementsOf(q.item) - elementsOf(p.item));
    const archive = await createNpz(path, wholes, note);
    return {
      ...archive,
      append: (part) => archive.append(wholes.map(({ name }) => part[name].data)),
    };
  }
  const output = await openSingle(path, wholes[0], streams, note);
  return {
    labelled: output.labelled && wholes[0].labels !== undefined,
    append: (part) => output.append(part[wholes[0].name].data),
    commit: () => output.commit(),
    abandon: () => output.abandon(),
  };
}
