// What the text formats share: decoding, splitting into lines, and the spelling of numbers.
import { TextDecoder } from 'node:util';

import { BatchlinError, type ErrorCode } from '../errors.js';
import type { FileDtype } from './dense.js';
import type { Source } from './source.js';

/** Bounds what a file with no line breaks can cost. */
const LONGEST_LINE = 2 ** 20;

const DECIMAL = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;
const INFINITY = /^[+-]?inf(?:inity)?$/i;
const NAN = /^[+-]?nan$/i;

export function errorAt(
  source: Source,
  line: number,
  problem: string,
  code: ErrorCode = 'ERR_FORMAT',
): BatchlinError {
  return new BatchlinError(code, `${source.name}, line ${line}: ${problem}`);
}

/** UTF-8 unless a byte-order mark says UTF-16. The decoder drops the mark. */
export function decoderFor(head: Buffer): TextDecoder {
  if (head[0] === 0xff && head[1] === 0xfe) return new TextDecoder('utf-16le');
  if (head[0] === 0xfe && head[1] === 0xff) return new TextDecoder('utf-16be');
  return new TextDecoder('utf-8');
}

/** Visits each line, numbered from 1, without its LF, CRLF or CR. */
export async function forEachLine(
  source: Source,
  visit: (text: string, line: number) => void,
): Promise<void> {
  const decoder = decoderFor(source.head);
  let line = 0;
  let unfinished = '';
  for await (const chunk of source.chunks) {
    // A CR that ends the chunk may be half of a CRLF, so it waits for the next.
    const lines = (unfinished + decoder.decode(chunk, { stream: true })).split(/\r?\n|\r(?!$)/);
    unfinished = lines.pop() ?? '';
    for (const text of lines) visit(text, ++line);
    if (unfinished.length > LONGEST_LINE) {
      throw errorAt(source, line + 1, `the line is longer than ${LONGEST_LINE} characters.`);
    }
  }
  unfinished += decoder.decode();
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
