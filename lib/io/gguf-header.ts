// Parses a GGUF header, and checks that its tensors lie within the file.
import { describe } from '../errors.js';
import { elementsOf, formatShape } from '../shape.js';
import { refuseForeign } from './foreign.js';
import { Cursor, type GgufValue } from './gguf-cursor.js';
import { blockOf, nameOfType } from './gguf-types.js';
import type { RangeFile } from './ranges.js';

export interface GgufTensor {
  readonly name: string;
  /** ggml's name, such as 'Q4_K' or 'F16'; or 'type 99' for a number that has none. */
  readonly type: string;
  /** Row-major: the file's `ne` reversed. */
  readonly shape: readonly number[];
  /** Only in a split model: the number of the tensor's file, from 1. */
  readonly part?: number;
  /** From the start of its file. */
  readonly offset: number;
  /** Undefined for a type that has no name. */
  readonly byteLength: number | undefined;
}

export interface GgufHeader {
  readonly metadata: Record<string, GgufValue>;
  readonly tensors: readonly GgufTensor[];
}

const DEFAULT_ALIGNMENT = 32;
const LEAST_ENTRY_BYTES = 13;
const LEAST_TENSOR_BYTES = 24;
/** Of tensors, and of metadata entries. The largest models have a few thousand. */
const MOST_RECORDS = 2 ** 19;

function requireGguf(file: RangeFile, head: Buffer): void {
  if (head.length === 0) throw file.fault('is empty');
  if (!'GGUF'.startsWith(head.toString('latin1', 0, 4))) {
    refuseForeign(file.name, head, 'GGUF');
    const start = head.toString('hex', 0, 4);
    throw file.fault(`is not a GGUF file: it starts with 0x${start}, not 'GGUF'`);
  }
  if (head.length < 8) throw file.fault(`is truncated: it ends after ${head.length} bytes`);
  const [version, swapped] = [head.readUInt32LE(4), head.readUInt32BE(4)];
  if (version === 2 || version === 3) return;
  const kind = swapped >= 1 && swapped <= 3 ? 'big-endian GGUF' : `GGUF version ${version}`;
  throw file.fault(`is ${kind}, and only little-endian versions 2 and 3 can be read`);
}

async function readMetadata(
  file: RangeFile,
  cursor: Cursor,
  count: number,
): Promise<GgufHeader['metadata']> {
  const entries = new Map<string, GgufValue>();
  while (entries.size < count) {
    cursor.place = `metadata entry ${entries.size + 1} of ${count}`;
    const key = await cursor.text();
    if (entries.has(key)) throw file.fault(`has the metadata key ${describe(key)} twice`);
    cursor.place = `the metadata ${describe(key)}`;
    entries.set(key, await cursor.value());
  }
  return Object.fromEntries(entries);
}

/** The format asks for a multiple of 8. ggml also takes 1, 2 and 4. */
function checkAlignment(file: RangeFile, value: GgufValue = DEFAULT_ALIGNMENT): number {
  const whole = typeof value === 'number' && Number.isInteger(value) && value > 0;
  if (whole && (value % 8 === 0 || 8 % value === 0)) return value;
  throw file.fault(`is corrupt: general.alignment is ${describe(value)}, not a multiple of 8`);
}

/** Its offset counts from the start of the data. */
async function readDescription(file: RangeFile, cursor: Cursor): Promise<GgufTensor> {
  const name = await cursor.text();
  const axes = await cursor.word();
  cursor.admit(axes);
  const sizes: number[] = [];
  while (sizes.length < axes) sizes.push(await cursor.size());
  const shape = Object.freeze(sizes.toReversed());
  const type = nameOfType(await cursor.word());
  const block = blockOf(type);
  if (block && (shape.at(-1) ?? 1) % block.weights !== 0) {
    throw file.fault(
      `is corrupt: the rows of tensor ${describe(name)}, of shape ${formatShape(shape)}, ` +
        `are no multiple of ${block.weights}, the block of ${type}`,
    );
  }
  const byteLength = block && (elementsOf(shape) / block.weights) * block.bytes;
  return { name, type, shape, offset: await cursor.size(), byteLength };
}

function checkPlaces(file: RangeFile, tensors: readonly GgufTensor[], alignment: number): void {
  const names = new Set<string>();
  let previous = { name: '', end: 0 };
  const inOrder = tensors.toSorted((a, b) => a.offset - b.offset);
  for (const { name, shape, offset, byteLength } of inOrder) {
    const tensor = `tensor ${describe(name)}`;
    if (names.has(name)) throw file.fault(`has ${tensor} twice`);
    names.add(name);
    // No type takes less than a bit for each weight.
    const end = offset + (byteLength ?? Math.ceil(elementsOf(shape) / 8));
    if (!(end <= file.size)) {
      throw file.fault(
        `is truncated or corrupt: ${tensor} needs ${end} bytes of file, but there are ${file.size}`,
      );
    }
    if (offset % alignment !== 0) {
      throw file.fault(`is corrupt: ${tensor} is at byte ${offset}, no multiple of ${alignment}`);
    }
    if (end === offset) continue;
    if (offset < previous.end) {
      throw file.fault(`is corrupt: ${tensor} overlaps ${describe(previous.name)}`);
    }
    previous = { name, end };
  }
}

/** @internal So that the declarations need no @types/node. */
export async function readHeader(file: RangeFile): Promise<GgufHeader> {
  requireGguf(file, await file.read(0, 512));
  const cursor = new Cursor(file, 8);
  async function countOf(things: string, leastBytes: number): Promise<number> {
    const count = await cursor.count(leastBytes, things);
    if (count <= MOST_RECORDS) return count;
    throw file.fault(`has ${count} ${things}, past the limit of ${MOST_RECORDS}`);
  }
  const count = await countOf('tensors', LEAST_TENSOR_BYTES);
  const entries = await countOf('metadata entries', LEAST_ENTRY_BYTES);
  const metadata = await readMetadata(file, cursor, entries);
  const described: GgufTensor[] = [];
  while (described.length < count) {
    cursor.place = `the description of tensor ${described.length + 1} of ${count}`;
    described.push(await readDescription(file, cursor));
  }

  const alignment = checkAlignment(file, metadata['general.alignment']);
  const dataOffset = Math.ceil(cursor.position / alignment) * alignment;
  const tensors = described.map((tensor) =>
    Object.freeze(Object.assign(tensor, { offset: dataOffset + tensor.offset })),
  );
  checkPlaces(file, tensors, alignment);
  return { metadata, tensors: Object.freeze(tensors) };
}
