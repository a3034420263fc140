// Reads .npy files as row-major arrays, whole or a range of the batch at a time.
import { BatchlinError, invalid } from '../errors.js';
import { elementsOf, isCount, type Shape } from '../shape.js';
import { allocate, fits, type FileArray, type FileDtype } from './dense.js';
import { readNpyHeader, type NpyHeader } from './npy-header.js';
import { fillNative, isStoredAs, readRun } from './npy-types.js';
import { RangeFile } from './ranges.js';
import type { Source } from './source.js';

/** Converting this many elements takes about a millisecond, and the event loop turns between runs. */
const RUN = 2 ** 16;
/** Reading through this many unwanted elements costs about as much as one more read. */
const SHORT_GAP = 2 ** 13;

/** The place of a row-major index in the column-major order of the same shape. */
function transposed(index: number, shape: Shape): number {
  let place = 0;
  for (let axis = shape.length - 1, rest = index; axis >= 0; axis--) {
    const outer = Math.floor(rest / shape[axis]);
    place = place * shape[axis] + (rest - outer * shape[axis]);
    rest = outer;
  }
  return place;
}

/** An open .npy file. Reads may overlap, and must have ended before `close`. */
export class NpyFile {
  /** For messages. */
  readonly name: string;
  readonly shape: Shape;
  /** The narrowest type that holds the file's values. */
  readonly dtype: FileDtype;
  readonly #file: RangeFile;
  readonly #header: NpyHeader;

  constructor(file: RangeFile, header: NpyHeader) {
    this.name = file.name;
    this.shape = header.shape;
    this.dtype = header.type.dtype;
    this.#file = file;
    this.#header = header;
  }

  /**
   * `count` items from item `first`, of shape [count, ...item]. An item is the last `itemAxes` axes:
   * 2 for matrices, 1 for vectors. The axes before them are the batch, counted row-major.
   */
  async read<T extends FileDtype>(
    first: number,
    count: number,
    dtype: T,
    itemAxes = 2,
  ): Promise<FileArray<T>> {
    const batch = this.shape.slice(0, Math.max(0, this.shape.length - itemAxes));
    const item = this.shape.slice(batch.length);
    if (!isCount(first) || !isCount(count) || first + count > elementsOf(batch)) {
      const expected = `within the ${elementsOf(batch)} items of ${this.name}`;
      throw invalid('ERR_SHAPE', 'the range', expected, `${count} from ${first}`);
    }
    const array = allocate(this, [count, ...item], dtype);
    await this.#fill(array, first, batch, item);
    return array as FileArray<T>;
  }

  async readAll<T extends FileDtype>(dtype: T): Promise<FileArray<T>> {
    const array = allocate(this, [...this.shape], dtype);
    await this.#fill(array, 0, [], this.shape);
    return array as FileArray<T>;
  }

  close(): Promise<void> {
    return this.#file.close();
  }

  async #fill(to: FileArray, first: number, batch: Shape, item: Shape): Promise<void> {
    if (to.data.length === 0) return;
    if (this.#header.fortran) await this.#fillFromColumns(to, first, batch, item);
    else await this.#fillFromRows(to, first * elementsOf(item));
  }

  async #fillFromRows({ data, dtype }: FileArray, start: number): Promise<void> {
    const { type, offset } = this.#header;
    if (isStoredAs(type, dtype)) {
      return fillNative(this.#file, type, data, offset + start * type.bytes);
    }
    for (let done = 0; done < data.length; done += RUN) {
      const length = Math.min(RUN, data.length - done);
      const valueAt = await this.#run(start + done, length);
      for (let at = 0; at < length; at++) data[done + at] = this.#checked(valueAt(at), dtype);
    }
  }

  /** In Fortran order the file is a plane for each element of an item, each as long as the batch. */
  async #fillFromColumns(to: FileArray, first: number, batch: Shape, item: Shape): Promise<void> {
    const { data, dtype } = to;
    const [planes, planeLength] = [elementsOf(item), elementsOf(batch)];
    const count = data.length / planes;
    const places = Float64Array.from({ length: count }, (_, k) => transposed(first + k, batch));
    const ascending = Uint32Array.from(places.keys()).sort((a, b) => places[a] - places[b]);
    const span = places[ascending[count - 1]] + 1;
    const readsAcross = planeLength - span + places[ascending[0]] <= SHORT_GAP;
    const reversed = [...item].reverse();

    let [start, end] = [0, 0];
    let valueAt: (index: number) => number = () => NaN;
    for (let plane = 0; plane < planes; plane++) {
      const element = transposed(plane, reversed);
      for (let next = 0; next < count; next++) {
        const k = ascending[next];
        const position = plane * planeLength + places[k];
        if (position >= end) {
          start = position;
          end = Math.min(start + RUN, (readsAcross ? planes - 1 : plane) * planeLength + span);
          valueAt = await this.#run(start, end - start);
        }
        data[k * planes + element] = this.#checked(valueAt(position - start), dtype);
      }
    }
  }

  #run(start: number, length: number): Promise<(index: number) => number> {
    const { type, offset } = this.#header;
    return readRun(this.#file, type, offset + start * type.bytes, length);
  }

  #checked(value: number, dtype: FileDtype): number {
    if (fits(value, dtype)) return value;
    const problem = `holds ${value}, which does not fit ${dtype}. Read the file as float64.`;
    throw new BatchlinError('ERR_DTYPE', `${this.name} ${problem}`);
  }
}

/** Reads the header alone, and checks it against the file's size. */
export async function openNpy(path: string | URL): Promise<NpyFile> {
  const file = await RangeFile.open(path);
  try {
    return new NpyFile(file, await readNpyHeader(file));
  } catch (error) {
    await file.close();
    throw error;
  }
}

/** Reads the file once, from front to back. */
export async function readNpy(source: Source, dtype?: FileDtype): Promise<FileArray> {
  const { origin } = source;
  const file = typeof origin === 'string' ? await RangeFile.open(origin) : RangeFile.over(source);
  try {
    const header = await readNpyHeader(file);
    const array = await new NpyFile(file, header).readAll(dtype ?? header.type.dtype);
    if (await file.endsAt(header.offset + array.data.length * header.type.bytes)) return array;
    throw file.fault('goes on after its array (was more than one array saved to it?)');
  } finally {
    await file.close();
  }
}
