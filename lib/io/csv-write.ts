// Writes an array as CSV or TSV text that reads back to the same bits and labels.
import { invalid } from '../errors.js';
import { formatShape, type Shape } from '../shape.js';
import { writeAtomically } from './atomic.js';
import { cellOfLabel, checkLabels, countFrom, type Labels } from './csv-labels.js';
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
  // Without a byte-order mark, Excel takes the text to be in the system's code page.
  if (/\P{ASCII}/u.test(JSON.stringify(array.labels ?? ''))) yield '\ufeff';
  yield* csvText(array, delimiter);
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
