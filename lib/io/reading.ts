// What a caller may say about a file, and how a reader answers with faults and doubts.
import { BatchlinError, describe, invalid, type ErrorCode } from '../errors.js';
import { checkChoice, checkOptions } from '../options.js';
import { ARRAY_TYPES, type FileDtype } from './dense.js';

export interface ReadOptions<T extends FileDtype = FileDtype> {
  /** The type of the result. By default a .npy file keeps its own, and text is float64. */
  dtype?: T;
  /** Which array of an .npz, or file of a zip archive. Needed if there are several. */
  member?: string;
  /** Whether a table has a row of names, or its line, counting from 1. */
  header?: boolean | number;
  /** Whether the first column labels the rows; or which does, by name or counting from 1. */
  labels?: boolean | string | number;
  /** One character. A space stands for any run of spaces and tabs. */
  delimiter?: string;
  decimal?: '.' | ',';
  /** The columns to read, in this order: by name, or counting from 1 as messages do. */
  columns?: readonly (string | number)[];
  /** Reads blank cells, NA and the like as NaN. No triangle is then mirrored. */
  missing?: 'nan';
}

export const READ_OPTIONS = [
  'dtype',
  'member',
  'header',
  'labels',
  'delimiter',
  'decimal',
  'columns',
  'missing',
] as const;

export type Axis = 'rows' | 'columns';

/** A file was read in one of two possible ways. */
export interface Doubt {
  readonly message: string;
  /** Set if the other way would give this axis another length. */
  readonly axis?: Axis;
}

/** What is known of a right-hand side from its matrix. */
export interface Side {
  /** The axis that runs along the matrix. */
  readonly axis: Axis;
  readonly length: number;
  readonly labels?: readonly string[];
}

export interface Reading {
  readonly options: ReadOptions;
  readonly side?: Side;
  /** The matrix need not be symmetric, so one triangle may not stand for both. */
  readonly general?: boolean;
  /** How the caller would give this option, for a message. */
  readonly spell: (option: keyof ReadOptions, value?: string | number | boolean) => string;
  readonly doubts: Doubt[];
}

export const spellInCode: Reading['spell'] = (option, value) =>
  value === undefined ? `the option ${option}` : `{ ${option}: ${describe(value)} }`;

const isPlace = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) > 0;
const isColumn = (value: unknown): boolean => typeof value === 'string' || isPlace(value);

const FORMS: Record<string, [expected: string, fits: (value: unknown) => boolean]> = {
  member: ['a name', (value) => typeof value === 'string'],
  header: [
    'true, false or a line, counting from 1',
    (value) => typeof value === 'boolean' || isPlace(value),
  ],
  labels: [
    'true, false or a column, by name or counting from 1',
    (value) => typeof value === 'boolean' || isColumn(value),
  ],
  delimiter: [
    'one character that is no part of a number, a quote or a line break',
    (value) => typeof value === 'string' && /^[^\p{L}\d.+\-"\r\n]$/u.test(value),
  ],
  columns: [
    'a list of columns, each by name or counting from 1',
    (value) => Array.isArray(value) && value.length > 0 && Array.from(value).every(isColumn),
  ],
};

/** `nameOf` gives an option's name in messages. */
export function checkReadOptions(value: unknown, nameOf = (name: string) => name): ReadOptions {
  const options = checkOptions(value, READ_OPTIONS, 'readMatrix');
  const { dtype } = options;
  if (dtype !== undefined && !(typeof dtype === 'string' && Object.hasOwn(ARRAY_TYPES, dtype))) {
    throw invalid('ERR_DTYPE', 'dtype', "'float32', 'float64' or 'int32'", describe(dtype));
  }
  checkChoice(options.decimal, ['.', ','], nameOf('decimal'));
  checkChoice(options.missing, ['nan'], nameOf('missing'));
  for (const [name, [expected, fits]] of Object.entries(FORMS)) {
    if (options[name] === undefined || fits(options[name])) continue;
    throw invalid('ERR_OPTION', nameOf(name), expected, describe(options[name]));
  }
  return { ...options };
}

/** Text from a file, for a message: short, and with nothing that would steer a terminal. */
export function quote(text: string): string {
  return describe(text).replace(
    /\p{Cc}/gu,
    (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}

/** Speaks of the cells of one table. `at` is a column's index. */
export class Voice {
  constructor(
    readonly name: string,
    readonly reading: Reading,
  ) {}

  fault(line: number, at: number, problem: string, code: ErrorCode = 'ERR_FORMAT'): BatchlinError {
    return new BatchlinError(code, this.#placed(line, at, problem));
  }

  doubt(line: number, at: number, problem: string, axis?: Axis): void {
    this.reading.doubts.push({ message: this.#placed(line, at, problem), axis });
  }

  /** The close of a message about something that may or may not be so. */
  settle(option: 'header' | 'labels'): string {
    const { spell } = this.reading;
    return `Say which with ${spell(option, true)} or ${spell(option, false)}.`;
  }

  #placed(line: number, at: number, problem: string): string {
    return `${this.name}, line ${line}, column ${at + 1}: ${problem}`;
  }
}
