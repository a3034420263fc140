// Writes .npy and .npz files, whole or a part at a time.
import { describe, invalid } from '../errors.js';
import { elementsOf, formatShape, type Shape } from '../shape.js';
import { AtomicFile, type Sink } from './atomic.js';
import { ARRAY_TYPES, type FileArray, type FileDtype } from './dense.js';
import { formatNpyHeader } from './npy-header.js';
import { DESCR_OF } from './npy-types.js';
import { intoZip } from './zip-write.js';

/** Await each call before the next. A call that fails abandons the file. */
export class NpyWriter {
  #written = 0;

  constructor(
    readonly file: Sink,
    private readonly shape: Shape,
    private readonly dtype: FileDtype,
  ) {}

  /** The next elements, row-major. */
  async append(data: ArrayBufferView): Promise<void> {
    const type = ARRAY_TYPES[this.dtype];
    if ((data as Float64Array)[Symbol.toStringTag] !== type.name) {
      await this.abandon();
      throw invalid('ERR_DTYPE', `the data of ${this.file.name}`, this.dtype, describe(data));
    }
    const length = data.byteLength / type.BYTES_PER_ELEMENT;
    await this.file.write(data);
    // An array that was detached or shrunk meanwhile has not been written in full.
    this.#written += Math.min(length, data.byteLength / type.BYTES_PER_ELEMENT);
  }

  /** Puts the file in its place, if it has just the elements of its shape. */
  async commit(): Promise<void> {
    if (this.#written === elementsOf(this.shape)) return this.file.commit();
    await this.abandon();
    const expected = `${elementsOf(this.shape)} elements for shape ${formatShape(this.shape)}`;
    throw invalid('ERR_SHAPE', `the data of ${this.file.name}`, expected, String(this.#written));
  }

  /** Drops what was written. It never rejects, and does nothing after `commit`. */
  abandon(): Promise<void> {
    return this.file.abandon();
  }
}

/** What np.savez calls an array that it is given no name for. */
export const DEFAULT_MEMBER = 'arr_0';

/** The size of the file of such an array. */
export function npyBytes(shape: Shape, dtype: FileDtype, note?: string): number {
  const header = formatNpyHeader(DESCR_OF[dtype], shape, note);
  return header.length + elementsOf(shape) * ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;
}

export async function startNpy(
  file: Sink,
  shape: Shape,
  dtype: FileDtype,
  note?: string,
): Promise<NpyWriter> {
  await file.write(formatNpyHeader(DESCR_OF[dtype], shape, note));
  return new NpyWriter(file, [...shape], dtype);
}

/** Nothing appears at `path` before `commit`. With a `member`, the file is an .npz of that one. */
export async function createNpy(
  path: string | URL,
  shape: Shape,
  dtype: FileDtype,
  member?: string,
): Promise<NpyWriter> {
  const size = npyBytes(shape, dtype);
  const file =
    member === undefined
      ? await AtomicFile.create(path)
      : await intoZip(path, [{ name: `${member}.npy`, size }]);
  return startNpy(file, shape, dtype);
}

export async function writeNpy(
  path: string | URL,
  array: FileArray,
  member?: string,
): Promise<void> {
  const writer = await createNpy(path, array.shape, array.dtype, member);
  await writer.append(array.data);
  await writer.commit();
}
