// The `jitter` option: its check, for native/core/jitter.h.
import { EPSILON } from '../../dtype.js';
import { describe, invalid } from '../../errors.js';
import { checkCount, checkOptions } from '../../options.js';

export interface JitterOptions {
  /** The first amount, as a share of the matrix's mean diagonal. 10 ε of its type by default. */
  start?: number;
  /** From one amount to the next. 10 by default. */
  factor?: number;
  /** The most tries after the plain one. 5 by default. */
  tries?: number;
}

export type Jitter = Readonly<Required<JitterOptions>>;

const MOST_TRIES = 100;

function checkAbove(value: unknown, least: number, name: string): number {
  if (typeof value === 'number' && value > least && value < Infinity) return value;
  throw invalid('ERR_OPTION', name, `a finite number above ${least}`, describe(value));
}

/** Undefined if it is off. */
export function checkJitter(value: unknown, dtype: 'float32' | 'float64'): Jitter | undefined {
  if (value === undefined || value === false) return undefined;
  if (value !== true && typeof value !== 'object') {
    const expected = 'true, false or { start, factor, tries }';
    throw invalid('ERR_OPTION', 'jitter', expected, describe(value));
  }
  const given = checkOptions(value === true ? {} : value, ['start', 'factor', 'tries'], 'jitter');
  const { start = 10 * EPSILON[dtype], factor = 10, tries = 5 } = given;
  return {
    start: checkAbove(start, 0, 'jitter.start'),
    factor: checkAbove(factor, 1, 'jitter.factor'),
    tries: checkCount(tries, MOST_TRIES, 'jitter.tries'),
  };
}
