// Finds where a table starts, below any title, and whether its first row is a header.
//
// What the caller said comes first, then what the file makes certain, then a doubt or a fault.
import { pairLabels } from '../labels.js';
import { labelOfCell, UNNAMED } from './csv-labels.js';
import { isGap, isVagueGap } from './csv-numerals.js';
import { isHeaderOfNumbers } from './csv-number-header.js';
import type { Row } from './csv-row.js';
import { areKeys, columnOf, hasFraction, isCount, isTextual, type Sheet } from './csv-sheet.js';
import { quote } from './reading.js';

export interface Table {
  readonly header?: Row;
  /** The header has no cell above the labels, as R's write.table leaves it. */
  readonly short?: boolean;
  /** The labels are in the last column. */
  readonly trailing?: boolean;
  /** The header repeats the first column. */
  readonly repeats?: boolean;
  /** The first rows below the header. */
  readonly body: Row[];
  /** The index of the first column, and the index after the last. */
  readonly left: number;
  readonly end: number;
  /** Why the table cannot be read, unless it turns out square. */
  readonly unlessSquare?: Error;
}

const isLone = (row: Row): boolean => row.end - row.start === 1;

/** That of a typical row, or of a lower triangle's last. */
function endOf(rows: Row[]): number {
  const ends = rows.filter((row) => row.hasValue).map((row) => row.end);
  const lower = ends.slice(-Math.max(3, Math.floor(ends.length / 2)));
  if (lower.every((end, at) => end === lower[0] + at)) return lower.at(-1) ?? 0;
  return lower.sort((a, b) => a - b)[Math.floor(lower.length / 2)];
}

function tableOf(body: Row[], header?: Row): Table {
  const valued = body.filter((row) => row.hasValue);
  const left = (valued.length > 0 ? valued : body).reduce(
    (at, row) => Math.min(at, row.start),
    Infinity,
  );
  return { header, body, left, end: endOf(body) };
}

/** The first row with a value that is not a note above the table, such as "Observations,250". */
function startOf(sheet: Sheet): number {
  const { rows, voice } = sheet;
  const end = endOf(rows);
  const mayBeNote = (row: Row): boolean =>
    row.hasValue && row.isName(row.start) && row.end !== end && (row.end < end || row.hasNames);
  for (let at = 0; at < rows.length; at++) {
    if (!rows[at].hasValue) continue;
    let next = at;
    while (next < rows.length && mayBeNote(rows[next])) next++;
    const below = rows.at(next);
    if (next === at || !below) return at;
    const heads = !below.hasValue || below.hasNames || below.start > rows[at].start;
    // The rows of a lower triangle grow by one cell.
    const apart = below.skipped !== undefined && below.end > rows[next - 1].end + 1;
    if (!apart && !(heads && rows.slice(next + 1).some((row) => row.hasValue))) return at;
    if (!rows.slice(next).some((row) => row.hasValue)) return at;
    at = next - 1;
  }
  const last = rows.at(-1);
  if (!last) throw voice.fault(1, 0, 'the file is empty, or has only comments.');
  throw voice.fault(
    last.line,
    last.start,
    'no row so far has numbers between commas, semicolons, tabs or spaces. This one starts ' +
      `${quote(last.first)}. Name any other character with ${voice.reading.spell('delimiter')}.`,
  );
}

/** A symmetric matrix's first row repeats its first column too, so these may be numbers. */
function checkRepeatedNumbers(sheet: Sheet, { body, left }: Table, header: Row): void {
  const { voice } = sheet;
  const corner = header.text(left);
  const names = header.texts(left + 1);
  if (header.numbers < names.length || corner === UNNAMED) return;
  const values = names.map((_, at) => header.value(left + 1 + at));
  const wholes = areKeys(names);
  const rising = values.every((value, at) => value > (at > 0 ? values[at - 1] : -Number.MIN_VALUE));
  const failed =
    corner !== '' && (!header.isName(left) || isVagueGap(corner) || /^\W*\d/.test(corner));
  const asLabels = `If the numbers beside it are labels, give ${voice.reading.spell('header', true)}.`;
  if (failed || !(wholes || rising)) {
    throw sheet.notNumber(header, left, asLabels);
  }
  if (isCount(names)) return;
  const unlike = body.some((row) => row.some(left + 1, (at) => hasFraction(row.text(at))));
  if (wholes && (unlike || /^(id|code|key|index)$/i.test(corner))) return;
  voice.doubt(
    header.line,
    left,
    'the first row and column are read as labels, but may be numbers of a matrix whose first ' +
      `cell is ${corner ? quote(corner) : 'missing'}. If they are labels, give ` +
      `${voice.reading.spell('header', true)}.`,
  );
}

