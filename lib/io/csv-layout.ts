// Tells which column of a table labels its rows, and which hold its numbers.
//
// What the caller said comes first, then what the file makes certain, then a doubt or a fault.
import { foldLabel, isNumbered, pairLabels } from '../labels.js';
import { findTable, type Table } from './csv-header.js';
import { countFrom, labelOfCell, UNNAMED } from './csv-labels.js';
import type { Row } from './csv-row.js';
import { areKeys, columnOf, hasFraction, isCount, isTextual, type Sheet } from './csv-sheet.js';
import { quote } from './reading.js';

export interface Layout {
  readonly table: Table;
  /** The index of the column of labels. */
  readonly label?: number;
  /** The numbers lie in the columns `picks`, or else in all from `from` on. */
  readonly from: number;
  readonly picks?: number[];
  readonly names?: string[];
}

/** pandas writes a column for each level of an index. */
const MOST_LABEL_COLUMNS = 4;
const NAME_OF_KEYS =
  /^(#|(.*[ _])?(id|idx|index|key|code|no\.?|nr\.?)|row|name|label|ticker|year|date|permno)$/i;

function nameAt({ header, short, left }: Table, at: number): string {
  if (!header || (short && at === left)) return '';
  return labelOfCell(header.text(at - Number(short === true)));
}

/** The index after the last column. */
function endOf({ header, short, trailing, end }: Table): number {
  return header && !trailing ? header.end + Number(short === true) : end;
}

function indicesOf(from: number, to: number): number[] {
  return Array.from({ length: to - from }, (_, at) => from + at);
}

/** Whether a column is what pandas and R number the rows with. */
function isIndex(table: Table, at: number): boolean {
  const { header, short, left } = table;
  if (!header) return false;
  return short ? at === left : ['', UNNAMED].includes(header.text(at));
}

/** The indices of columns that the caller gave by name or by number. */
function placesOf(sheet: Sheet, table: Table, columns: readonly (string | number)[]): number[] {
  const { header, body, left } = table;
  const end = endOf(table);
  const [places, folded] = [new Map<string, number>(), new Map<string, number>()];
  for (let at = left; header && at < end; at++) {
    const name = nameAt(table, at);
    places.set(name, places.has(name) ? NaN : at);
    folded.set(foldLabel(name), folded.has(foldLabel(name)) ? NaN : at);
  }
  return columns.map((column) => {
    const at =
      typeof column === 'number'
        ? column - 1
        : (places.get(column) ?? folded.get(foldLabel(column)) ?? end);
    if (at < end) return at;
    const known = [...places.keys()].filter(Boolean).slice(0, 12).map(quote).join(', ');
    const problem =
      typeof column === 'number'
        ? `there is no column ${column}, as the table has ${end}`
        : `${Number.isNaN(at) ? 'more than one column is' : 'no column is'} named ${quote(column)}` +
          (header ? `. The header has ${known}` : ', as there is no header');
    throw sheet.voice.fault((header ?? body[0]).line, left, `${problem}.`, 'ERR_OPTION');
  });
}

/** Whether a first column of numbers is labels. */
function isLabelledByNumbers(sheet: Sheet, table: Table): boolean {
  const { voice } = sheet;
  const { side, spell } = voice.reading;
  const { header, body, left, end } = table;
  const cells = columnOf(body, left);
  const named = NAME_OF_KEYS.test(nameAt(table, left));
  const doubt = (as: string): void =>
    voice.doubt(
      body[0].line,
      left,
      `this column is read as ${as}. ${voice.settle('labels')}`,
      'columns',
    );

  if (header && table.short) {
    if (isCount(cells) && header.end - header.start === 1) doubt('labels, but may be numbers');
    if (isCount(cells)) return true;
  }
  if (side?.axis === 'rows' && side.labels) {
    const known = new Set(side.labels);
    const keys = new Set(cells.filter((cell) => known.has(cell))).size * 2 > cells.length;
    // Where the matrix only counts its rows, its labels turn up by chance.
    const certain = named || !isNumbered(side.labels);
    if (keys && !certain)
      doubt(header ? 'labels, but may be numbers' : 'numbers, but may be labels');
    if (keys) return certain || header !== undefined;
  }
  if (header && table.short) {
    throw voice.fault(
      header.line,
      header.end,
      `the header is one cell short of the ${end - left} below it. Give ${spell('labels', true)} ` +
        `if the first column is labels, ${spell('decimal', ',')} for decimal commas, or ` +
        `${spell('header', false)} if this is a title.`,
    );
  }
  if (!header && countFrom(0, cells) && sheet.isSymmetric(body, left + 1, end)) return true;

  const counts =
    countFrom(Number(cells[0]), cells) && body.length > 2 && !sheet.isSymmetric(body, left, end);
  const standsOut = header !== undefined || columnOf(body, left + 1).some(hasFraction);
  const wholes = cells.every((cell) => /^\d+$/.test(cell));
  const stub = areKeys(cells) && sheet.isSymmetric(body, left + 1, end);
  if ((counts && standsOut) || (named && wholes) || stub) doubt('numbers, but may be labels');
  return false;
}

/** Of several columns of labels, the one that names the rows. The others are then dropped. */
function chooseAmong(
  sheet: Sheet,
  table: Table,
  stubs: number[],
  from: number,
): number | undefined {
  const { header, body } = table;
  const { side } = sheet.voice.reading;
  const names = header ? indicesOf(from, endOf(table)).map((at) => nameAt(table, at)) : [];
  const known = new Set([...names, ...(side?.labels ?? [])]);
  const matching = stubs.findLast((at) => {
    const labels = columnOf(body, at).map(labelOfCell);
    return labels.every((label) => known.has(label)) || pairLabels(labels, names).kind === 'same';
  });
  const counts = isIndex(table, stubs[0]) || isCount(columnOf(body, stubs[0]));
  return (
    matching ?? (stubs.length === 2 && counts && !isTextual(body, stubs[0]) ? stubs[1] : undefined)
  );
}

/** Where the caller has not said: the column of labels, and where the numbers start. */
function findLabels(sheet: Sheet, table: Table): Pick<Layout, 'label' | 'from'> {
  const { voice } = sheet;
  const { header, body, left } = table;
  const end = endOf(table);
  if (table.repeats) return { label: left, from: left + 1 };
  if (Math.max(end, table.end) - left < 2) return { from: left };

  const isStub = (at: number): boolean =>
    body.every((row) => row.isName(at)) ||
    (at === left + 1 &&
      header !== undefined &&
      isIndex(table, left) &&
      at + 1 < end &&
      pairLabels(columnOf(body, at), header.texts(at + 1)).kind === 'same');
  let from = left + 1;
  while (from < Math.min(left + MOST_LABEL_COLUMNS, end - 1) && isStub(from)) from++;
  const label =
    from > left + 1 ? chooseAmong(sheet, table, indicesOf(left, from), from) : undefined;
  if (label !== undefined) return { label, from };

  if (isTextual(body, left)) {
    if (!isIndex(table, left) && !body.some((row) => row.isName(left))) {
      const problem = `${quote(body[0].text(left))} and the cells below it are read as labels, but may be meant as numbers.`;
      voice.doubt(body[0].line, left, `${problem} ${voice.settle('labels')}`, 'columns');
    }
    return { label: left, from: left + 1 };
  }
  const labelled = (!table.short && isIndex(table, left)) || isLabelledByNumbers(sheet, table);
  return labelled ? { label: left, from: left + 1 } : { from: left };
}

function chooseColumns(sheet: Sheet, table: Table): Omit<Layout, 'table' | 'names'> {
  const { labels, columns } = sheet.voice.reading.options;
  const { body, left } = table;
  const [said] =
    typeof labels === 'boolean' || labels === undefined ? [] : placesOf(sheet, table, [labels]);
  const label = labels === true ? left : (said as number | undefined);
  if (columns) {
    const picks = placesOf(sheet, table, columns);
    const mayLabel = labels === undefined && !picks.includes(left);
    const isLabels = table.repeats === true || isIndex(table, left) || isTextual(body, left);
    const second =
      mayLabel &&
      isIndex(table, left) &&
      !isTextual(body, left) &&
      !picks.includes(left + 1) &&
      body.every((row) => row.isName(left + 1));
    return { label: mayLabel && isLabels ? left + Number(second) : label, from: left, picks };
  }
  if (labels === undefined) return findLabels(sheet, table);
  if (label === undefined) return { from: left };
  const before = indicesOf(left, label).filter((at) => !isIndex(table, at) && !isTextual(body, at));
  if (before.length === 0) return { label, from: label + 1 };
  return { label, from: left, picks: [...before, ...indicesOf(label + 1, endOf(table))] };
}

/** Whether the only text is a last column that repeats the header, or the labels of A. */
function hasTrailingLabels({ voice }: Sheet, { header, body, left, end }: Table): boolean {
  const { options, side } = voice.reading;
  if (options.labels !== undefined || options.columns || end - left < 2) return false;
  if (isTextual(body, left) || !body.every((row) => row.isName(end - 1))) return false;
  if (header && header.end === end - 1 && header.length >= end) return true;
  const known = new Set([...(header?.texts() ?? []), ...(side?.labels ?? [])]);
  const labels = columnOf(body, end - 1);
  return new Set(labels).size === labels.length && labels.every((label) => known.has(label));
}

export function layoutOf(sheet: Sheet): Layout {
  const found = findTable(sheet);
  // With no labels in front, a short header is only short.
  const trailing = hasTrailingLabels(sheet, found);
  const short = found.short && !trailing && sheet.voice.reading.options.labels !== false;
  const table = { ...found, short, trailing };
  const { left, end } = table;
  const layout: Layout = trailing
    ? { table, label: end - 1, from: left, picks: indicesOf(left, end - 1) }
    : { table, ...chooseColumns(sheet, table) };
  if (!table.header) return layout;
  const places = layout.picks ?? indicesOf(layout.from, Math.max(endOf(table), layout.from));
  return { ...layout, names: places.map((at) => nameAt(table, at)) };
}

/** How a row's cells compare with what the header calls for, if they differ. */
export function misfitOf({ table }: Layout, row: Row): 'more' | 'fewer' | undefined {
  if (!table.header && !table.trailing) return undefined;
  if (row.end > endOf(table)) return 'more';
  return row.length < endOf(table) ? 'fewer' : undefined;
}
