// What the text formats share: decoding, splitting into lines, and the spelling of numbers.
import { isAscii } from 'node:buffer';

import { BatchlinError, type ErrorCode } from '../errors.js';
import type { FileDtype } from './dense.js';
import type { Source } from './source.js';

/** Bounds what a file with no line breaks can cost. */
const LONGEST_LINE = 2 ** 20;

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(?:inity)?$/i;
const NAN = /^[+-]?nan$/i;

/** A text's format and dialect are told from its first characters. */
const SAMPLE_CHARACTERS = 2 ** 18;
const ENCODINGS = { detectEncodings: ['UTF-8', 'UTF-16', 'windows-1252'] };

export interface Text extends Pick<Source, 'name' | 'size'> {
  readonly sample: string;
  /** Whether the sample is all of it. */
  readonly short: boolean;
  /** The whole text from its start. It can be walked once. */
  readonly pieces: AsyncIterable<string>;
}

/** ASCII tells no encoding from another, so the libraries take over where it ends. */
async function* decode(chunks: AsyncGenerator<Buffer>): AsyncGenerator<string> {
  for await (const chunk of chunks) {
    const plain = isAscii(chunk) ? chunk.length : chunk.findIndex((byte) => byte > 127);
    yield chunk.toString('latin1', 0, plain);
    if (plain === chunk.length) continue;
    const next = await chunks.next();
    const bytes = Buffer.concat([chunk.subarray(plain), ...(next.done ? [] : [next.value])]);
    const [{ detect }, { default: iconv }] = [
      await import('jschardet'),
      await import('iconv-lite'),
    ];
    const decoder = iconv.getDecoder(detect(bytes, ENCODINGS).encoding ?? 'UTF-8');
    yield decoder.write(bytes);
    for await (const later of chunks) yield decoder.write(later);
    yield decoder.end() ?? '';
  }
}

export async function openText({ name, size, chunks }: Source): Promise<Text> {
  const rest = decode(chunks);
  const first: string[] = [];
  let [length, short] = [0, false];
  while (!short && length < SAMPLE_CHARACTERS) {
    const next = await rest.next();
    if (next.done) short = true;
    else {
      first.push(next.value);
      length += next.value.length;
    }
  }
  async function* pieces(): AsyncGenerator<string> {
    yield* first;
    yield* rest;
  }
  return { name, size, sample: first.join(''), short, pieces: pieces() };
}

export function errorAt(
  { name }: Text,
  line: number,
  problem: string,
  code: ErrorCode = 'ERR_FORMAT',
): BatchlinError {
  return new BatchlinError(code, `${name}, line ${line}: ${problem}`);
}

/** Visits each line, numbered from 1, without its LF, CRLF or CR. */
export async function forEachLine(
  text: Text,
  visit: (content: string, line: number) => void,
): Promise<void> {
  let line = 0;
  let unfinished = '';
  for await (const piece of text.pieces) {
    // A CR that ends the piece may be half of a CRLF, so it waits for the next.
    const lines = (unfinished + piece).split(/\r?\n|\r(?!$)/);
    unfinished = lines.pop() ?? '';
    for (const content of lines) visit(content, ++line);
    if (unfinished.length > LONGEST_LINE) {
      throw errorAt(text, line + 1, `the line is longer than ${LONGEST_LINE} characters.`);
    }
  }
  if (unfinished !== '') visit(unfinished.replace(/\r$/, ''), line + 1);
}

/**
 * A number as C or Fortran prints it. Undefined for all else, including what only JavaScript takes
 * for a number ('', '0x10') and digits past the range of float64.
 */
export function parseReal(text: string): number | undefined {
  if (DECIMAL.test(text)) {
    const value = Number(text);
    return Number.isFinite(value) ? value : undefined;
  }
  if (NAN.test(text)) return NaN;
  if (INFINITY.test(text)) return text.startsWith('-') ? -Infinity : Infinity;
  const withE = text.replace(/d/i, 'e');
  return DECIMAL.test(withE) ? parseReal(withE) : undefined;
}

/** Few digits that read back as the same value of `dtype`, spelt as C, Python and R all take. */
export function formatReal(value: number, dtype: FileDtype): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'nan' : value < 0 ? '-inf' : 'inf';
  if (Object.is(value, -0)) return '-0';
  for (let digits = 6; dtype === 'float32' && digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}
