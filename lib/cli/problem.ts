// Checks that a job's inputs go together, and works out its sizes and its slice of the batch.
import { requireHostRoom, sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import type { Labels } from '../io/csv-labels.js';
import { splitBatch } from '../plan/shards.js';
import { elementsOf, formatShape, sameShape, type Shape } from '../shape.js';
import type { FloatType, Job } from './arguments.js';
import type { Input } from './input.js';
import type { Operands } from './operands.js';

/** The operands of a chunk take about this much: enough to fill a GPU, and little of a host. */
const CHUNK_BYTES = 2 ** 27;

/** An input, as a flat batch of `count` items. If that is 1, every member of the job shares it. */
export interface Operand {
  readonly input: Input;
  readonly item: Shape;
  readonly count: number;
}

export interface Problem {
  readonly a: Operand;
  readonly b: Operand | undefined;
  readonly dtype: FloatType;
  /** This run computes the members of the flat batch from `begin` to before `end`. */
  readonly begin: number;
  readonly end: number;
  /** The most members in memory at once. */
  readonly chunk: number;
  /** The result's: of one member, and of all that this run takes. */
  readonly item: Shape;
  readonly shape: Shape;
  readonly resultType: FloatType;
  readonly labels: Labels | undefined;
}

function split(input: Input, axes: number): Operand & { readonly batchShape: Shape } {
  const batchShape = input.shape.slice(0, -axes);
  return { input, item: input.shape.slice(-axes), count: elementsOf(batchShape), batchShape };
}

function labelsOf(job: Job, { a, b, names }: Operands, batchShape: Shape): Labels | undefined {
  // A batch of vectors has a header only if its columns are not where B has them.
  if (job.vector && b?.reordered) return { columns: names };
  if (batchShape.length > 0 || job.shard) return undefined;
  if (job.command !== 'solve') return job.command === 'cholesky' ? a.labels : undefined;
  return { rows: names ?? b?.labels?.rows, columns: b?.labels?.columns };
}

/** How many of the `members` have anything to compute. A shape such as [2⁴⁰, 0] has no elements. */
function busyMembers(members: number, a: Operand, item: Shape): number {
  if (elementsOf(item) > 0) {
    // No file bounds the log-determinants of empty matrices.
    if (a.item[0] === 0) requireHostRoom(members * sizeOf('float64'));
    return members;
  }
  return Math.min(members, a.item[0] === 0 ? 0 : a.count);
}

export function pose(job: Job, inputs: Operands): Problem {
  const { a: matrices, b: sides } = inputs;
  const refuse = ({ name, shape }: Input, expected: string): Error =>
    invalid('ERR_SHAPE', name, `of shape ${expected}`, formatShape(shape));
  const a = split(matrices, 2);
  const [n, columns] = a.item;
  if (a.item.length < 2 || n !== columns) throw refuse(matrices, '[n, n] or [..., n, n]');

  const b = sides && split(sides, job.vector || sides.shape.length === 1 ? 1 : 2);
  let { batchShape } = a;
  if (b) {
    if (b.item[0] !== n) {
      throw refuse(
        b.input,
        job.vector ? `[..., ${n}]` : `[${n}] or [..., ${n}, k], or with --vector [..., ${n}]`,
      );
    }
    if (a.count === 1 && (b.count !== 1 || b.batchShape.length > batchShape.length))
      batchShape = b.batchShape;
    if (b.count !== 1 && !sameShape(b.batchShape, batchShape)) {
      throw refuse(b.input, `${formatShape(b.item)} or ${formatShape([...batchShape, ...b.item])}`);
    }
  }

  const operands = b ? [a, b] : [a];
  const dtype =
    job.dtype ?? (operands.every(({ input }) => input.dtype === 'float32') ? 'float32' : 'float64');
  const batch = elementsOf(batchShape);
  const { index, count } = job.shard ?? { index: 1, count: 1 };
  const [begin, end] = splitBatch(batch, count).at(index - 1) ?? [batch, batch];
  const streamed = operands.reduce(
    (sum, { item, count }) => sum + (count === 1 ? 0 : elementsOf(item)),
    0,
  );
  const item = job.command === 'logdet' ? [] : (b ?? a).item;
  const memberBytes = Math.max(streamed, elementsOf(item), 1) * sizeOf(dtype);
  return {
    a,
    b,
    dtype,
    begin,
    end: begin + busyMembers(end - begin, a, item),
    chunk: job.chunk ?? Math.ceil(CHUNK_BYTES / memberBytes),
    item,
    shape: [...(job.shard ? [end - begin] : batchShape), ...item],
    resultType: job.command === 'logdet' ? 'float64' : dtype,
    labels: labelsOf(job, inputs, batchShape),
  };
}