/** The usual covariance matrix: the header repeats the labels of the rows below it. */
function byRepeatedLabels(sheet: Sheet, start: number): Table | undefined {
  const { rows, whole, voice } = sheet;
  const { options } = voice.reading;
  // Above such a header, any narrow row that starts with a name is a note.
  const last = rows.findIndex((row, at) => at >= start && !(row.isName(row.start) && row.end <= 2));
  for (const at of new Set([start, start - 1, last].filter((each) => each >= 0))) {
    const [header, table] = [rows[at], tableOf(rows.slice(at + 1), rows[at])];
    const { body, left, end } = table;
    if (body.length < 2 || header.start < left) continue;
    const labels = columnOf(body, left).map(labelOfCell);
    for (const from of [left + 1, left]) {
      const [short, count] = [from === left, header.end - from];
      if (whole ? count !== body.length || end !== left + 1 + count : count < body.length) continue;
      if (!short && (header.isNumber(left) || end > header.end)) continue;
      if (short && header.numbers === count && end === header.end) continue;
      const names = header.texts(from).map(labelOfCell);
      const { kind } = pairLabels(labels, names.slice(0, body.length));
      const known = new Set(names);
      const repeats =
        kind === 'same' ||
        kind === 'reordered' ||
        (!whole && labels.every((label) => known.has(label)));
      if (!repeats) continue;
      if (options.missing && header.text(left) !== '' && isGap(header.text(left))) continue;
      if (!short && !options.header && !options.labels) checkRepeatedNumbers(sheet, table, header);
      return { ...table, short, repeats };
    }
  }
  return undefined;
}

/** Whether a row one cell short of the table is its header, and not its title. */
function isShortHeader(sheet: Sheet, row: Row, { body, left, end }: Table): boolean {
  if (row.start !== left || row.end !== end - 1 || body[0].start > left) return false;
  if (!isLone(row)) return true;
  const textual = isTextual(body, left);
  // A title stands apart, or a spreadsheet pads it to the table's width.
  if (textual && body[0].skipped && !body.at(1)?.skipped) return false;
  if (row.length > row.end || (!textual && sheet.isSymmetric(body, left, end))) return false;
  const firsts = columnOf(body, left);
  return (
    textual || isCount(firsts) || (sheet.dialect.delimiter === ',' && !firsts.some(hasFraction))
  );
}

/** The header among the rows of text above the first row of values, if there is one. */
function headerAbove(sheet: Sheet, above: Row[], table: Table): Row | undefined {
  const { left, end } = table;
  const { voice } = sheet;
  const last = above.at(-1);
  if (!last) return undefined;
  if (end - left === 1 && isLone(last) && last.start === left) {
    if (/^[+-]?[.,]?\d/.test(last.first) && !voice.reading.options.header) {
      throw sheet.notNumber(last, left, voice.settle('header'));
    }
    const before = above.at(-2);
    if (before && isLone(before) && !last.skipped) {
      const problem = `${quote(last.first)} is read as the header, and the line above as a title.`;
      const remedy = `If so, give ${voice.reading.spell('header', last.line)}.`;
      voice.doubt(last.line, left, `${problem} ${remedy}`, 'rows');
    }
    return last;
  }
  const named = above.filter((row) => !row.hasValue && (!isLone(row) || row.start > left));
  return (
    named.find((row) => row.end === end) ??
    (isShortHeader(sheet, last, table) ? last : named.findLast((row) => row.end > end))
  );
}

/** Whether a header that the caller did not ask for is more like a row whose values are bad. */
function isBadRow(sheet: Sheet, header: Row, { body, left }: Table): boolean {
  const { side } = sheet.voice.reading;
  const labelled = header.start === left && isTextual(body, left);
  if (labelled && side?.axis === 'rows' && side.labels?.includes(header.first)) {
    if (!isLone(header) && !columnOf(body, left).includes(header.first)) return true;
  }
  if (
    header.start === left &&
    header.texts(left + Number(labelled && !isLone(header))).every(isVagueGap)
  ) {
    const problem = 'this row is read as a header, but may be one of missing values.';
    sheet.voice.doubt(header.line, left, `${problem} ${sheet.voice.settle('header')}`, 'rows');
  }
  return false;
}

