// What differs from one locale's CSV to another's: the delimiter, and the spelling of numbers.
import { parseReal } from './text.js';

const NUMERAL =
  /^[+\u2212-]?(?:[.,]?\d(?:[\d.,]|[ \u00a0\u202f'’]\d)*(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)$/i;

/**
 * The delimiter that has numbers after it. Commas also lie inside numbers, so they must win by a
 * wide margin.
 */
export function delimiterOf(sample: string): string {
  const lines = sample
    .replace(/"([^"]*)"/g, (_, cell: string) => (NUMERAL.test(cell.trim()) ? '0' : 'text'))
    .split(/[\r\n]+/);
  const linesWith = (delimiter: string): number =>
    lines.filter((line) => {
      const [first, ...others] = line.split(delimiter);
      return !first.endsWith(',') && others.some((cell) => NUMERAL.test(cell.trim()));
    }).length;
  const [tabs, semicolons, commas] = ['\t', ';', ','].map(linesWith);
  if (Math.max(tabs, semicolons) * 2 < Math.max(commas, 1)) return ',';
  return tabs > semicolons ? '\t' : ';';
}

type Mark = '.' | ',';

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

/** Reads the numbers of one file, which all have the same decimal mark. */
export class Numerals {
  mark?: Mark;
  private readonly usual: Mark;

  constructor(delimiter: string, sample: string[]) {
    this.usual = delimiter === ';' ? ',' : '.';
    const lead = sample
      .map(markOf)
      .reduce((sum, mark) => sum + (mark ? (mark === '.' ? 1 : -1) : 0), 0);
    if (lead !== 0) this.mark = lead > 0 ? '.' : ',';
  }

  /** 'ambiguous' for the likes of 1,234 where nothing has told what the comma means. */
  parse(cell: string): number | 'ambiguous' | undefined {
    this.mark ??= markOf(cell);
    const value = parseWith(this.mark ?? this.usual, cell);
    if (this.mark || value === undefined || !/[.,]/.test(cell)) return value;
    if (!cell.includes(this.usual)) return 'ambiguous';
    this.mark = this.usual;
    return value;
  }
}
