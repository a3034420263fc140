// Reads the operands of a job a chunk at a time, and looks them over.
import { BatchlinError } from '../errors.js';
import type { WatchOptions } from '../index.js';
import type { Job } from './arguments.js';
import type { Floats } from './input.js';
import { judgeAsymmetry, judgeSides, type Findings } from './inspect.js';
import type { Operand, Problem } from './problem.js';
import type { Computed } from './results.js';
import { requireSymmetricData } from './symmetry.js';

export interface Chunk {
  readonly data: Floats;
  readonly shape: number[];
}

/** The results for the members from `begin` to before `end`. */
export type Compute = (begin: number, end: number, watch: WatchOptions) => Promise<Computed>;

/** The part of an operand that goes with those members. */
export type Load = (operand: Operand, begin: number, end: number) => Promise<Chunk>;

export function rangeOf(
  { count }: Operand,
  begin: number,
  end: number,
): [begin: number, end: number] {
  return count === 1 ? [0, 1] : [begin, end];
}

export function loaderOf(job: Job, { a, dtype }: Problem, findings: Findings): Load {
  const compares = job.matrices === 'symmetric' && (job.checkSymmetric || a.input.reordered);

  /** `first` is the index of the chunk's first matrix. */
  async function checkSymmetry(data: Floats, first: number): Promise<void> {
    // Widening a file does not take away the rounding of its own type.
    const roundedTo = a.input.dtype === 'float32' ? 'float32' : 'float64';
    try {
      await requireSymmetricData(data, a.item[0], roundedTo);
    } catch (error) {
      if (!(error instanceof BatchlinError && error.code === 'ERR_NOT_SYMMETRIC')) throw error;
      judgeAsymmetry(job.command, a, data, first, findings.asymmetry);
    }
  }

  return async (operand, begin, end) => {
    const [from, to] = rangeOf(operand, begin, end);
    const data = await operand.input.read(from, to, operand.item, dtype);
    if (operand !== a) judgeSides(operand, data, from, findings.sides);
    else if (compares && data.length > 0) await checkSymmetry(data, from);
    return { data, shape: [to - from, ...operand.item] };
  };
}
