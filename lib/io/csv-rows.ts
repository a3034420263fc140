// Splits CSV or TSV text into rows, and tells each cell's kind. Numbers are not kept as text.
import { pipeline } from 'node:stream/promises';
import type { Options } from 'csv-parse';

import { BatchlinError, describe, type ErrorCode } from '../errors.js';
import { delimiterOf, Numerals } from './csv-dialect.js';
import type { Source } from './source.js';
import { decoderFor } from './text.js';

/** The dialect is told from this many rows, and the title and the header lie within them. */
export const LEADING_ROWS = 64;
const SAMPLE_CHARACTERS = 2 ** 18;
/** Bounds what a file with no line breaks can cost. */
const LONGEST_ROW = 2 ** 22;

/** What is written for a value that is left out. */
const GAPS = new Set(['', 'NA', 'N/A', '#N/A', '-', '.']);

export interface Row {
  readonly line: number;
  /** The index of the first cell that is not blank, and its text. */
  readonly start: number;
  readonly first: string;
  /** The index after the last cell that is not blank. */
  readonly end: number;
  /** Per cell: 1 if it is a number, which is then in `values`. */
  readonly numeric: Uint8Array;
  readonly values: Float64Array;
  /** The index of the first cell past `start` that is neither a number nor a gap, or -1. */
  readonly stray: number;
  /** Empty past the leading rows, unless the row has a stray cell. */
  readonly cells: readonly string[];
}

export interface Sheet {
  readonly rows: Row[];
  readonly delimiter: string;
  /** An error about the cell of index `at`. */
  fault(row: { line: number }, at: number, problem: string, code?: ErrorCode): BatchlinError;
  /** The error for a cell that should be a number. */
  notNumber(row: Row, at: number): BatchlinError;
}

export function isGap(cell: string): boolean {
  return GAPS.has(cell);
}

async function* textOf(source: Source): AsyncGenerator<string> {
  const decoder = decoderFor(source.head);
  for await (const chunk of source.chunks) yield decoder.decode(chunk, { stream: true });
  yield decoder.decode();
}

const SYNTAX_PROBLEMS: Readonly<Record<string, string | undefined>> = {
  CSV_QUOTE_NOT_CLOSED: 'a quote is opened and never closed.',
  CSV_MAX_RECORD_SIZE: `the row is longer than ${LONGEST_ROW} characters.`,
};

/** The rows that are not blank. */
export async function readSheet(source: Source): Promise<Sheet> {
  const { parse, CsvError } = await import('csv-parse');
  const text = textOf(source);
  let sample = '';
  while (sample.length < SAMPLE_CHARACTERS) {
    const next = await text.next();
    if (next.done) break;
    sample += next.value;
  }
  const delimiter = delimiterOf(sample);

  const rows: Row[] = [];
  let numerals: Numerals | undefined;
  const fault: Sheet['fault'] = ({ line }, at, problem, code = 'ERR_FORMAT') =>
    new BatchlinError(code, `${source.name}, line ${line}, column ${at + 1}: ${problem}`);
  const notNumber: Sheet['notNumber'] = (row, at) => {
    const cell = at === row.start ? row.first : row.cells.at(at);
    const like = numerals?.mark === ',' ? '-1,5e3' : '-1.5e3';
    const found = cell ? describe(cell) : 'no value';
    return fault(row, at, `expected a float64 number like ${like}, but found ${found}.`);
  };

  const add = (line: number, cells: string[], reader: Numerals): void => {
    const start = cells.findIndex((cell) => cell !== '');
    const end = cells.findLastIndex((cell) => cell !== '') + 1;
    const numeric = new Uint8Array(end);
    const values = new Float64Array(end);
    let stray = -1;
    for (let at = start; at < end; at++) {
      if (isGap(cells[at])) continue;
      const value = reader.parse(cells[at]);
      if (value === 'ambiguous') {
        const problem = `${describe(cells[at])} may have a decimal mark or a thousands separator.`;
        throw fault(
          { line },
          at,
          `${problem} Save it without separators, or with a fourth decimal.`,
        );
      }
      if (value !== undefined) [numeric[at], values[at]] = [1, value];
      else if (stray < 0 && at > start) stray = at;
    }
    const leading = rows.length < LEADING_ROWS;
    const kept = leading || stray >= 0 ? cells : [];
    const row = { line, start, first: cells[start], end, numeric, values, stray, cells: kept };
    if (stray >= 0 && !leading) throw notNumber(row, stray);
    rows.push(row);
  };

  /** Rows wait here until there are enough to tell the decimal mark by. */
  const waiting: { line: number; cells: string[] }[] = [];
  const flush = (): void => {
    const SAMPLED_CELLS = 256;
    numerals ??= new Numerals(
      delimiter,
      waiting.flatMap(({ cells }) => cells.slice(0, SAMPLED_CELLS)),
    );
    for (const { line, cells } of waiting.splice(0)) add(line, cells, numerals);
  };

  let nextLine = 1;
  const options: Options = {
    delimiter,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    max_record_size: LONGEST_ROW,
    on_record: (record: string[]) => {
      const line = nextLine++;
      for (const cell of record) nextLine += cell.match(/\r\n?|\n/g)?.length ?? 0;
      // The space at the end of a marked label is part of it.
      const cells = record.map((cell) => (cell.startsWith("'") ? cell : cell.trim()));
      if (cells.some((cell) => cell !== '')) waiting.push({ line, cells });
      if (numerals || waiting.length === LEADING_ROWS) flush();
      return null;
    },
  };
  try {
    await pipeline(async function* () {
      yield sample;
      yield* text;
    }, parse(options).resume());
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const problem = SYNTAX_PROBLEMS[error.code] ?? 'a quote is out of place.';
    throw fault({ line: nextLine }, Number(error.column), problem);
  }
  flush();
  return { rows, delimiter, fault, notNumber };
}
