// Whether a first row with numbers in it is a header: years, or the 0, 1, 2 that pandas writes.
import { isNumbered } from '../labels.js';
import { countFrom, UNNAMED } from './csv-labels.js';
import type { Row } from './csv-row.js';
import { areKeys, columnOf, hasFraction, isTextual, type Sheet } from './csv-sheet.js';
import { quote } from './reading.js';

/** How such a row is read where nothing settles it. */
type Leaning = 'header' | 'numbers' | 'neither';

const isYear = (cell: string): boolean => /^(19|20)\d\d$/.test(cell);

/** Undefined if `names`, above `cells`, do not look like names at all. */
function leaningOf(names: string[], cells: string[], labelled: boolean): Leaning | undefined {
  const fractions = cells.every(hasFraction);
  if (countFrom(0, names)) {
    if (names.length === 1 && !fractions) return 'numbers';
    return labelled ? 'header' : 'neither';
  }
  if (names.every((name) => name.endsWith('%')) && !cells.some((cell) => cell.endsWith('%'))) {
    return labelled || names.length > 1 ? 'header' : undefined;
  }
  const years = names.every((name, at) => isYear(name) && (at === 0 || name > names[at - 1]));
  const counts = names.length > 1 && countFrom(1, names);
  return (years && !cells.some(isYear)) || (counts && fractions) ? 'numbers' : undefined;
}

/** An error stands for no, provided that the table turns out square. */
export function isHeaderOfNumbers(
  sheet: Sheet,
  { body, left, end }: { body: Row[]; left: number; end: number },
): boolean | Error {
  const { voice, whole } = sheet;
  const { side } = voice.reading;
  const [top, ...below] = body;
  if (below.length === 0) return false;
  if (top.text(left) === UNNAMED) return true;
  if (top.start === left + 1) {
    const named = top.some(top.start, (at) => top.isName(at)) || countFrom(0, top.texts());
    return named || below.some((row) => row.isText(left));
  }
  const labelled = top.isName(left) && isTextual(below, left);
  // Among other names, 5% is one too.
  if (top.numbers === 0 && top.isName(left) && below.every((row) => row.isNumber(left)))
    return true;
  const from = left + Number(labelled);
  if (top.start !== left || top.end !== end || from === end) return false;
  const names = top.texts(from);

  if (side?.axis === 'columns' && side.labels && !isNumbered(side.labels)) {
    const known = new Set(side.labels);
    if (names.filter((name) => known.has(name)).length * 2 > names.length) return true;
  }
  const cells = [...columnOf(below, from), ...columnOf(below, end - 1)];
  const keys = areKeys(names) && sheet.isSymmetric(below, from, end);
  const leaning = leaningOf(names, cells, labelled) ?? (keys ? 'numbers' : undefined);
  if (!leaning || sheet.isSymmetric(body, from, end)) return false;
  const counted = countFrom(0, names);
  if (counted && sheet.isSymmetric(below, from, end)) return true;

  let isHeader = leaning === 'header';
  if (whole && side?.axis === 'rows' && [body.length, below.length].includes(side.length)) {
    isHeader = below.length === side.length;
    if (labelled || !isHeader) return isHeader;
  }
  // A program that writes 1.0 would have written 0.0.
  if (isHeader && counted && labelled && cells.some((cell) => /[.,]0$/.test(cell))) return true;
  if (isHeader && counted && labelled && names.length > 1 && cells.every(hasFraction)) return true;

  const row = `the row ${quote(top.texts(left, Math.min(end, left + 8)).join(' '))}`;
  if (leaning === 'neither' && !isHeader && !(whole && body.length === names.length)) {
    const problem = `${row} may be numbers or the default labels of pandas.`;
    const error = voice.fault(top.line, left, `${problem} ${voice.settle('header')}`);
    if (whole) throw error;
    return error;
  }
  const problem = isHeader ? 'a header, but may be numbers' : 'numbers, but may be a header';
  // Where the size has decided, it cannot also confirm.
  const axis = side && isHeader ? undefined : 'rows';
  voice.doubt(top.line, left, `${row} is read as ${problem}. ${voice.settle('header')}`, axis);
  return isHeader;
}
