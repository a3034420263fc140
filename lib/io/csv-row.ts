// One row of a table: its numbers, and the text of its other cells.
import { isBotched, isError, isGap, type Numerals } from './csv-numerals.js';

/** With these limits, the rows that are held at one time fit a heap of 512 MB. */
export const MOST_CELLS = 2 ** 22;
export const MOST_WORDS = 2 ** 20;
export const MOST_CHARACTERS = 2 ** 24;
/** A number may be a label, such as 007, so in this many cells its spelling is kept. */
const SPELT_CELLS = 2 ** 16;
const BLOCK_CELLS = SPELT_CELLS / 4;

/** The lines with nothing in them that lie just above a row. */
export interface Skipped {
  /** With no delimiter, and with delimiters only. */
  blank: number;
  empty: number;
  /** The first of the empty ones, or else of the blank ones. */
  line: number;
}

export class Row {
  /** The index of the first cell that is not blank, and the index after the last. */
  start = 0;
  end = 0;
  /** How many cells are numbers, and how much text is held. */
  numbers = 0;
  characters = 0;
  skipped?: Skipped;
  /** With blank cells at its end. */
  length = 0;
  readonly #values: number[] = [];
  /** The later values, in blocks, since an array that grows leaves its old copies behind. */
  #blocks?: Float64Array[];
  readonly #spelt: string[] = [];
  /** The later cells that are no numbers. */
  #words?: Map<number, string>;

  constructor(readonly line: number) {}

  add(cell: string, numerals: Numerals): void {
    const value = cell === '' ? undefined : numerals.parse(cell);
    const at = this.length++;
    if (at < SPELT_CELLS) this.#values.push(value ?? NaN);
    else {
      const blocks = (this.#blocks ??= []);
      if (at % BLOCK_CELLS === 0) blocks.push(new Float64Array(BLOCK_CELLS));
      blocks[blocks.length - 1][at % BLOCK_CELLS] = value ?? NaN;
    }
    if (value !== undefined) this.numbers++;
    if (cell !== '') {
      if (this.end === 0) this.start = at;
      this.end = at + 1;
    }
    if (at < SPELT_CELLS) this.#spelt.push(cell);
    else if (value === undefined) (this.#words ??= new Map()).set(at, cell);
    else return;
    this.characters += cell.length;
  }

  /** NaN for a cell that is no number. */
  value(at: number): number {
    if (at >= this.length) return NaN;
    if (!this.#blocks || at < SPELT_CELLS) return this.#values[at];
    return this.#blocks[Math.floor((at - SPELT_CELLS) / BLOCK_CELLS)][at % BLOCK_CELLS];
  }

  get first(): string {
    return this.text(this.start);
  }

  /** The limit that it is past, if any. */
  get excess(): string | undefined {
    if (this.length > MOST_CELLS) return `${MOST_CELLS} cells`;
    if (this.length - this.numbers > MOST_WORDS) return `${MOST_WORDS} cells that are not numbers`;
    return this.characters > MOST_CHARACTERS ? `${MOST_CHARACTERS} characters of text` : undefined;
  }

  text(at: number): string {
    if (at >= this.length) return '';
    return at < SPELT_CELLS ? this.#spelt[at] : (this.#words?.get(at) ?? String(this.value(at)));
  }

  texts(from = this.start, to = this.end): string[] {
    return Array.from({ length: to - from }, (_, at) => this.text(from + at));
  }

  isNumber(at: number): boolean {
    if (at >= this.length) return false;
    return !Number.isNaN(this.value(at)) || /^[+\u2212-]?nan$/i.test(this.text(at));
  }

  /** Neither a number nor a gap. */
  isText(at: number): boolean {
    return !this.isNumber(at) && !isGap(this.text(at));
  }

  /** Text that was not meant as a number. */
  isName(at: number): boolean {
    return this.isText(at) && !isBotched(this.text(at));
  }

  /** Whether `test` holds for a cell from `from` on. */
  some(from: number, test: (at: number) => boolean): boolean {
    for (let at = from; at < this.end; at++) if (test(at)) return true;
    return false;
  }

  /** Past its first cell, which may be a label. */
  get hasNames(): boolean {
    return this.some(this.start + 1, (at) => this.isName(at));
  }

  /** Whether it has a number, or what was meant as one. */
  get hasValue(): boolean {
    return (
      this.numbers > 0 ||
      (!this.hasNames && this.some(this.start, (at) => isBotched(this.text(at))))
    );
  }

  /** Whether it starts as a comment does, and not as the header #1, #2. */
  get isMarked(): boolean {
    const first = this.text(0);
    if (!/^[#%]/.test(first) || isError(first) || isGap(first)) return false;
    return !(/^#\w/.test(first) && /^#\w/.test(this.text(1)));
  }
}
