// Reads the values of a GGUF header in turn, checking every count and length against the file.
//
// Only a window of the file is in memory. Moving it takes a read, so the event loop keeps turning.
import type { RangeFile } from './ranges.js';

/** 64-bit integers are bigints. */
export type GgufValue = string | number | bigint | boolean | GgufValue[];

/** Decoding this much takes a few milliseconds. */
const WINDOW_BYTES = 2 ** 18;
/** With these limits, any header's values fit a heap of 512 MB. */
const MOST_HEADER_BYTES = 2 ** 26;
const MOST_ELEMENTS = 2 ** 22;
const MOST_NESTING = 4;

type Decode = (window: Buffer, at: number) => GgufValue;

const STRING = 8;
/** By type: the bytes of a value, or of an empty string or array; and how to read a fixed one. */
const TYPES: readonly (readonly [bytes: number, decode?: Decode])[] = [
  [1, (window, at) => window.readUInt8(at)],
  [1, (window, at) => window.readInt8(at)],
  [2, (window, at) => window.readUInt16LE(at)],
  [2, (window, at) => window.readInt16LE(at)],
  [4, (window, at) => window.readUInt32LE(at)],
  [4, (window, at) => window.readInt32LE(at)],
  [4, (window, at) => window.readFloatLE(at)],
  [1, (window, at) => window[at] !== 0],
  [8],
  [12],
  [8, (window, at) => window.readBigUInt64LE(at)],
  [8, (window, at) => window.readBigInt64LE(at)],
  [8, (window, at) => window.readDoubleLE(at)],
];

/** @internal So that the declarations need no @types/node. */
export class Cursor {
  /** What is being read, for messages. */
  place = 'its first fields';
  readonly #file: RangeFile;
  #window: Buffer = Buffer.alloc(0);
  /** Where the window lies in the file, and the next value in the window. */
  #start: number;
  #at = 0;
  #elements = 0;

  constructor(file: RangeFile, position: number) {
    this.#file = file;
    this.#start = position;
  }

  get position(): number {
    return this.#start + this.#at;
  }

  async word(): Promise<number> {
    await this.#need(4);
    return this.#window.readUInt32LE(this.#take(4));
  }

  /** A 64-bit number, rounded if it is past 2⁵³. */
  async size(): Promise<number> {
    await this.#need(8);
    return this.#sizeAt(this.#take(8));
  }

  /** A 64-bit count of things that the rest of the file has room for. */
  async count(leastBytes: number, things: string): Promise<number> {
    const count = await this.size();
    const left = this.#file.size - this.position;
    if (count * leastBytes <= left) return count;
    throw this.#file.fault(
      `is truncated or corrupt: it claims ${this.#window.readBigUInt64LE(this.#at - 8)} ` +
        `${things} in ${this.place}, but only ${left} bytes follow`,
    );
  }

  async text(): Promise<string> {
    const length = await this.count(1, 'bytes of text');
    await this.#need(length);
    return this.#textOf(length);
  }

  /** A type, and a value of that type. */
  async value(): Promise<GgufValue> {
    return (await this.#values(await this.#type(), 1, 0))[0];
  }

  /** Counts elements that are about to be read against the limit. */
  admit(elements: number): void {
    if ((this.#elements += elements) <= MOST_ELEMENTS) return;
    throw this.#file.fault(`has more than ${MOST_ELEMENTS} array elements by ${this.place}`);
  }

  async #type(): Promise<number> {
    const type = await this.word();
    if (type < TYPES.length) return type;
    throw this.#file.fault(`is corrupt: ${this.place} has the unknown value type ${type}`);
  }

  /** A number or a string that lies within the window costs no promise. */
  async #values(type: number, count: number, depth: number): Promise<GgufValue[]> {
    const [bytes, decode] = TYPES[type];
    const values: GgufValue[] = [];
    while (values.length < count) {
      if (!this.#holds(bytes)) await this.#need(bytes);
      if (decode) values.push(decode(this.#window, this.#take(bytes)));
      else if (type === STRING) values.push(this.#textAtHand() ?? (await this.text()));
      else values.push(await this.#array(depth));
    }
    return values;
  }

  async #array(depth: number): Promise<GgufValue[]> {
    if (depth === MOST_NESTING) {
      throw this.#file.fault(`nests arrays more than ${MOST_NESTING} deep in ${this.place}`);
    }
    const type = await this.#type();
    const count = await this.count(TYPES[type][0], 'elements');
    this.admit(count);
    // A copy has none of the spare room that an array grows with.
    return (await this.#values(type, count, depth + 1)).slice();
  }

  #textAtHand(): string | undefined {
    const length = this.#sizeAt(this.#at);
    if (!this.#holds(8 + length)) return undefined;
    this.#take(8);
    return this.#textOf(length);
  }

  /** Unlike a TextDecoder, a Buffer keeps a leading U+FEFF, which is a token of its own. */
  #textOf(length: number): string {
    return this.#window.toString('utf8', this.#take(length), this.#at);
  }

  #sizeAt(at: number): number {
    return this.#window.readUInt32LE(at) + this.#window.readUInt32LE(at + 4) * 2 ** 32;
  }

  #holds(bytes: number): boolean {
    return this.#at + bytes <= this.#window.length;
  }

  /** Steps over `bytes`, and gives where they start. */
  #take(bytes: number): number {
    return (this.#at += bytes) - bytes;
  }

  async #need(bytes: number): Promise<void> {
    if (this.#holds(bytes)) return;
    const [file, start] = [this.#file, this.position];
    if (start + bytes > file.size) {
      throw file.fault(`is truncated: it ends after ${file.size} bytes, inside ${this.place}`);
    }
    if (start + bytes > MOST_HEADER_BYTES) {
      throw file.fault(`has a header of more than ${MOST_HEADER_BYTES} bytes, too long to read`);
    }
    const length = Math.min(Math.max(bytes, WINDOW_BYTES), MOST_HEADER_BYTES - start);
    this.#window = await file.read(start, length);
    [this.#start, this.#at] = [start, 0];
  }
}
