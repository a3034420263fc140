// Looks at the numbers that go in and come out: for NaN, asymmetry, and matrices singular to rounding.
import { EPSILON } from '../dtype.js';
import { BatchlinError } from '../errors.js';
import { quote } from '../io/reading.js';
import type { FloatType, Job } from './arguments.js';
import { generalAdvice, type CommandName } from './commands.js';
import type { Floats } from './input.js';
import type { Operand } from './problem.js';

/** The triangles may have been rounded apart in float32, whatever type they were saved in. */
const ROUNDED_APART = 64 * EPSILON.float32;
/** Or they may differ by one in their last printed digit, if that is no more than this. */
const COARSEST_DIGIT = 1e-3;
/** How far a file's numbers may be from the true ones. Spreadsheets and R print 15 digits. */
const ROUNDING = { float32: EPSILON.float32, float64: 1e-14 };

/** Counts the members of a batch that have something in common. Those may come twice, in order. */
export class Tally {
  count = 0;
  /** The account of the one that stands out most. */
  example = '';
  #last = -1;
  #most = -Infinity;

  add(member: number, describe: () => string, weight = 0): void {
    if (member <= this.#last) return;
    this.#last = member;
    this.count++;
    if (weight > this.#most) [this.#most, this.example] = [weight, describe()];
  }
}

export interface Findings {
  readonly jitter: Tally;
  readonly asymmetry: Tally;
  readonly singular: Tally;
  readonly sides: Tally;
}

export function nameMatrix({ input }: Operand, matrix: number): string {
  return input.shape.length > 2 ? `matrix ${matrix} of ${input.name}` : input.name;
}

function nameElement({ input: { labels }, symmetric }: Operand, i: number, j: number): string {
  const nameOf = (at: number, own?: string[], other?: string[]): string => {
    const names = own ?? (symmetric ? other : undefined);
    return names ? quote(names[at]).slice(1, -1) : String(at);
  };
  const { rows, columns } = labels ?? {};
  return `(${nameOf(i, rows, columns)}, ${nameOf(j, columns, rows)})`;
}

function counting({ input: { labels }, symmetric }: Operand): string {
  return (symmetric ? labels : labels?.rows && labels.columns) ? '' : ', counting from 0';
}

function notFinite(a: Operand, matrix: number, value: number, i: number, j: number): Error {
  const place = `${nameElement(a, i, j)}${counting(a)}`;
  const message = `${nameMatrix(a, matrix)} has ${value} at ${place}, where a finite number is needed.`;
  return new BatchlinError('ERR_FORMAT', message);
}

/** For the matrices from `first` on. Of symmetric ones, only the triangle that is read counts. */
export function requireFinite({ upper }: Job, a: Operand, data: Floats, first: number): void {
  const [m, n] = a.item;
  for (let at = 0; at < data.length; at++) {
    if (Number.isFinite(data[at])) continue;
    const [i, j] = [Math.floor(at / n) % m, at % n];
    if (a.symmetric && (upper ? j < i : j > i)) continue;
    throw notFinite(a, first + Math.floor(at / (m * n)), data[at], i, j);
  }
}

/** The place value of the last digit that a number needs. */
function lastDigit(value: number): number {
  const [digits, exponent] = Math.abs(value).toExponential().replace('.', '').split('e');
  return value === 0 ? Infinity : 10 ** (Number(exponent) - digits.length + 1);
}

function isRounding(below: number, above: number, scale: number): boolean {
  const gap = Math.abs(below - above);
  if (gap <= ROUNDED_APART * scale) return true;
  const digit = Math.min(lastDigit(below), lastDigit(above));
  return gap < 1.5 * digit && digit <= COARSEST_DIGIT * scale;
}

function largestOf(data: Floats): number {
  let largest = 0;
  for (const value of data) if (Math.abs(value) > largest) largest = Math.abs(value);
  return largest;
}

/** For a chunk that is not symmetric to the rounding of its type: throws, unless rounding explains it. */
export function judgeAsymmetry(
  command: CommandName,
  a: Operand,
  data: Floats,
  first: number,
  tally: Tally,
): void {
  const [n] = a.item;
  const single = a.input.dtype === 'float32' || data instanceof Float32Array;
  const tolerance = single ? ROUNDED_APART : 64 * EPSILON.float64;
  for (let [start, matrix] = [0, first]; start < data.length; start += n * n, matrix++) {
    const root = (k: number): number => Math.sqrt(Math.abs(data[start + k * (n + 1)]));
    // The diagonal of an indefinite matrix may be zeros, and eigenvalues feel only the norm.
    const largest = command === 'eigh' ? largestOf(data.subarray(start, start + n * n)) : 0;
    for (let i = 0; i < n; i++) {
      for (let j = 0; j < i; j++) {
        const [below, above] = [data[start + i * n + j], data[start + j * n + i]];
        if (!Number.isFinite(below)) throw notFinite(a, matrix, below, i, j);
        if (!Number.isFinite(above)) throw notFinite(a, matrix, above, j, i);
        const scale = Math.max(root(i) * root(j), largest);
        if (!(Math.abs(below - above) > tolerance * scale)) continue;
        const pair = (): string =>
          `${below} at ${nameElement(a, i, j)} and ${above} at ${nameElement(a, j, i)}${counting(a)}`;
        const name = nameMatrix(a, matrix);
        if (isRounding(below, above, scale)) {
          tally.add(matrix, () => `${name} is symmetric only to rounding: it has ${pair()}`);
          continue;
        }
        const cause = a.input.reordered
          ? 'Its rows and columns have the same labels in different orders, and were paired by ' +
            'label. If it is the labels that are out of order, mend them.'
          : 'With --no-check-symmetric only the lower triangle is read, or with --upper the upper.';
        const message = `${name} is not symmetric: it has ${pair()}. ${cause} ${generalAdvice(command)}`;
        throw new BatchlinError('ERR_NOT_SYMMETRIC', message);
      }
    }
  }
}

export function diagonalsOf(data: Floats, n: number): Float64Array {
  const diagonals = new Float64Array(n && data.length / n);
  for (let at = 0; at < diagonals.length; at++) diagonals[at] = data[at * n + (at % n)];
  return diagonals;
}

function roundingOf({ input }: Operand, dtype: FloatType): number {
  return ROUNDING[input.dtype === 'float32' ? 'float32' : dtype];
}

/** `diagonals` are those of the matrices that `factors` come from. */
export function judgePivots(
  a: Operand,
  factors: Floats,
  diagonals: Float64Array,
  first: number,
  tally: Tally,
): void {
  const [n] = a.item;
  const dtype = factors instanceof Float32Array ? 'float32' : 'float64';
  // A pivot of no more than this share of its diagonal element is rounding error.
  const floor = 8 * Math.sqrt(n) * roundingOf(a, dtype);
  const labels = a.input.labels?.rows ?? a.input.labels?.columns;
  for (let at = 0; at < diagonals.length; at++) {
    const k = at % n;
    const share = (factors[at * n + k] / Math.sqrt(diagonals[at])) ** 2;
    if (!(share <= floor)) continue;
    const matrix = first + (at - k) / n;
    const describe = (): string =>
      `${nameMatrix(a, matrix)} is singular to rounding: the pivot of row ` +
      `${labels ? quote(labels[k]) : `${k}${counting(a)},`} is ${share.toExponential(1)} of its ` +
      'diagonal element. That row may repeat another, or be a sum of others as totals are';
    tally.add(matrix, describe);
  }
}

/** Throws for an rcond that is below --min-rcond. */
export function judgeConditions(
  { minRcond }: Job,
  a: Operand,
  dtype: FloatType,
  rconds: Float64Array,
  first: number,
  tally: Tally,
): void {
  const floor = Math.max(roundingOf(a, dtype), minRcond);
  for (let at = 0; at < rconds.length; at++) {
    if (!(rconds[at] < floor)) continue;
    const [name, rcond] = [nameMatrix(a, first + at), rconds[at].toExponential(1)];
    if (rconds[at] < minRcond) {
      const message = `${name} has an rcond of ${rcond}, which is below --min-rcond ${minRcond}.`;
      throw new BatchlinError('ERR_SINGULAR', message);
    }
    const describe = (): string =>
      `${name} is singular to rounding, or badly scaled: its rcond is ${rcond}, so the result may ` +
      'have no right digit. --min-rcond refuses such a matrix, and lstsq takes it';
    tally.add(first + at, describe, -rconds[at]);
  }
}

export function judgeRanks(a: Operand, ranks: Int32Array, first: number, tally: Tally): void {
  const [m, n] = a.item;
  for (let at = 0; at < ranks.length; at++) {
    if (ranks[at] === n) continue;
    const cause =
      ranks[at] === m
        ? 'It has fewer rows than columns'
        : 'A column may be a sum of others, or in far smaller units than they are';
    const describe = (): string =>
      `${nameMatrix(a, first + at)} has rank ${ranks[at]} but ${n} columns, so many sets of ` +
      `coefficients fit alike, and the one of least norm is given. ${cause}`;
    tally.add(first + at, describe, n - ranks[at]);
  }
}

/** NaN or infinity in a right-hand side spreads through its solution. */
export function judgeSides(b: Operand, data: Floats, first: number, tally: Tally): void {
  const [n, k = 1] = b.item;
  const { name, shape, labels } = b.input;
  const names = b.item.length === 1 ? labels?.columns : labels?.rows;
  for (let at = 0; at < data.length; at++) {
    if (Number.isFinite(data[at])) continue;
    const [member, row] = [first + Math.floor(at / (n * k)), Math.floor(at / k) % n];
    const which = shape.length > b.item.length ? `member ${member} of ${name}` : name;
    const place = (): string => (names ? quote(names[row]) : `row ${row}, counting from 0`);
    tally.add(member, () => `${which} has ${data[at]} at ${place()}, which spoils its solution`);
  }
}
