// Reads Matrix Market files into dense arrays: a banner, a size line, then one entry a line.
import type { BatchlinError, ErrorCode } from '../errors.js';
import { allocate, fits, type FileArray, type FileDtype } from './dense.js';
import { quote } from './reading.js';
import { errorAt, forEachLine, parseReal, type Text } from './text.js';

interface Banner {
  /** Entries name their place. Otherwise they run down the columns in turn. */
  coordinate: boolean;
  integer: boolean;
  /** One triangle is given, and the other is its image. */
  symmetric: boolean;
  /** The image has the other sign, and the diagonal is zero. */
  skew: boolean;
}

/** The words that may follow %%MatrixMarket. SciPy also knows 'double' and 'unsigned-integer'. */
const BANNER_WORDS = {
  object: ['matrix'],
  format: ['coordinate', 'array'],
  field: ['real', 'double', 'integer', 'unsigned-integer'],
  symmetry: ['general', 'symmetric', 'skew-symmetric'],
};

const NATURAL = /^\+?\d+$/;
/** Fortran leaves out the E to make room for an exponent of three digits. */
const BARE_EXPONENT = /^([+-]?\d*\.\d+)([+-]\d{3})$/;

/** Makes an error about the line being read. */
type Fault = (problem: string, code?: ErrorCode) => BatchlinError;

function expected(what: string, words: string[]): string {
  return `expected ${what}, but found ${quote(words.join(' '))}.`;
}

function parseBanner(words: string[], fault: Fault): Banner {
  const [tag, ...kind] = words.map((word) => word.toLowerCase());
  if (!/^%%?matrixmarket$/.test(tag) || kind.length !== 4) {
    throw fault(expected("a banner like '%%MatrixMarket matrix array real general'", words));
  }
  Object.entries(BANNER_WORDS).forEach(([part, known], at) => {
    if (known.includes(kind[at])) return;
    throw fault(`the ${part} ${quote(kind[at])} is not supported, only ${known.join(', ')}.`);
  });
  return {
    coordinate: kind[1] === 'coordinate',
    integer: kind[2].endsWith('integer'),
    symmetric: kind[3] !== 'general',
    skew: kind[3] === 'skew-symmetric',
  };
}

interface Size {
  rows: number;
  columns: number;
  entries: number;
}

function parseSize(words: string[], banner: Banner, fileBytes: number, fault: Fault): Size {
  const isCount = (word: string): boolean => NATURAL.test(word) && Number.isSafeInteger(+word);
  if (words.length !== (banner.coordinate ? 3 : 2) || !words.every(isCount)) {
    const form = banner.coordinate ? 'rows columns entries' : 'rows columns';
    throw fault(expected(`the size as '${form}'`, words));
  }
  const [rows, columns, listed] = words.map(Number);
  if (banner.symmetric && rows !== columns) {
    throw fault(`a symmetric matrix must be square, but the size is ${rows} × ${columns}.`);
  }
  const dense = banner.symmetric
    ? (rows * (banner.skew ? Math.max(rows - 1, 0) : rows + 1)) / 2
    : rows * columns;
  const entries = banner.coordinate ? listed : dense;
  const shortestEntry = banner.coordinate ? '1 1 0\n' : '0\n';
  if (entries * shortestEntry.length > fileBytes) {
    throw fault(`the size calls for ${entries} entries, more than ${fileBytes} bytes can hold.`);
  }
  return { rows, columns, entries };
}

/** Puts entries in their places as they come. */
class Body {
  private count = 0;
  /** Where the next entry of the array format goes. */
  private row: number;
  private column = 0;
  /** A bit per element: its value was given above the diagonal. Made when the first one is. */
  private givenAbove?: Uint8Array;

  constructor(
    private readonly banner: Banner,
    private readonly size: Size,
    private readonly array: FileArray,
    private readonly fault: Fault,
  ) {
    this.row = Number(banner.skew);
  }

  add(words: string[]): void {
    if (this.count++ === this.size.entries) {
      throw this.fault(expected(`the end of the file after ${this.size.entries} entries`, words));
    }
    if (this.banner.coordinate) this.addPlaced(words);
    else this.addNext(words);
  }

  finish(): FileArray {
    if (this.count === this.size.entries) return this.array;
    throw this.fault(`the file ends after ${this.count} of its ${this.size.entries} entries.`);
  }

  private addNext(words: string[]): void {
    if (words.length !== 1) throw this.fault(expected('one value on the line', words));
    this.store(this.row, this.column, this.parseValue(words[0]));
    if (++this.row === this.size.rows) {
      this.column++;
      this.row = this.banner.symmetric ? this.column + Number(this.banner.skew) : 0;
    }
  }

