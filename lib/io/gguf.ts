// openGguf: a file of model weights, whose tensors are read one at a time.
import { allocate, allocateBytes } from '../dtype.js';
import { BatchlinError, describe, invalid } from '../errors.js';
import type { HostArray } from '../host/types.js';
import { quantizedBytes, type QuantizedArray } from '../quantised/formats.js';
import { elementsOf } from '../shape.js';
import type { GgufValue } from './gguf-cursor.js';
import type { GgufTensor } from './gguf-header.js';
import { openParts, type Part } from './gguf-parts.js';
import { isBlockType, isPlain, READABLE_TYPES, STORED_AS } from './gguf-types.js';
import type { RangeFile } from './ranges.js';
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

/** An open GGUF file, or all the parts of a split model. */
export class GgufFile {
  readonly metadata: Record<string, GgufValue>;
  /** In the file's order, including those of types that cannot be read. */
  readonly tensors: readonly GgufTensor[];
  readonly #files: RangeFile[];
  readonly #byName: Map<string, GgufTensor>;
  readonly #reads = new Set<Promise<unknown>>();
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(parts: readonly Part[]) {
    this.#files = parts.map(({ file }) => file);
    this.metadata = parts[0].metadata;
    const numbered = ({ tensors }: Part, at: number): GgufTensor[] =>
      tensors.map((tensor) => Object.freeze({ ...tensor, part: at + 1 }));
    this.tensors = parts.length === 1 ? parts[0].tensors : Object.freeze(parts.flatMap(numbered));
    this.#byName = new Map(this.tensors.map((tensor) => [tensor.name, tensor]));
  }

  /** One tensor, in new memory: its blocks as they are, or a HostArray. BF16 comes as float32. */
  async read(name: string): Promise<QuantizedArray | HostArray> {
    const [first] = this.#files;
    if (this.#closing) throw new BatchlinError('ERR_DISPOSED', `${first.name} is closed.`);
    const tensor = this.#byName.get(name);
    if (!tensor) {
      const expected = `that of one of the ${this.tensors.length} tensors of ${first.name}`;
      throw invalid('ERR_OPTION', 'name', expected, describe(name));
    }
    const reading = readTensor(this.#files[(tensor.part ?? 1) - 1], tensor);
    this.#reads.add(reading);
    return reading.finally(() => this.#reads.delete(reading));
  }

  /** Lets the reads under way finish, then closes the file. Closing again does nothing. */
  close(): Promise<void> {
    return (this.#closing ??= Promise.allSettled(this.#reads).then(async () => {
      await Promise.all(this.#files.map((file) => file.close()));
    }));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

/**
 * Opens a local GGUF file and reads its header alone. A split model is opened by its first part.
 *
 * Rejects with ERR_FORMAT, naming the fault, if the file is foreign, truncated or corrupt.
 */
export async function openGguf(path: string | URL): Promise<GgufFile> {
  checkPath(path);
  return new GgufFile(await openParts(path));
}
