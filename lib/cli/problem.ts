// Checks that a job's inputs go together, and works out its sizes and its slice of the batch.
import { requireHostRoom, sizeOf } from '../dtype.js';
import { invalid } from '../errors.js';
import { splitBatch } from '../plan/shards.js';
import { elementsOf, formatShape, sameShape, type Shape } from '../shape.js';
import type { FloatType, Job } from './arguments.js';
import type { Input } from './input.js';
import type { Operands } from './operands.js';
import { resultsOf, type Result } from './results.js';

/** The operands of a chunk take about this much: enough to fill a GPU, and little of a host. */
const CHUNK_BYTES = 2 ** 27;

/** An input, as a flat batch of `count` items. If that is 1, every member of the job shares it. */
export interface Operand {
  readonly input: Input;
  readonly item: Shape;
  readonly count: number;
  /** Either axis's labels then name both. */
  readonly symmetric?: boolean;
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
  /** The batch axes of all that this run gives, and of the whole job. A shard has just one. */
  readonly batchShape: Shape;
  readonly wholeBatch: Shape;
  readonly results: readonly Result[];
}

function split(input: Input, axes: number): Operand & { readonly batchShape: Shape } {
  const batchShape = input.shape.slice(0, -axes);
  return { input, item: input.shape.slice(-axes), count: elementsOf(batchShape), batchShape };
}

/** How many of the `members` have anything to compute. A shape such as [2⁴⁰, 0] has no elements. */
function busyMembers(members: number, a: Operand, streamed: number, given: number): number {
  if (given === 0) return Math.min(members, elementsOf(a.item) === 0 ? 0 : a.count);
  // No file bounds the results of empty matrices.
  if (streamed === 0 && members > 1) requireHostRoom(members * given * sizeOf('float64'));
  return members;
}

export function pose(job: Job, inputs: Operands): Problem {
  const { a: matrices, b: sides } = inputs;
  const refuse = ({ name, shape }: Input, expected: string): Error =>
    invalid('ERR_SHAPE', name, `of shape ${expected}`, formatShape(shape));
  const a = { ...split(matrices, 2), symmetric: job.matrices === 'symmetric' };
  const [n, columns] = a.item;
  if (job.matrices === 'any') {
    if (a.item.length < 2) throw refuse(matrices, '[m, n] or [..., m, n]');
  } else if (a.item.length < 2 || n !== columns) {
    throw refuse(matrices, `[n, n] or [..., n, n]${sides ? ' (lstsq takes any [m, n])' : ''}`);
  }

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
  const batched = batchShape.length > 0 || job.shard !== undefined;
  const results = resultsOf(job, inputs, { side: b?.item ?? [], dtype, batched });
  const given = results.reduce((sum, { item }) => sum + elementsOf(item), 0);
  const memberBytes = Math.max(streamed, given, 1) * sizeOf(dtype);
  return {
    a,
    b,
    dtype,
    begin,
    end: begin + busyMembers(end - begin, a, streamed, given),
    chunk: job.chunk ?? Math.ceil(CHUNK_BYTES / memberBytes),
    batchShape: job.shard ? [end - begin] : batchShape,
    wholeBatch: batchShape,
    results,
  };
}
