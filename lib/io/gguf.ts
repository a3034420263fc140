// openGguf: a file of model weights, whose tensors are read one at a time.
import { allocate, allocateBytes } from '../dtype.js';
import { BatchlinError, describe, invalid } from '../errors.js';
import type { HostArray } from '../host/types.js';
import { quantizedBytes, type QuantizedArray } from '../quantised/formats.js';
import { elementsOf } from '../shape.js';
import type { GgufValue } from './gguf-cursor.js';
import { readHeader, type GgufHeader, type GgufTensor } from './gguf-header.js';
import { isBlockType, isPlain, READABLE_TYPES, STORED_AS } from './gguf-types.js';
import { RangeFile } from './ranges.js';
import { checkPath } from './source.js';

/** Widening this many takes about a millisecond, and the event loop turns between runs. */
const BFLOAT_RUN = 2 ** 18;

/** A bfloat16 is the upper half of a float32. */
async function readBfloat16(
  file: RangeFile,
  offset: number,
  length: number,
): Promise<Float32Array> {
  const data = allocate('float32', length, 'overwritten') as Float32Array;
  const words = new Uint32Array(data.buffer);
  const halves = new Uint16Array(Math.min(length, BFLOAT_RUN));
  for (let start = 0; start < length; start += BFLOAT_RUN) {
    const run = halves.subarray(0, length - start);
    await file.fill(run, offset + 2 * start);
    for (let at = 0; at < run.length; at++) words[start + at] = run[at] << 16;
  }
  return data;
}

async function readTensor(
  file: RangeFile,
  tensor: GgufTensor,
): Promise<QuantizedArray | HostArray> {
  const { name, type, offset } = tensor;
  const shape = [...tensor.shape];
  if (isBlockType(type)) {
    const bytes = allocateBytes(quantizedBytes(type, shape, name));
    await file.fill(bytes, offset);
    return { type, shape, bytes };
  }
  if (!isPlain(type)) {
    const expected = `of a type that can be read (${READABLE_TYPES.join(', ')})`;
    throw invalid('ERR_DTYPE', `tensor ${describe(name)} of ${file.name}`, expected, type);
  }
  if (type === 'BF16') {
    return { data: await readBfloat16(file, offset, elementsOf(shape)), shape, dtype: 'float32' };
  }
  const dtype = STORED_AS[type];
  const data = allocate(dtype, elementsOf(shape), 'overwritten');
  await file.fill(data, offset);
  return { data, shape, dtype };
}

/** An open GGUF file. */
export class GgufFile {
  readonly metadata: Record<string, GgufValue>;
  /** In the file's order, including those of types that cannot be read. */
  readonly tensors: readonly GgufTensor[];
  readonly #file: RangeFile;
  readonly #byName: Map<string, GgufTensor>;
  readonly #reads = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(file: RangeFile, { metadata, tensors }: GgufHeader) {
    this.#file = file;
    this.metadata = metadata;
    this.tensors = tensors;
    this.#byName = new Map(tensors.map((tensor) => [tensor.name, tensor]));
  }

  /** One tensor, in new memory: its blocks as they are, or a HostArray. BF16 comes as float32. */
  async read(name: string): Promise<QuantizedArray | HostArray> {
    if (this.#closing) throw new BatchlinError('ERR_DISPOSED', `${this.#file.name} is closed.`);
    const tensor = this.#byName.get(name);
    if (!tensor) {
      const expected = `that of one of the ${this.tensors.length} tensors of ${this.#file.name}`;
      throw invalid('ERR_OPTION', 'name', expected, describe(name));
    }
    const reading = readTensor(this.#file, tensor);
    this.#reads.add(reading);
    return reading.finally(() => this.#reads.delete(reading));
  }

  /** Lets the reads under way finish, then closes the file. Closing again does nothing. */
  close(): Promise<void> {
    return (this.#closing ??= Promise.allSettled(this.#reads).then(() => this.#file.close()));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Opens a local GGUF file and reads its header alone.
 *
 * Rejects with ERR_FORMAT, naming the fault, if the file is foreign, truncated or corrupt.
 */
export async function openGguf(path: string | URL): Promise<GgufFile> {
  checkPath(path);
  const file = await RangeFile.open(path);
  try {
    return new GgufFile(file, await readHeader(file));
  } catch (error) {
    await file.close();
    throw error;
  }
}
