// Writes an array as CSV or TSV text that reads back to the same bits and labels.
import { invalid } from '../errors.js';
import { formatShape, type Shape } from '../shape.js';
import { writeAtomically } from './atomic.js';
import { cellOfLabel, checkLabels, countFrom, type Labels } from './csv-labels.js';
import { MOST_CELLS, MOST_CHARACTERS, MOST_WORDS } from './csv-row.js';
import { LONGEST_CELL } from './csv-rows.js';
import { formatReal } from './text.js';

const PIECE_CHARACTERS = 64 * 1024;

export interface CsvArray {
  readonly data: ArrayLike<number>;
  readonly shape: Shape;
  readonly labels?: Labels;
}

/** Under a blank corner the default labels of pandas are unmistakable, and so stay as they are. */
function cellsOf(names: string[] | undefined, cornered: boolean): string[] | undefined {
  return names && (cornered && countFrom(0, names) ? names : names.map(cellOfLabel));
}

/** What is written can be read, so the reader's limits hold here too. */
function requireReadable(columns: number, { rows, columns: names }: Labels): void {
  const most = (names ? MOST_WORDS : MOST_CELLS) - Number(rows !== undefined);
  if (columns > most) {
    const expected = `of at most ${most} columns for a table of text (.npy has no such limit)`;
    throw invalid('ERR_SHAPE', 'array', expected, `${columns}`);
  }
  // A character takes up to three bytes, and a label may get an apostrophe.
  const isLong = (label: string): boolean => label.length > LONGEST_CELL / 4;
  const header = names?.reduce((sum, name) => sum + name.length + 1, 0) ?? 0;
  if (header > MOST_CHARACTERS || names?.some(isLong) || rows?.some(isLong)) {
    const expected = `of at most ${LONGEST_CELL / 4} characters each, and ${MOST_CHARACTERS} in the header`;
    throw invalid('ERR_SHAPE', 'the labels', expected, 'more');
  }
}

/** Without a byte-order mark, Excel takes a file's text to be in the system's code page. */
export function markFor({ rows = [], columns = [] }: Labels = {}): string {
  const isForeign = (label: string): boolean => /\P{ASCII}/u.test(label);
  return rows.some(isForeign) || columns.some(isForeign) ? '\ufeff' : '';
}

/**
 * The text in pieces. A vector is one column. The matrices of a batch follow one another under one
 * header, with a blank line between them. `continued` says that other text comes before this.
 */
export function* csvText(
  { data, shape, labels }: CsvArray,
  delimiter = ',',
  continued = false,
): Generator<string> {
  const [rows, columns] = shape.length < 2 ? [data.length, 1] : shape.slice(-2);
  const dtype = data instanceof Float32Array ? 'float32' : 'float64';
  const names = checkLabels(labels, [rows, columns]);
  requireReadable(columns, names);
  const cornered = names.rows !== undefined && names.columns !== undefined;
  const stubs = cellsOf(names.rows, cornered);
  const header = cellsOf(names.columns, cornered);

  let piece = header ? `${stubs ? delimiter : ''}${header.join(delimiter)}\n` : '';
  for (let at = 0; at < data.length; at++) {
    const column = at % columns;
    if (column === 0) {
      const row = (at / columns) % rows;
      if (row === 0 && at > 0) piece += '\n';
      if (stubs) piece += stubs[row] + delimiter;
    }
    // A bare 0 in the first cell could be the first of the default labels of pandas.
    piece += at === 0 && !continued && Object.is(data[0], 0) ? '0.0' : formatReal(data[at], dtype);
    piece += column === columns - 1 ? '\n' : delimiter;
    if (piece.length >= PIECE_CHARACTERS) {
      yield piece;
      piece = '';
    }
  }
  if (piece !== '') yield piece;
}

function* fileText(array: CsvArray, delimiter: string): Generator<string> {
  let first = true;
  // The labels have been checked by the time that the first piece comes.
  for (const piece of csvText(array, delimiter)) {
    yield first ? markFor(array.labels) + piece : piece;
    first = false;
  }
}

export function csvWriter(delimiter: string) {
  return async (path: string | URL, array: CsvArray): Promise<void> => {
    if (array.data.length === 0) {
      const expected = 'of at least one element, as CSV cannot hold an empty shape';
      throw invalid('ERR_SHAPE', 'array', expected, `shape ${formatShape(array.shape)}`);
    }
    await writeAtomically(path, fileText(array, delimiter));
  };
}
