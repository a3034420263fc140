// The first rows of a table, from which its layout is told, and what can be asked of them.
import type { BatchlinError } from '../errors.js';
import { SPACES, type Dialect } from './csv-dialect.js';
import { countFrom } from './csv-labels.js';
import { isGap, isNumeral, isVagueGap } from './csv-numerals.js';
import { MOST_CHARACTERS, Row } from './csv-row.js';
import { quote, type Voice } from './reading.js';

/** The first rows end at either of these, but a wide table has its header and two rows among them. */
const LEADING_ROWS = 4096;
const LEADING_CELLS = 2 ** 16;
/** Far above rounding in float32, and far below what unrelated numbers differ by. */
const SYMMETRIC_TO = 1e-5;

export const columnOf = (rows: Row[], at: number): string[] => rows.map((row) => row.text(at));
export const isCount = (cells: string[]): boolean => countFrom(0, cells) || countFrom(1, cells);
export const hasFraction = (cell: string): boolean => /\d[.,e]/i.test(cell);

/** Whether the cells are whole numbers, all different, as identifiers are. */
export function areKeys(cells: string[]): boolean {
  return cells.every((cell) => /^\d+$/.test(cell)) && new Set(cells).size === cells.length;
}

/** Whether most of the cells in a column are text. */
export function isTextual(rows: Row[], at: number): boolean {
  const texts = rows.filter((row) => row.isText(at)).length;
  return texts > rows.filter((row) => row.isNumber(at)).length;
}

export class Sheet {
  /** Without the comments, once it is closed. */
  rows: Row[] = [];
  /** The comment just above the first row, without its mark. np.savetxt puts its header there. */
  caption?: Row;
  /** Whether these are all the rows of the file. */
  whole = false;
  #cells = 0;
  #widest = 0;
  #characters = 0;
  #labelled = false;
  #variables = 0;

  constructor(
    readonly dialect: Dialect,
    readonly voice: Voice,
  ) {}

  /** Gives whether there are rows enough. */
  add(row: Row): boolean {
    const isRemark = (each: Row): boolean => each.isMarked && this.#isRemark(each);
    if (row.isMarked) this.#checkOctave(row);
    if (this.rows.length === 1 && isRemark(this.rows[0]) && isRemark(row)) this.rows.pop();
    this.rows.push(row);
    this.#cells += row.length;
    this.#widest = Math.max(this.#widest, row.length);
    this.#characters += row.characters;
    return (
      this.rows.length >= LEADING_ROWS ||
      (this.#cells >= LEADING_CELLS + 2 * this.#widest && this.rows.length > 2) ||
      this.#characters > 2 * MOST_CHARACTERS
    );
  }

  close(whole: boolean): void {
    this.whole = whole;
    // The first row with numbers may be a header.
    const [, ...numeric] = this.rows.filter((row) => row.numbers > 0);
    this.#labelled = !numeric.some((row) => row.isNumber(row.start));
    const first = this.rows.findIndex((row) => !row.isMarked || !this.#isRemark(row));
    const top = this.rows.findIndex((row, at) => at >= first && !this.#isComment(row));
    if (first < 0 || top < 0) this.rows = [];
    else if (top > 0) this.caption = this.#unmarked(this.rows[top - 1]);
    this.rows = this.rows.slice(top).filter((row) => !this.#isComment(row));
  }

  /** For the rows that come after `close`. */
  skips(row: Row): boolean {
    if (row.isMarked) this.#checkOctave(row);
    return this.#isComment(row);
  }

  /** Whether the cells from `left` to before `end` are a symmetric matrix, or the top of one. */
  isSymmetric(rows: Row[], left: number, end: number): boolean {
    const n = end - left;
    if (rows.length < 2 || (this.whole ? rows.length !== n : rows.length > n)) return false;
    return rows.every((row, i) =>
      rows.slice(0, i).every((other, j) => {
        if (!row.isNumber(left + j) || !other.isNumber(left + i)) return true;
        const scale = Math.sqrt(Math.abs(row.value(left + i) * other.value(left + j)));
        return Math.abs(row.value(left + j) - other.value(left + i)) <= SYMMETRIC_TO * scale;
      }),
    );
  }

  /** The error for a cell that should be a number. `advice` is for what its place suggests. */
  notNumber(row: Row, at: number, advice = ''): BatchlinError {
    const cell = row.text(at);
    const { mark } = this.dialect.numerals;
    const { spell } = this.voice.reading;
    const marks = `Say which with ${spell('decimal', ',')} or ${spell('decimal', '.')}.`;
    if (!mark && isNumeral(cell)) {
      const problem = `${quote(cell)} may have a decimal mark or a thousands separator.`;
      return this.voice.fault(row.line, at, `${problem} ${marks}`);
    }
    let remedy = '';
    if (isGap(cell) || isVagueGap(cell)) remedy = `${spell('missing', 'nan')} reads a gap as NaN.`;
    else if (isNumeral(cell)) remedy = `A file has one decimal mark. ${marks}`;
    else if (/\d ?%$/.test(cell)) remedy = 'Save percentages as plain numbers: 0.05 for 5%.';
    else if (!row.isName(at)) remedy = 'Save plain numbers, without formatting or errors.';
    const [like, found] = [mark === ',' ? '-1,5e3' : '-1.5e3', cell ? quote(cell) : 'no value'];
    const problem = `expected a float64 number like ${like}, but found ${found}.`;
    return this.voice.fault(row.line, at, [problem, remedy, advice].filter(Boolean).join(' '));
  }

  /** For a marked row: whether it cannot be a row of numbers with a label such as #1. */
  #isRemark(row: Row): boolean {
    return row.numbers === 0 || /^[#%](\s|$)/.test(row.first);
  }

  #isComment(row: Row): boolean {
    if (!row.isMarked) return false;
    if (!this.#labelled || row.numbers === 0) return true;
    return this.dialect.delimiter === SPACES && this.#isRemark(row);
  }

  #unmarked(comment: Row): Row {
    const cells = comment.texts(0);
    const first = comment.first.replace(/^(#+\s*|%+\s+|%$)/, '');
    // A lone mark between delimiters is the name of a column, or a blank corner.
    if (first === '' && this.dialect.delimiter === SPACES) cells.shift();
    else if (first !== '') cells[comment.start] = first.replace(/^"(.*)"$/, '$1');
    const row = new Row(comment.line);
    for (const cell of cells) row.add(cell, this.dialect.numerals);
    return row;
  }

  /** Octave's own format has a full matrix as plain rows, but nothing else. */
  #checkOctave(comment: Row): void {
    const text = comment.texts(comment.start, Math.min(comment.end, 8)).join(' ');
    const [, key, value] = /^[#%] (type|ndims): (.*)$/.exec(text) ?? [];
    if (key === undefined || (key === 'type' && !/matrix|scalar|range|struct|cell/.test(value)))
      return;
    const plain = key === 'type' && /^(global )?(float )?(matrix|scalar)$/.test(value);
    if (plain && ++this.#variables === 1) return;
    const what = plain ? 'a second variable' : `a variable with ${quote(`${key}: ${value}`)}`;
    const remedy = 'Save one full matrix, with save -ascii -double.';
    throw this.voice.fault(comment.line, 0, `Octave has saved ${what} here. ${remedy}`);
  }
}
