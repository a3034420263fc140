// Looks in an operand for the NaN or infinity behind a member's failure, so that an error can name it.
import { BatchlinError } from '../errors.js';
import { fromFloat16 } from '../host/float16.js';
import type { Source } from '../host/source.js';
import { PAUSE, type Steps } from '../runtime/steps.js';
import { broadcastStrides, formatShape, type Shape } from '../shape.js';
import type { Tensor } from '../tensor.js';
import { isTensor } from '../tensor-checks.js';
import { readTensor } from '../tensor-transfers.js';
import type { Operand } from './operand.js';

type Range = readonly [begin: number, end: number];

/** Part of a member: rows and columns of a matrix, or elements of a vector. */
export type Region = readonly [rows: Range, columns: Range] | readonly [elements: Range];

/** About as many elements are looked at between two turns of the event loop. */
const SLICE = 2 ** 18;

/** Consecutive rows of an operand, as far as `columns` go. `indexOf` gives each one's index. */
interface Band {
  readonly rows: Range;
  readonly columns: Range;
  indexOf(row: number): Shape;
}

type Found = { row: number; column: number; value: number } | undefined;

function searchHost(source: Source, band: Band): Found {
  const { rows, columns } = band;
  for (let row = rows[0]; row < rows[1]; row++) {
    const { values, start, step } = source.row(band.indexOf(row));
    for (let column = columns[0]; column < columns[1]; column++) {
      const stored = values[start + column * step] as number;
      const value = source.dtype === 'float16' ? fromFloat16(stored) : stored;
      if (!Number.isFinite(value)) return { row, column, value };
    }
  }
  return undefined;
}

/** Finds nothing if the tensor has since been disposed or spoiled. */
function* searchTensor(tensor: Tensor, band: Band): Steps<Found> {
  const { device, shape } = tensor;
  const [[top, bottom], [left, right]] = [band.rows, band.columns];
  const first = band.indexOf(top).reduce((flat, at, axis) => flat * shape[axis] + at, 0);
  const part = (): Tensor<'float64'> => {
    const rows = tensor.reshape([-1, ...shape.slice(-1)]).slice(first, first + bottom - top);
    return rows.slice(left, right, { axis: 1 }).astype('float64');
  };
  let copy: Tensor<'float64'> | undefined;
  try {
    copy = device.keep(device.scope(part));
    const { data } = yield* readTensor(copy);
    const [at, width] = [data.findIndex((value) => !Number.isFinite(value)), right - left];
    if (at < 0) return undefined;
    return { row: top + Math.floor(at / width), column: left + (at % width), value: data[at] };
  } catch (error) {
    if (error instanceof BatchlinError) return undefined;
    throw error;
  } finally {
    copy?.dispose();
  }
}

/** Such as "element [2, 0] of a is NaN", for the failed member `flat` of a batch of shape `members`. */
export function* findNonFinite(
  { name, shape, memory, overwritten }: Operand,
  members: Shape,
  flat: number,
  region: Region,
): Steps<string | undefined> {
  const [[top, bottom], columns] = region.length === 2 ? region : [[0, 1], region[0]];
  const width = columns[1] - columns[0];
  if (overwritten || width === 0) return undefined;
  const strides = broadcastStrides(members, members.length);
  const member = shape
    .slice(0, -region.length)
    .map((size, axis, { length }) => Math.floor(flat / (strides.at(axis - length) || 1)) % size);
  const indexOf = (row: number): Shape => (region.length === 2 ? [...member, row] : member);
  const height = Math.ceil(SLICE / width);
  for (let first = top; first < bottom; first += height) {
    if (first > top) yield PAUSE;
    const band: Band = { rows: [first, Math.min(first + height, bottom)], columns, indexOf };
    const found = isTensor(memory)
      ? yield* searchTensor(memory, band)
      : searchHost(memory as Source, band);
    if (!found) continue;
    const index = formatShape([...indexOf(found.row), found.column]);
    return `element ${index} of ${name} is ${found.value}`;
  }
  return undefined;
}

/** The message of a call whose first failure comes from what findNonFinite() found. */
export function notFinite(call: string, found: string, info: Int32Array, failed: number[]): string {
  const count = info.length === 1 ? '' : `; ${failed.length} of ${info.length} matrices failed`;
  const remedy = `${call}Ex reports this per matrix instead of throwing.`;
  return `Expected finite numbers, but ${found}${count}. ${remedy}`;
}
