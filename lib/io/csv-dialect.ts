// Tells a table's delimiter and decimal mark from its first lines, unless the caller has said them.
import { isGap, isNumeral, Numerals } from './csv-numerals.js';
import { quote, type Voice } from './reading.js';
import type { Text } from './text.js';

/** As a delimiter, any run of spaces and tabs. */
export const SPACES = ' ';

const SAMPLED_LINES = 256;
const SAMPLED_CELLS = 256;
/** Excel's way to name the delimiter. */
const SEP_LINE = /^"?sep=([,;\t|])"?[\r\n]/;
const COMMENT = /^\s*[#%](\s|$)/;

export interface Dialect {
  readonly delimiter: string;
  readonly numerals: Numerals;
  /** The first line only names the delimiter. */
  readonly sepLine: boolean;
}

interface Line {
  readonly number: number;
  /** With a stand-in for each quoted cell. */
  readonly text: string;
}

const isValue = (cell: string): boolean => isGap(cell) || isNumeral(cell);

/** The first few. */
function cellsOf(text: string, delimiter: string): string[] {
  const [rest, by] = delimiter === SPACES ? [text.trim(), /[ \t]+/] : [text, delimiter];
  return rest.split(by, SAMPLED_CELLS).map((cell) => cell.trim());
}

/** Whether a number follows the first cell. */
function hasNumbers({ text }: Line, delimiter: string): boolean {
  const [first, ...others] = cellsOf(text, delimiter);
  return !first.endsWith(',') && others.some(isNumeral);
}

/** Whether nothing else does. */
function isClean(line: Line, delimiter: string): boolean {
  return hasNumbers(line, delimiter) && cellsOf(line.text, delimiter).slice(1).every(isValue);
}

function linesOf({ sample }: Text): Line[] {
  const standIn = (cell: string): string =>
    (isNumeral(cell.slice(1, -1).trim()) ? '0.0' : 'text') + cell.replace(/[^\r\n]+/g, '');
  return sample
    .replace(/"[^"]*"/g, standIn)
    .split(/\r\n?|\n/)
    .map((text, at) => ({ number: at + 1, text }))
    .filter(({ text }) => text.trim() !== '' && !COMMENT.test(text))
    .slice(0, SAMPLED_LINES);
}

/** The one that has numbers after it. Commas also lie inside numbers, so they must win by far. */
function punctuationOf(lines: Line[], commaIsDecimal: boolean): string {
  const mayHaveCommas = commaIsDecimal
    ? lines.filter((line) => !isNumeral(line.text.trim()) && !isClean(line, SPACES))
    : lines;
  const noNumbers = !lines.some((line) =>
    ['\t', ';', ',', SPACES].some((each) => cellsOf(line.text, each).some(isNumeral)),
  );
  // A header may be longer than the sample.
  const parts = (line: Line, delimiter: string): boolean =>
    noNumbers ? line.text.includes(delimiter) : hasNumbers(line, delimiter);
  const [tabs, semicolons] = ['\t', ';'].map(
    (delimiter) => lines.filter((line) => parts(line, delimiter)).length,
  );
  const commas = mayHaveCommas.filter((line) => parts(line, ',')).length;
  if (Math.max(tabs, semicolons) * 2 >= Math.max(commas, 1)) return tabs > semicolons ? '\t' : ';';
  if (noNumbers && commas === 0 && lines.some((line) => parts(line, SPACES))) return SPACES;
  return commaIsDecimal && commas === 0 ? ';' : ',';
}

/** Whether spaces part the cells, where the best other choice is `rival`. */
function isSpaced(lines: Line[], rival: string, voice: Voice): boolean {
  const isOwn = (line: Line): boolean =>
    line.text.includes(rival)
      ? isClean(line, SPACES) && !isClean(line, rival)
      : hasNumbers(line, SPACES);
  const own = lines.filter(isOwn);
  const rivals = lines.filter((line) => !isOwn(line) && hasNumbers(line, rival));
  if (own.length <= rivals.length) return false;
  const lone = lines.filter((line) => !isOwn(line) && isNumeral(line.text.trim())).length;
  const widths = own.map(({ text }) => cellsOf(text, SPACES).length);
  const { spell } = voice.reading;

  if (own.every(({ text }) => isNumeral(text.trim()))) {
    const grouped =
      lone > 0 || own.some(({ text }, at) => / 0/.test(text.trim()) || widths[at] !== widths[0]);
    const problem = `${quote(own[0].text.trim())} is read as ${grouped ? 'one number' : `${widths[0]} numbers`}.`;
    const remedy = `Give ${spell('delimiter', ' ')} for several, or ${spell('delimiter', ';')} for one.`;
    voice.doubt(own[0].number, 0, `${problem} ${remedy}`, 'columns');
    return !grouped;
  }
  // One line of a triangle has a lone number, and a column of lone numbers may have a title.
  return own.length > lone || (own.length === lone && isNumeral(cellsOf(own[0].text, SPACES)[0]));
}

/** 1,5 may be one number, and 1,5 200,5 two. */
function doubtCommas(lines: Line[], voice: Voice): void {
  const { spell, side } = voice.reading;
  const numbered = lines.filter((line) => hasNumbers(line, ','));
  if (numbered.length === 0 || side?.labels?.includes(cellsOf(numbered[0].text, ',')[0])) return;
  const texts = lines.map(({ text }) => text.trim());
  const symmetric = !side && /^[^,]+,(\d+) \1,\d+$/.test(texts.slice(0, 3).join(' '));
  const inColumn = !symmetric && texts.every((text) => /^[-+]?\d+(,\d+)?$/.test(text));
  const inRows = numbered.every((line) => isClean(line, SPACES) && !/, | ,/.test(line.text));
  if (!inColumn && !inRows) return;
  voice.doubt(
    numbered[0].number,
    0,
    `the commas of ${quote(numbered[0].text)} are read as delimiters, but may be decimal marks. ` +
      `Say which with ${spell('delimiter', ',')} or ${spell('decimal', ',')}.`,
    'columns',
  );
}

function delimiterOf(text: Text, voice: Voice): string {
  const { decimal } = voice.reading.options;
  const lines = linesOf(text);
  const punctuation = punctuationOf(lines, decimal === ',');
  if (punctuation === SPACES || isSpaced(lines, punctuation, voice)) return SPACES;
  if (punctuation === ',' && !decimal) doubtCommas(lines, voice);
  return punctuation;
}

function sampleCells({ sample, short }: Text, delimiter: string): string[] {
  const lines = sample.split(/[\r\n]+/, SAMPLED_LINES).filter((line) => !COMMENT.test(line));
  const cells = lines.flatMap((line) =>
    line
      .split('"', SAMPLED_CELLS)
      .flatMap((part, at) => (at % 2 === 1 ? part.trim() : cellsOf(part, delimiter))),
  );
  return short ? cells : cells.slice(0, -1);
}

export function dialectOf(text: Text, voice: Voice): Dialect {
  const { options } = voice.reading;
  const named = SEP_LINE.exec(text.sample)?.[1];
  const delimiter = options.delimiter ?? named ?? delimiterOf(text, voice);
  const numerals = new Numerals(delimiter, sampleCells(text, delimiter), options.decimal);
  return { delimiter, numerals, sepLine: named !== undefined };
}
