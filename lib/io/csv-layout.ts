// Finds the table in a sheet: what is title, whether there is a header, and a column of labels.
import { describe } from '../errors.js';
import { countFrom } from './csv-labels.js';
import { isGap, LEADING_ROWS, type Row, type Sheet } from './csv-rows.js';

export interface Layout {
  /** The rows of numbers. */
  readonly body: Row[];
  /** The index of the first cell that holds numbers. */
  readonly left: number;
  /** Whether the cell before that one is the row's label. */
  readonly labelled: boolean;
  readonly columns?: string[];
}

/** pandas gives this name to a blank corner that it reads, and then writes it. */
const UNNAMED = 'Unnamed: 0';
/** Far above rounding in float32, and far below what unrelated numbers differ by. */
const SYMMETRIC_TO = 1e-5;

const namesOf = (row: Row): string[] => row.cells.slice(row.start, row.end);
const leftOf = (rows: Row[]): number => rows.reduce((at, row) => Math.min(at, row.start), Infinity);
const endOf = (rows: Row[]): number => rows.reduce((at, row) => Math.max(at, row.end), 0);
const firstsOf = (rows: Row[]): string[] => rows.map((row) => row.first);
const startsWithText = (row: Row): boolean => !row.numeric[row.start] && !isGap(row.first);
const isData = (row: Row): boolean => row.stray < 0 && row.numeric.includes(1);
const isCount = (cells: string[]): boolean => countFrom(0, cells) || countFrom(1, cells);

/** Whether the cells from `left` on are a symmetric matrix, or part of one. */
function isSymmetric(rows: Row[], left: number): boolean {
  if (rows.length < 2 || endOf(rows) - left !== rows.length) return false;
  return rows.every((row, i) =>
    rows.slice(0, i).every((other, j) => {
      if (!row.numeric[left + j] || !other.numeric[left + i]) return true;
      const scale = Math.sqrt(Math.abs(row.values[left + i] * other.values[left + j]));
      return Math.abs(row.values[left + j] - other.values[left + i]) <= SYMMETRIC_TO * scale;
    }),
  );
}

/** Refuses to pass over what may be part of the table. */
function checkTitle(sheet: Sheet, title: Row[], table: Row[]): void {
  const width = endOf(table) - leftOf(table);
  for (const row of title) {
    const count = row.end - row.start;
    const hasNumber = row.numeric.includes(1);
    if (isData(row) && (count > 2 || count >= width || row.numeric[row.start])) {
      // The numbers began here, so the fault lies with the text that interrupts them.
      const text = sheet.rows.find((later) => later.line > row.line && !isData(later));
      if (text) throw sheet.notNumber(text, text.stray < 0 ? text.start : text.stray);
    } else if (row.stray >= 0 && hasNumber && (count >= width || row.numeric[row.start])) {
      throw sheet.notNumber(row, row.stray);
    } else if (row.end < endOf(table) || (count === 1 && row.start === leftOf(table))) {
      continue;
    }
    throw sheet.fault(
      row,
      row.start,
      'this row is above the header, but too like the table to be a title. Remove it.',
    );
  }
}

/** The usual covariance matrix: the header repeats the labels of all the rows below it. */
function byMatchingLabels(sheet: Sheet): Layout | undefined {
  const { rows } = sheet;
  for (const [at, row] of rows.slice(0, LEADING_ROWS).entries()) {
    const count = rows.length - at - 1;
    const names = namesOf(row);
    const corner = names.length - count;
    if (count < 2 || (corner !== 0 && corner !== 1)) continue;
    const body = rows.slice(at + 1);
    const columns = names.slice(corner);
    if (!body.every((below, i) => below.first === columns[i])) continue;
    // The first row of a symmetric matrix repeats its first column too.
    if (corner === 1 && row.numeric[row.start]) continue;
    const left = body[0].start + 1;
    if (endOf(body) - left !== count || body.some((below) => below.start !== left - 1)) continue;
    checkTitle(sheet, rows.slice(0, at).filter(isData), [row, ...body]);
    return { body, left, labelled: true, columns };
  }
  return undefined;
}

function withoutHeader(sheet: Sheet, body: Row[]): Layout {
  const left = leftOf(body);
  const texts = body.filter(startsWithText);
  if (texts.length > 0 && texts.length * 2 <= body.length)
    throw sheet.notNumber(texts[0], texts[0].start);
  const labelled =
    texts.length > 0 || (countFrom(0, firstsOf(body)) && isSymmetric(body, left + 1));
  return { body, left: left + Number(labelled), labelled };
}

