// What a job gives for each member of its batch: the names, shapes, types and labels.
import type { Labels } from '../io/csv-labels.js';
import { DEFAULT_MEMBER } from '../io/npy-write.js';
import type { Shape } from '../shape.js';
import type { FloatType, Job } from './arguments.js';
import type { Floats } from './input.js';
import type { Operands } from './operands.js';

export interface Result {
  /** In an .npz. */
  readonly name: string;
  readonly item: Shape;
  readonly dtype: FloatType | 'int32';
  readonly labels?: Labels;
}

/** The results for some members, by name. It may hold more than were asked for. */
export type Computed = Readonly<Record<string, { readonly data: Floats | Int32Array }>>;

/** For a command whose one result has no name. */
export function only(array: Computed[string]): Computed {
  return { [DEFAULT_MEMBER]: array };
}

type Described = Omit<Result, 'name' | 'dtype'> & Partial<Result>;

function describeAll(job: Job, { a, b, names }: Operands, side: Shape): Described[] {
  const [m, n] = a.shape.slice(-2);
  const { rows, columns } = a.labels ?? {};
  const solution = (unknowns?: string[]): Described => ({
    item: [n, ...side.slice(1)],
    labels: { rows: unknowns, columns: job.vector ? undefined : b?.labels?.columns },
  });
  switch (job.command) {
    case 'cholesky':
      return [{ item: [n, n], labels: a.labels }];
    case 'logdet':
      return [{ item: [], dtype: 'float64' }];
    case 'solve':
      return [solution(names ?? b?.labels?.rows)];
    case 'solve --general':
      return [solution(columns)];
    case 'inv':
      return [{ item: [n, n], labels: { rows: columns, columns: rows } }];
    case 'eigh':
      return [
        { name: 'values', item: [n] },
        { name: 'vectors', item: [n, n], labels: { rows: names } },
      ];
    case 'svd': {
      const least = Math.min(m, n);
      return [
        { name: 'u', item: [m, job.full ? m : least], labels: { rows } },
        { name: 's', item: [least] },
        { name: 'vt', item: [job.full ? n : least, n], labels: { columns } },
      ];
    }
    case 'lstsq':
      return [
        { name: 'solution', ...solution(columns) },
        { name: 'rank', item: [], dtype: 'int32' },
      ];
  }
}

/** Those that the job asks for. `side` is the shape of one right-hand side, or empty. */
export function resultsOf(
  job: Job,
  operands: Operands,
  { side, dtype, batched }: { side: Shape; dtype: FloatType; batched: boolean },
): Result[] {
  function labelsOf({ labels }: Described): Labels | undefined {
    if (!batched) return labels;
    // Each vector of a batch is a row. They have no header where they are in the order of B.
    const asInB = job.command === 'solve' && !operands.b?.reordered;
    return job.vector && !asInB && labels?.rows ? { columns: labels.rows } : undefined;
  }
  return describeAll(job, operands, side)
    .map((one) => ({ name: DEFAULT_MEMBER, dtype, ...one, labels: labelsOf(one) }))
    .filter(({ name }) => job.result === undefined || name === job.result);
}
