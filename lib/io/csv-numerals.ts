// The spelling of a table's cells: numbers in any locale, gaps, and numbers gone wrong.
import { parseReal } from './text.js';

export type Mark = '.' | ',';

/** Thousands set off by the other mark, a space or an apostrophe. */
const GROUPED = {
  '.': /^[+-]?[1-9]\d{0,2}(?:[,\s'’]\d{3})+(?:\.\d*)?$/,
  ',': /^[+-]?[1-9]\d{0,2}(?:[.\s'’]\d{3})+(?:,\d*)?$/,
};

function parseWith(mark: Mark, cell: string): number | undefined {
  // Most cells are plain, and need none of the work below.
  const plain = mark === '.' ? parseReal(cell) : undefined;
  if (plain !== undefined) return plain;
  const text = cell.replaceAll('\u2212', '-');
  if (GROUPED[mark].test(text)) {
    return parseReal(text.replace(mark === '.' ? /[^\d.-]/g : /[^\d,-]/g, '').replace(',', '.'));
  }
  if (mark === '.') return parseReal(text);
  return text.includes('.') ? undefined : parseReal(text.replace(',', '.'));
}

/** The mark that `cell` must have to be a number, if only one will do. */
function markOf(cell: string): Mark | undefined {
  const [point, comma] = [parseWith('.', cell), parseWith(',', cell)];
  if ((point === undefined) === (comma === undefined)) return undefined;
  return point === undefined ? ',' : '.';
}

/** With one decimal mark or the other. */
export function isNumeral(cell: string): boolean {
  return (parseWith('.', cell) ?? parseWith(',', cell)) !== undefined;
}

/** What is written for a value that is left out. */
const GAPS = new Set(['', 'NA', 'N/A', 'n/a', '#N/A', '<NA>', '-', '.']);
/** These are too, but they may also be names. */
const VAGUE_GAPS = /^(null|none|missing|\?|--|—|–)$/i;
const SPREADSHEET_ERROR = /^#([A-Z/0]+[!?]|##+|NV)$/;
/** With a currency, a percent sign, an accountant's minus, a footnote or digits of another script. */
const ADORNED = /^[-+<>~(]?\p{Sc}? ?[-+(]?[.,]?\p{Nd}[\p{Nd}.,．]* ?[%\p{Sc}]?[-)*]*$/u;

export const isGap = (cell: string): boolean => GAPS.has(cell);
export const isVagueGap = (cell: string): boolean => VAGUE_GAPS.test(cell);
export const isError = (cell: string): boolean => SPREADSHEET_ERROR.test(cell);

/** For a cell that is not a number: whether it was meant as one. 1.2.2024 was not. */
export function isBotched(cell: string): boolean {
  return isError(cell) || (ADORNED.test(cell) && (/[^\d.,]/.test(cell) || isNumeral(cell)));
}

/** Reads the numbers of one file, which all have the same decimal mark. */
export class Numerals {
  mark?: Mark;
  /** The cell, such as 1,234, whose mark was taken to be the usual one for want of any sign. */
  assumed?: string;
  readonly #usual: Mark;

  constructor(delimiter: string, sample: string[], said?: Mark) {
    this.#usual = delimiter === ';' ? ',' : '.';
    const lead = sample
      .map(markOf)
      .reduce((sum, mark) => sum + (mark ? (mark === '.' ? 1 : -1) : 0), 0);
    this.mark = said ?? (lead === 0 ? undefined : lead > 0 ? '.' : ',');
  }

  /** Undefined also for the likes of 1,234 between tabs, if nothing has told what the comma means. */
  parse(cell: string): number | undefined {
    if (!this.mark && /[.,]/.test(cell)) {
      this.mark = markOf(cell);
      if (!this.mark && !(isNumeral(cell) && cell.includes(this.#usual))) return undefined;
      if (!this.mark) [this.mark, this.assumed] = [this.#usual, cell];
    }
    return parseWith(this.mark ?? this.#usual, cell);
  }
}
