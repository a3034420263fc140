// Splits the text of a table into rows, with csv-parse.
import { pipeline } from 'node:stream/promises';

import { SPACES, type Dialect } from './csv-dialect.js';
import { isError, isGap } from './csv-numerals.js';
import { Row, type Skipped } from './csv-row.js';
import { quote, type Voice } from './reading.js';
import type { Text } from './text.js';

export const LONGEST_CELL = 2 ** 22;

/**
 * The parser holds a whole record as strings, so a long row is given to it as several. Each but the
 * last ends in this cell, a code point that Unicode keeps out of text.
 */
const MORE = '\ufdd0';
const CUT = `${MORE}\n`;

/** What comes along with a table that is copied out of Markdown. */
const FENCE = /^```\w*$/;

const SYNTAX_PROBLEMS: Readonly<Record<string, string | undefined>> = {
  CSV_QUOTE_NOT_CLOSED: 'a quote is opened and never closed.',
  CSV_MAX_RECORD_SIZE: `a cell is longer than ${LONGEST_CELL} characters, or a quote is not closed.`,
};

/** Joins records into rows, and passes on those that are not blank. */
class Assembly {
  line = 1;
  /** How many records have come. */
  records = 0;
  row?: Row;
  #skipped?: Skipped;
  /** The rest of the row is a comment. */
  #remark = false;

  constructor(
    private readonly dialect: Dialect,
    private readonly voice: Voice,
    private readonly visit: (row: Row) => void,
  ) {}

  add(record: string[]): void {
    this.records++;
    const row = (this.row ??= new Row(this.line));
    const more = record.at(-1) === MORE;
    if (more) record.pop();
    for (const cell of record) this.#addCell(row, cell);
    if (row.excess) {
      throw this.voice.fault(row.line, row.length - 1, `the row has more than ${row.excess}.`);
    }
    if (more) return;
    this.line++;
    [this.row, this.#remark] = [undefined, false];
    if (row.end === 0) return this.#skip(row);
    [row.skipped, this.#skipped] = [this.#skipped, undefined];
    const isFence = row.length === 1 && FENCE.test(row.first);
    if (!isFence && (row.line > 1 || !this.dialect.sepLine)) this.visit(row);
  }

  #addCell(row: Row, raw: string): void {
    const { delimiter, numerals } = this.dialect;
    let cell = raw;
    if (/[\r\n]/.test(cell)) {
      cell = cell.replaceAll(CUT, '');
      this.line += cell.match(/\r\n?|\n/g)?.length ?? 0;
    }
    // The space at the end of a marked label is part of it.
    if (!cell.startsWith("'")) cell = cell.trim();
    if (delimiter === SPACES) {
      this.#remark ||= row.numbers > 0 && /^(#|%.)/.test(cell) && !isError(cell) && !isGap(cell);
      if (cell === '' || this.#remark) return;
    }
    const known = numerals.mark;
    row.add(cell, numerals);
    if (known || numerals.assumed === undefined || numerals.mark === '.') return;
    const { spell } = this.voice.reading;
    this.voice.doubt(
      row.line,
      row.length - 1,
      `the comma of ${quote(cell)} is read as a decimal mark, but may set off thousands. ` +
        `Say which with ${spell('decimal', ',')} or ${spell('decimal', '.')}.`,
    );
  }

  #skip({ line, length }: Row): void {
    const skipped = (this.#skipped ??= { blank: 0, empty: 0, line });
    if (length <= 1) skipped.blank++;
    else if (skipped.empty++ === 0) skipped.line = line;
  }
}

export async function forEachRow(
  text: Text,
  dialect: Dialect,
  voice: Voice,
  visit: (row: Row) => void,
): Promise<void> {
  const { parse, CsvError } = await import('csv-parse');
  const { delimiter } = dialect;
  const assembly = new Assembly(dialect, voice, visit);

  async function* cutPieces(): AsyncGenerator<string> {
    let before = -1;
    for await (const piece of text.pieces) {
      const inLongRow = assembly.row !== undefined || assembly.records === before;
      before = assembly.records;
      const at = inLongRow ? piece.lastIndexOf(delimiter) + 1 : 0;
      yield at > 0 ? piece.slice(0, at) + CUT + piece.slice(at) : piece;
    }
  }
  const parser = parse({
    delimiter: delimiter === SPACES ? [' ', '\t'] : delimiter,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    relax_quotes: true,
    ltrim: true,
    max_record_size: LONGEST_CELL,
    on_record: (record: string[]) => {
      // Or it would build an error, only to drop it, for each record unlike the first in length.
      Object.assign(parser.info, { records: 0 });
      assembly.add(record);
      return null;
    },
  });
  try {
    await pipeline(cutPieces, parser.resume());
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const problem = SYNTAX_PROBLEMS[error.code] ?? 'a quote is out of place.';
    const { line = assembly.line, length = 0 } = assembly.row ?? {};
    throw voice.fault(line, length + Number(error.column), problem);
  }
}
