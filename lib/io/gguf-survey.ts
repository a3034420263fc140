// Steps over a GGUF header before it is parsed, checking every count and length against the file.
//
// @huggingface/gguf reads zeros past the end of a file. On its own it accepts a truncated header,
// and works through millions of entries that are not there. It also loses its place after a long
// string at the end of a value, so those strings are taken out here.
import { describe } from '../errors.js';
import { refuseForeign } from './foreign.js';
import type { RangeFile } from './ranges.js';

const FIRST_READ_BYTES = 2 ** 18;
/** The parser's buffer holds 50 MB, of which it keeps some in hand. */
const MOST_HEADER_BYTES = 49e6;
const MOST_NESTING = 4;

const STRING = 8;
const ARRAY = 9;
/** The bytes of a value, by type. For a string and an array, those of an empty one. */
const VALUE_BYTES = [1, 1, 2, 2, 4, 4, 4, 1, 8, 12, 8, 8, 8];
const EMPTY_STRING = Buffer.alloc(VALUE_BYTES[STRING]);
const LEAST_ENTRY_BYTES = 13;
const LEAST_TENSOR_BYTES = 24;

export interface Survey {
  /** The header's bytes in the file, before any padding. */
  readonly length: number;
  /** Every metadata key in order, with the string that ends its value, if one does. */
  readonly endings: Map<string, string | undefined>;
  /** The header with those strings made empty. */
  readonly abridged: Buffer;
}

/** Thrown where the header goes on past the bytes at hand. */
class Unread extends Error {}

class Walk {
  readonly #file: RangeFile;
  readonly #bytes: Buffer;
  #at = 4;
  #place = 'its first fields';

  constructor(file: RangeFile, bytes: Buffer) {
    this.#file = file;
    this.#bytes = bytes;
  }

  header(): Survey {
    this.#version();
    const tensors = this.#count(LEAST_TENSOR_BYTES, 'tensors');
    const entries = this.#count(LEAST_ENTRY_BYTES, 'metadata entries');
    const endings: Survey['endings'] = new Map();
    const pieces: Buffer[] = [];
    let kept = 0;
    for (let entry = 1; entry <= entries; entry++) {
      this.#place = `metadata entry ${entry} of ${entries}`;
      const key = this.#textFrom(this.#string());
      if (endings.has(key)) throw this.#file.fault(`has the metadata key ${describe(key)} twice`);
      this.#place = `the metadata ${describe(key)}`;
      const start = this.#value(this.#type(), 0);
      endings.set(key, start === undefined ? undefined : this.#textFrom(start));
      if (start === undefined) continue;
      pieces.push(this.#bytes.subarray(kept, start - EMPTY_STRING.length), EMPTY_STRING);
      kept = this.#at;
    }
    for (let tensor = 1; tensor <= tensors; tensor++) {
      this.#place = `the description of tensor ${tensor} of ${tensors}`;
      this.#string();
      // The sizes of its axes, its type and its offset.
      this.#take(this.#word() * 8 + 4 + 8);
    }
    pieces.push(this.#bytes.subarray(kept, this.#at));
    return { length: this.#at, endings, abridged: Buffer.concat(pieces) };
  }

  #version(): void {
    const version = this.#word();
    if (version === 2 || version === 3) return;
    const swapped = this.#bytes.readUInt32BE(4);
    const kind = swapped >= 1 && swapped <= 3 ? 'big-endian GGUF' : `GGUF version ${version}`;
    throw this.#file.fault(`is ${kind}, and only little-endian versions 2 and 3 can be read`);
  }

  /** Steps over `length` bytes, and gives where they start. */
  #take(length: number): number {
    const start = this.#at;
    this.#at += length;
    const { size } = this.#file;
    if (this.#at > size) {
      throw this.#file.fault(`is truncated: it ends after ${size} bytes, inside ${this.#place}`);
    }
    if (this.#at > this.#bytes.length) throw new Unread();
    return start;
  }

  #word(): number {
    return this.#bytes.readUInt32LE(this.#take(4));
  }

  /** A 64-bit count of things that the rest of the file has room for. */
  #count(leastBytes: number, things: string): number {
    const count = this.#word() + this.#word() * 2 ** 32;
    const left = this.#file.size - this.#at;
    if (count * leastBytes <= left) return count;
    const exact = this.#bytes.readBigUInt64LE(this.#at - 8);
    throw this.#file.fault(
      `is truncated or corrupt: it claims ${exact} ${things} in ${this.#place}, ` +
        `but only ${left} bytes follow`,
    );
  }

  #string(): number {
    return this.#take(this.#count(1, 'bytes of text'));
  }

  #textFrom(start: number): string {
    return new TextDecoder().decode(this.#bytes.subarray(start, this.#at));
  }

  #type(): number {
    const type = this.#word();
    if (type < VALUE_BYTES.length) return type;
    throw this.#file.fault(`is corrupt: ${this.#place} has the unknown value type ${type}`);
  }

  /** Gives the start of the string that ends the value, if one does. */
  #value(type: number, depth: number): number | undefined {
    if (type === STRING) return this.#string();
    if (type !== ARRAY) return void this.#take(VALUE_BYTES[type]);
    if (depth === MOST_NESTING) {
      throw this.#file.fault(`nests arrays more than ${MOST_NESTING} deep in ${this.#place}`);
    }
    const itemType = this.#type();
    let last: number | undefined;
    for (let left = this.#count(VALUE_BYTES[itemType], 'elements'); left > 0; left--) {
      last = this.#value(itemType, depth + 1);
    }
    return last;
  }
}

function requireGguf(file: RangeFile, head: Buffer): void {
  if (head.length === 0) throw file.fault('is empty');
  // A file cut inside these four letters is left for the walk to call truncated.
  if ('GGUF'.startsWith(head.toString('latin1', 0, 4))) return;
  refuseForeign(file.name, head, 'GGUF');
  const start = head.toString('hex', 0, 4);
  throw file.fault(`is not a GGUF file: it starts with 0x${start}, not 'GGUF'`);
}

export async function surveyHeader(file: RangeFile): Promise<Survey> {
  for (let length = FIRST_READ_BYTES; ; length = Math.min(length * 4, MOST_HEADER_BYTES)) {
    const bytes = await file.read(0, length);
    requireGguf(file, bytes);
    try {
      return new Walk(file, bytes).header();
    } catch (error) {
      if (!(error instanceof Unread)) throw error;
    }
    if (length === MOST_HEADER_BYTES) {
      throw file.fault(`has a header of more than ${MOST_HEADER_BYTES} bytes, too long to read`);
    }
  }
}
