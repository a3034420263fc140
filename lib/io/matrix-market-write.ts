// Writes a matrix in Matrix Market's array format, which runs down the columns in turn.
import { invalid } from '../errors.js';
import { requireLength } from '../host/copying.js';
import { formatShape } from '../shape.js';
import { writeAtomically } from './atomic.js';
import type { FileArray } from './dense.js';
import { formatReal } from './text.js';

/** Formatting this much takes a few milliseconds, and the event loop turns between parts. */
const PART_LENGTH = 2 ** 16;

function* partsOf({ data, dtype }: FileArray, rows: number, columns: number): Generator<string> {
  const field = dtype === 'int32' ? 'integer' : 'real';
  let part = `%%MatrixMarket matrix array ${field} general\n${rows} ${columns}\n`;
  for (let entry = 0; entry < rows * columns; entry++) {
    requireLength(data, rows * columns, 'array');
    part += `${formatReal(data[(entry % rows) * columns + Math.floor(entry / rows)], dtype)}\n`;
    if (part.length < PART_LENGTH) continue;
    yield part;
    part = '';
  }
  yield part;
}

/** A vector is written as a column. */
export async function writeMatrixMarket(path: string | URL, array: FileArray): Promise<void> {
  const { shape } = array;
  if (shape.slice(0, -2).some((size) => size !== 1)) {
    const expected = 'one matrix for a Matrix Market file (.npy holds a batch)';
    throw invalid('ERR_SHAPE', 'array', expected, `shape ${formatShape(shape)}`);
  }
  const [rows = 1, columns = 1] = shape.slice(-2);
  await writeAtomically(path, partsOf(array, rows, columns));
}
