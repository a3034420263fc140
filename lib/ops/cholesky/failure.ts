// Words the error for matrices that have no Cholesky factor.
import type { Operand } from '../../call/index.js';
import { findNonFinite, notFinite, type Region } from '../../call/non-finite.js';
import { leadingMinor, NotPositiveDefiniteError } from '../../errors.js';
import type { Steps } from '../../runtime/steps.js';
import type { Shape } from '../../shape.js';
import { illConditioned } from '../solve/condition.js';

/** An operand that the matrices were made from, and the part of each member that was read. */
export interface Suspect {
  readonly operand: Operand;
  readonly part: 'lower' | 'upper' | 'matrix' | 'vector';
}

export interface FailedCall {
  readonly call: string;
  /** What should have been positive definite. */
  readonly subject: string;
  /** The shape of `info`. */
  readonly members: Shape;
  readonly suspects: readonly Suspect[];
  readonly advisesJitter?: boolean;
  /** Given if the first failure is an estimate below it. */
  readonly minRcond?: number;
}

/** The elements that the pivot of `row` is the first to depend on. */
function regionOf({ operand, part }: Suspect, row: number): Region {
  const own = [row, row + 1] as const;
  if (part === 'vector') return [own];
  if (part === 'upper') return [[0, row + 1], own];
  return [own, [0, part === 'lower' ? row + 1 : operand.shape[operand.shape.length - 1]]];
}

export function* notPositiveDefinite(
  info: Int32Array,
  failed: number[],
  { call, subject, members, suspects, advisesJitter, minRcond }: FailedCall,
): Steps<Error> {
  const reject = (message: string): Error => new NotPositiveDefiniteError(info, failed, message);
  if (minRcond) return reject(illConditioned(call, minRcond, info, failed));
  const [first] = failed;
  for (const suspect of suspects) {
    const region = regionOf(suspect, info[first] - 1);
    const found = yield* findNonFinite(suspect.operand, members, first, region);
    if (found) return reject(notFinite(call, found, info, failed));
  }
  const sentences = [
    `Expected ${subject} to be positive definite, but ${leadingMinor(info, failed)}.`,
    suspects.some(({ operand }) => operand.overwritten) &&
      'A NaN or infinity in the input, which is now overwritten, would do the same.',
    advisesJitter && 'If only rounding is to blame, the option jitter adds to the diagonal.',
    `${call}Ex reports this per matrix instead of throwing.`,
  ];
  return reject(sentences.filter(Boolean).join(' '));
}