  private addPlaced(words: string[]): void {
    if (words.length !== 3) throw this.fault(expected("an entry as 'row column value'", words));
    const i = this.parseIndex(words[0], 'row', this.size.rows);
    const j = this.parseIndex(words[1], 'column', this.size.columns);
    const value = this.parseValue(words[2]);
    const earlier = this.array.data[i * this.size.columns + j];
    if (this.banner.skew && i === j && value !== 0) {
      throw this.fault(expected('0 on the diagonal of a skew-symmetric matrix', [words[2]]));
    }
    if (this.banner.integer && earlier !== 0) {
      this.requireExact(earlier + value, BigInt(earlier) + BigInt(value));
    }
    if (this.banner.symmetric && i !== j && value !== 0) this.claimSide(i, j, earlier);
    this.store(i, j, earlier === 0 ? value : earlier + value);
  }

  /** Repeated entries add up, so a pair given on both sides would come out doubled. */
  private claimSide(i: number, j: number, earlier: number): void {
    const above = i < j;
    const pair = Math.max(i, j) * this.size.columns + Math.min(i, j);
    const byte = Math.floor(pair / 8);
    const bit = 1 << (pair % 8);
    const wasAbove = ((this.givenAbove?.[byte] ?? 0) & bit) !== 0;
    if (above === wasAbove) return;
    if (earlier !== 0) {
      throw this.fault(
        `both (${j + 1}, ${i + 1}) and (${i + 1}, ${j + 1}) are given, but a symmetric file ` +
          "lists each pair once. If it lists the whole matrix, make its banner say 'general'.",
      );
    }
    this.givenAbove ??= new Uint8Array(Math.ceil(this.array.data.length / 8));
    this.givenAbove[byte] ^= bit;
  }

  private parseIndex(word: string, axis: string, extent: number): number {
    const index = Number(word);
    if (NATURAL.test(word) && index >= 1 && index <= extent) return index - 1;
    throw this.fault(expected(`a ${axis} from 1 to ${extent}`, [word]));
  }

  private parseValue(word: string): number {
    const value = parseReal(word) ?? parseReal(word.replace(BARE_EXPONENT, '$1e$2'));
    if (value !== undefined && !this.banner.integer) return value;
    if (value !== undefined && Number.isInteger(value)) {
      const digits = !Number.isSafeInteger(value) && /^([+-]?\d+)(\.0*)?$/.exec(word);
      if (digits) this.requireExact(value, BigInt(digits[1]));
      return value;
    }
    const kind = this.banner.integer ? 'an integer' : 'a float64 number like -1.5e3';
    throw this.fault(expected(kind, [word]));
  }

  private requireExact(value: number, integer: bigint): void {
    if (Number.isFinite(value) && BigInt(value) === integer) return;
    const problem = `float64 would round the integer ${integer}.`;
    throw this.fault(`${problem} If that is acceptable, make the banner say 'real'.`, 'ERR_DTYPE');
  }

  private checked(value: number): number {
    const { dtype } = this.array;
    if (fits(value, dtype)) return value;
    throw this.fault(`${value} does not fit ${dtype}. Read the file as float64.`, 'ERR_DTYPE');
  }

  private store(i: number, j: number, value: number): void {
    const { data } = this.array;
    data[i * this.size.columns + j] = this.checked(value);
    if (!this.banner.symmetric) return;
    const image = this.banner.skew ? 0 - value : value;
    data[j * this.size.columns + i] = this.checked(image);
  }
}

/** The name counts too, so that a file that has lost its banner is told so. */
export function isMatrixMarket({ name, sample }: Text): boolean {
  return /\.mtx(\.gz)?$/i.test(name) || /^\s*%%?matrixmarket/i.test(sample);
}

export async function readMatrixMarket(source: Text, dtype: FileDtype): Promise<FileArray> {
  let current = 1;
  const fault: Fault = (problem, code) => errorAt(source, current, problem, code);
  let banner: Banner | undefined;
  let body: Body | undefined;

  await forEachLine(source, (text, line) => {
    current = line;
    const content = text.trim();
    if (content === '' || (banner && content.startsWith('%'))) return;
    const words = content.split(/\s+/);
    if (body) {
      body.add(words);
    } else if (banner) {
      const size = parseSize(words, banner, source.size, fault);
      body = new Body(banner, size, allocate(source, [size.rows, size.columns], dtype), fault);
    } else {
      banner = parseBanner(words, fault);
    }
  });

  if (body) return body.finish();
  throw fault(banner ? 'the file ends before its size line.' : 'the file is empty.');
}
