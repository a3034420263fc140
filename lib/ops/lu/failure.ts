// Words the error for matrices that cannot be solved.
import type { Operand } from '../../call/index.js';
import { findNonFinite, notFinite } from '../../call/non-finite.js';
import { SingularMatrixError } from '../../errors.js';
import type { Steps } from '../../runtime/steps.js';
import { batchAxesOf } from '../../shape.js';
import { illConditioned } from '../solve/condition.js';

export function* singular(
  call: string,
  a: Operand,
  minRcond: number,
  info: Int32Array,
  failed: number[],
): Steps<Error> {
  const [first] = failed;
  const n = a.shape[a.shape.length - 1];
  const reject = (message: string): Error => new SingularMatrixError(info, failed, message);
  if (info[first] > n) return reject(illConditioned(call, minRcond, info, failed));

  const all = [0, n] as const;
  const found = yield* findNonFinite(a, batchAxesOf(a.shape), first, [all, all]);
  if (found) return reject(notFinite(call, found, info, failed));
  const count = `${failed.length} of ${info.length} matrices failed`;
  const which = info.length === 1 ? 'its' : `${count}; in matrix ${first}`;
  const sentences = [
    `Expected a to be nonsingular, but ${which} pivot ${info[first]} is zero, or has overflowed.`,
    a.overwritten && 'A NaN or infinity in the input, which is now overwritten, would do the same.',
    `${call === 'inv' ? 'pinv' : 'lstsq'} takes singular matrices.`,
    `${call}Ex reports this per matrix instead of throwing.`,
  ];
  return reject(sentences.filter(Boolean).join(' '));
}