/** A comment is a header if it has a name for each column. */
function captionOf({ caption, rows }: Sheet, { body, left, end }: Table): Row | undefined {
  if (!caption || body[0] !== rows[0] || body[0].start > left || caption.numbers > 0)
    return undefined;
  if (caption.some(0, (at) => caption.text(at).includes(':'))) return undefined;
  return caption.end === end || (caption.end === end - 1 && isTextual(body, left))
    ? caption
    : undefined;
}

/** With no header between them, a title and the first labelled row may be taken for each other. */
function doubtEdge({ voice }: Sheet, title: Row | undefined, { body, left, end }: Table): void {
  const [first, second, ...others] = body;
  if (!isTextual(body, left)) return;
  if (title && isLone(title) && title.length >= end && !first.skipped) {
    const problem = `${quote(title.first)} is passed over, but may label a row with no values.`;
    const remedy = `If it is a title, give ${voice.reading.spell('header', false)}.`;
    voice.doubt(title.line, left, `${problem} ${remedy}`, 'rows');
  }
  const apart = others.length > 0 && second.skipped && !others.some((row) => row.skipped);
  if (apart && first.end === left + 2) {
    const problem = `${quote(first.first)} is read as a row, but stands apart like a note.`;
    voice.doubt(first.line, left, `${problem} ${voice.settle('header')}`, 'rows');
  }
}

function withHeader(sheet: Sheet, header: Row): Table {
  const body = sheet.rows.filter((row) => row.line > header.line);
  if (body.length === 0) throw sheet.voice.fault(header.line, 0, 'no row follows the header.');
  const table = tableOf(body, header);
  return { ...table, short: header.start === table.left && header.end === table.end - 1 };
}

/** The row that the caller has pointed to, by its line or by the names in it. */
function saidHeader(sheet: Sheet, start: number): Row | undefined {
  const { voice, caption, rows } = sheet;
  const { header, labels, columns = [] } = voice.reading.options;
  const candidates = [...rows, ...(caption ? [caption] : [])];
  if (typeof header === 'number') {
    const row = candidates.find(({ line }) => line === header);
    if (row) return row;
    throw voice.fault(
      header,
      0,
      'the header should be here, but this is not among the first rows.',
    );
  }
  const names = [labels, ...columns].filter((name) => typeof name === 'string');
  if (header === false || names.length === 0) return undefined;
  return candidates.find((row) => {
    const cells = new Set(row.line <= rows[start].line ? row.texts().map(labelOfCell) : []);
    return names.every((name) => cells.has(name));
  });
}

export function findTable(sheet: Sheet): Table {
  const { rows, voice } = sheet;
  const { options } = voice.reading;
  let start = startOf(sheet);
  const said = saidHeader(sheet, start);
  if (said) return withHeader(sheet, said);
  const repeated =
    options.header !== false && options.labels !== false && byRepeatedLabels(sheet, start);
  if (repeated) return repeated;

  // A row of gaps, with a label or without, is part of the table. Under a blank corner NA is a name.
  const { left } = tableOf(rows.slice(start));
  const isGaps = (row: Row): boolean =>
    !row.hasValue && !row.hasNames && row.start <= left && (!isLone(row) || isGap(row.first));
  while (start > 0 && isGaps(rows[start - 1])) start--;
  const table = tableOf(rows.slice(start));

  const above = headerAbove(sheet, rows.slice(0, start), table);
  if (above && (options.header ?? !isBadRow(sheet, above, table))) return withHeader(sheet, above);
  // A row of text as wide as the table is not passed over as a title.
  if (above?.end === table.end) return tableOf(rows.slice(rows.indexOf(above)));
  if (options.header === false) return table;

  const caption = captionOf(sheet, table);
  if (caption) return withHeader(sheet, caption);
  const verdict = options.header === true || isHeaderOfNumbers(sheet, table);
  if (verdict === true) return withHeader(sheet, rows[start]);

  doubtEdge(sheet, start > 0 ? rows[start - 1] : undefined, table);
  return verdict === false ? table : { ...table, unlessSquare: verdict };
}