/** A first row of 0, 1, 2 and so on is what pandas writes for a frame with no names and no index. */
function underNumbers(sheet: Sheet, table: Row[]): Layout {
  const [top, ...body] = table;
  const names = namesOf(top);
  const left = leftOf(table);
  const counts = countFrom(0, names) && top.end === endOf(table) && table.length !== names.length;
  if (counts && isSymmetric(body, left)) return { body, left, labelled: false, columns: names };
  // A lone 0 stands out only above numbers that all have a fraction or an exponent.
  if (counts && (names.length > 1 || body.every((row) => /\d\D/.test(row.first)))) {
    throw sheet.fault(
      top,
      left,
      `the row ${describe(names.join(' '))} may be numbers or the default labels of pandas. ` +
        'Remove it if it is a header, or write its 0 as 0.0 if not.',
    );
  }
  return withoutHeader(sheet, table);
}

/** Undefined if `top`, the row above `body`, is no header. */
function underHeader(sheet: Sheet, top: Row, body: Row[]): Layout | undefined {
  const names = namesOf(top);
  const left = leftOf(body);
  const width = endOf(body) - left;
  const labelled = (columns: string[]): Layout => ({
    body,
    left: left + 1,
    labelled: true,
    columns,
  });
  const textual = body.some(startsWithText);
  const counted = isCount(firstsOf(body));

  if (top.start === left + 1 && width > 1) {
    const named = names.some((_, at) => !top.numeric[top.start + at]) || countFrom(0, names);
    if (named || textual) return labelled(names);
  }
  if (top.start !== left) return undefined;
  if (
    names[0] === UNNAMED ||
    (textual && startsWithText(top) && names.length > 2 && countFrom(0, names.slice(1)))
  ) {
    return labelled(names.slice(1));
  }
  if (isData(top)) return undefined;
  if (top.numeric.includes(1)) throw sheet.notNumber(top, top.stray);
  if (
    (width === 1 && names.length === 1 && /^[+-]?[.,]?\d|^#/.test(top.first)) ||
    (isGap(top.first) && width === 1)
  ) {
    throw sheet.notNumber(top, left);
  }

  // A spreadsheet pads a title to the table's width. R's write.table leaves out the corner.
  const lone = names.length === 1 && width > 1;
  if (lone && (width > 2 || top.cells.length > top.end)) return undefined;
  if (names.length === width - 1) {
    if (lone && !textual && body.length === 2 && isSymmetric(body, left)) return undefined;
    if (textual || counted) return labelled(names);
    if (lone && (sheet.delimiter !== ',' || body.some((row) => /\d\D/.test(row.first))))
      return undefined;
    throw sheet.fault(
      top,
      top.end,
      `the header is one cell short of the ${width} below it. Name every column, start it with a ` +
        'blank cell above labels, or quote numbers with decimal commas.',
    );
  }
  if (names.length < width) return undefined;
  const layout = withoutHeader(sheet, body);
  return { ...layout, columns: names.slice(layout.left - left) };
}

export function layoutOf(sheet: Sheet): Layout {
  const { rows } = sheet;
  const matched = byMatchingLabels(sheet);
  if (matched) return matched;

  // A title may hold a number: "Observations,250".
  const isNote = (row: Row, at: number): boolean =>
    startsWithText(row) &&
    row.end - row.start === 2 &&
    at + 1 < rows.length &&
    !isData(rows[at + 1]);
  const start = rows.findIndex((row, at) => isData(row) && !isNote(row, at));
  if (start < 0 || start >= LEADING_ROWS) {
    if (rows.length === 0) throw sheet.fault({ line: 1 }, 0, 'the file is empty.');
    const row = rows.find((each) => each.stray >= 0 && each.numeric.includes(1));
    if (row) throw sheet.notNumber(row, row.stray);
    const last = rows[Math.min(rows.length, LEADING_ROWS) - 1];
    const problem = 'no row so far has numbers between commas, semicolons or tabs.';
    throw sheet.fault(last, last.start, `${problem} This one starts ${describe(last.first)}.`);
  }

  const table = rows.slice(start);
  const text = table.find((row) => !row.numeric.includes(1) && startsWithText(row));
  if (text) throw sheet.notNumber(text, text.start);
  // A header of numbers looks like the first row of the table; one of words lies above it.
  for (const at of [start, start - 1]) {
    const layout =
      at >= 0 && at + 1 < rows.length && underHeader(sheet, rows[at], rows.slice(at + 1));
    if (!layout) continue;
    checkTitle(sheet, rows.slice(0, at), rows.slice(at));
    return layout;
  }
  checkTitle(sheet, rows.slice(0, start), table);
  return table.length > 1 ? underNumbers(sheet, table) : withoutHeader(sheet, table);
}
