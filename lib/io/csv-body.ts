// Takes a table's rows as they come, and makes the array: of the whole table, or of one triangle.
import type { BatchlinError } from '../errors.js';
import { pairLabels } from '../labels.js';
import { labelOfCell, type Labels } from './csv-labels.js';
import { misfitOf, type Layout } from './csv-layout.js';
import { isGap, isVagueGap } from './csv-numerals.js';
import { Row } from './csv-row.js';
import type { Sheet } from './csv-sheet.js';
import { allocate, fits, Pile, type FileArray, type FileDtype } from './dense.js';
import { quote, type Voice } from './reading.js';

type Pattern = 'whole' | 'lower' | 'upper';

/** A triangle that has explained this many gaps is what was meant, and so names the fault. */
const TELLING_GAPS = 3;
const TOTALS = /^((grand |sub)?totals?|sum|summe|gesamt|totale?s?|totaal|suma):?$/i;

export class Body {
  readonly #voice: Voice;
  readonly #pile: Pile;
  readonly #labels: string[] = [];
  /** Of the whole table, and of an upper triangle. */
  readonly #columns: number;
  /** Those that fit every row so far. They then all take the same cells. */
  #patterns: Pattern[] = ['whole', 'lower', 'upper'];
  /** Why the table is not whole. */
  #gap?: BatchlinError;
  #rows = 0;
  #widest = 0;
  #last?: Row;
  /** The rows above the first blank line of a single column, and whether the others keep step. */
  #block?: { rows: number; line: number; breaks: number; regular: boolean };
  #doubted = new Set<string>();

  constructor(
    private readonly sheet: Sheet,
    private readonly layout: Layout,
    private readonly dtype: FileDtype,
  ) {
    const { table, from, names, picks } = layout;
    const { options, side } = sheet.voice.reading;
    this.#voice = sheet.voice;
    this.#pile = new Pile(sheet.voice, dtype);
    // Without a header the first row sets the width, and its blank cells count where others fill them.
    const [first] = table.body;
    const end = options.missing
      ? Math.max(...table.body.map((row) => row.end))
      : Math.max(first.end, first.length >= table.end ? table.end : 0);
    this.#columns = (picks ?? names)?.length ?? Math.max(end - from, 1);
    if (side ?? picks ?? options.missing) this.#patterns = ['whole'];
    if (this.#columns === 0) throw sheet.notNumber(table.body[0], from);
  }

  add(row: Row): void {
    const { from, picks } = this.layout;
    if (row.skipped) this.#noteSkipped(row);
    this.#takeLabel(row);
    if (picks) this.#takePicks(row, picks);
    else {
      const [first, last] = this.#rangeOf(this.#narrow(row));
      for (let at = from + first; at < from + last; at++) this.#take(row, at);
    }
    this.#widest = Math.max(this.#widest, row.end - from);
    this.#last = row;
    this.#rows++;
  }

  async finish(): Promise<FileArray> {
    const { table, label, names } = this.layout;
    const [pattern] = this.#patterns;
    const [rows, columns] = [this.#rows, pattern === 'whole' ? this.#columns : this.#rows];
    if (pattern !== 'whole') this.#checkTriangle(pattern);
    if (table.unlessSquare && rows !== columns) throw table.unlessSquare;
    this.#noteEnd();

    const array = allocate(this.#voice, [rows, columns], this.dtype);
    const { data } = array;
    let [filled, i, j] = [0, 0, 0];
    for await (const run of this.#pile.drain()) {
      if (pattern === 'whole') data.set(run, filled);
      else {
        for (const value of run) {
          data[i * rows + j] = data[j * rows + i] = value;
          if (++j < (pattern === 'lower' ? i + 1 : rows)) continue;
          i++;
          j = pattern === 'lower' ? 0 : i;
        }
      }
      filled += run.length;
    }
    if (label === undefined && !names) return array;
    const labels: Labels = {
      ...(label !== undefined && { rows: this.#labels }),
      ...(names && { columns: names }),
    };
    return { ...array, labels };
  }

  /** The columns that the next row should give. */
  #rangeOf(pattern: Pattern): [number, number] {
    if (pattern === 'lower') return [0, this.#rows + 1];
    return [pattern === 'upper' ? this.#rows : 0, this.#columns];
  }

  #isMissing(row: Row, at: number): boolean {
    if (!this.#voice.reading.options.missing) return false;
    return isGap(row.text(at)) || isVagueGap(row.text(at));
  }

  /** The first cell that is a number and should not be, or the reverse; or -1. */
  #misfit(row: Row, pattern: Pattern): number {
    const { from } = this.layout;
    const [first, last] = this.#rangeOf(pattern);
    for (let at = from; at < Math.max(row.end, from + last); at++) {
      const wanted = at >= from + first && at < from + last;
      if (wanted ? !row.isNumber(at) && !this.#isMissing(row, at) : !isGap(row.text(at))) return at;
    }
    return -1;
  }

  /** Drops the patterns that `row` does not fit, and gives one that is left. */
  #narrow(row: Row): Pattern {
    const before = this.#patterns;
    if (before.length === 1 && this.#misfit(row, before[0]) < 0) return before[0];
    this.#patterns = before.filter((pattern) => this.#misfit(row, pattern) < 0);
    if (before[0] === 'whole' && this.#patterns[0] !== 'whole') {
      this.#gap = this.#faultAt(row, this.#misfit(row, 'whole'), 'whole');
    }
    if (this.#patterns.length > 0) return this.#patterns[0];
    const [pattern] = before;
    const [at, rows] = [this.#misfit(row, pattern), this.#rows];
    const gaps =
      (rows * (rows - 1)) / 2 + (pattern === 'lower' ? rows * (this.#columns - rows) : 0);
    const ragged = pattern === 'lower' && this.#columns === 1;
    const isTriangle =
      pattern !== 'whole' && (gaps >= TELLING_GAPS || (ragged && (rows > 2 || row.isText(at))));
    throw isTriangle || !this.#gap ? this.#faultAt(row, at, pattern) : this.#gap;
  }

  #faultAt(row: Row, at: number, pattern: Pattern): BatchlinError {
    const { table, from, picks } = this.layout;
    const { spell, side } = this.#voice.reading;
    const { header, body } = table;
    if (row.isNumber(at)) {
      const commas = this.sheet.dialect.delimiter === ',' && at === from + this.#columns;
      const advice = commas ? ` For decimal commas, give ${spell('decimal', ',')}.` : '';
      return this.#voice.fault(
        row.line,
        at,
        `going by the rows above, this cell should be empty.${advice}`,
      );
    }
    let advice = '';
    if (!row.isName(at)) {
      if (header && !picks && at >= table.end && pattern === 'whole' && header.end > table.end) {
        advice = `The header on line ${header.line} is wider than the table: if it is a title, give ${spell('header', false)}.`;
      } else if (!header && row === body[0] && at === table.left) {
        advice = `If this row is the header, give ${spell('header', true)}.`;
      } else if (side && row.numbers > 0) advice = 'A right-hand side is never mirrored.';
    } else if (row.numbers > 0 && body.length > 1 && body.every((each) => each.isText(at))) {
      advice = `Choose the columns to read with ${spell('columns')}, or the one of labels with ${spell('labels')}.`;
    } else if (row === body[0] && !(header && row.numbers > 0)) {
      advice = `If this row is the header, give ${spell('header', row.line)}.`;
    } else if (at === table.left && row.numbers > 0) {
      advice = `If this column is labels, give ${spell('labels', true)}.`;
    } else if (row.numbers === 0) {
      advice = 'Remove any note or second table, or start its lines with #.';
    }
    return this.sheet.notNumber(row, at, advice);
  }

  #take(row: Row, at: number): void {
    const value = row.value(at);
    if (!fits(value, this.dtype)) {
      const problem = `${value} does not fit ${this.dtype}. Read the file as float64.`;
      throw this.#voice.fault(row.line, at, problem, 'ERR_DTYPE');
    }
    this.#pile.push(value);
  }

  #takePicks(row: Row, picks: number[]): void {
    // A stray or a lost delimiter would have moved the cells.
    const misfit = misfitOf(this.layout, row);
    if (misfit) {
      throw this.#voice.fault(
        row.line,
        row.end - 1,
        `the row has ${misfit} cells than the table has columns.`,
      );
    }
    for (const at of picks) {
      if (!row.isNumber(at) && !this.#isMissing(row, at)) throw this.#faultAt(row, at, 'whole');
      this.#take(row, at);
    }
  }

  #takeLabel(row: Row): void {
    const { table, label, picks } = this.layout;
    if (row.start < table.left && !picks) {
      throw row.isNumber(row.start)
        ? this.#faultAt(row, row.start, 'whole')
        : this.sheet.notNumber(row, row.start);
    }
    if (label === undefined) return;
    const cell = row.text(label);
    // Text alone on its line is a note, and text with no label is a header.
    if (row.numbers === 0 && (cell === '' || row.length <= label + 1)) {
      throw this.#faultAt(row, row.start, 'whole');
    }
    if (cell === '')
      throw this.#voice.fault(row.line, label, 'the row has no label, but others do.');
    this.#labels.push(labelOfCell(cell));
    const { options, spell } = this.#voice.reading;
    if (options.labels === undefined && row.isMarked && cell.startsWith('#')) {
      const problem = `${quote(cell)} is read as a label, but may start a comment.`;
      this.#doubtOnce(
        'comment',
        row.line,
        `${problem} Remove the row, or give ${spell('labels', true)}.`,
      );
    }
  }

  #doubtOnce(about: string, line: number, problem: string): void {
    if (this.#doubted.has(about)) return;
    this.#doubted.add(about);
    this.#voice.doubt(line, this.layout.table.left, problem);
  }

  /** A row of empty cells inside a table may be missing data, as may a blank line in one column. */
  #noteSkipped({ skipped, length }: Row): void {
    const { table, label } = this.layout;
    if (!skipped || (this.#rows === 0 && !table.header)) return;
    const single = length === 1 && this.#columns === 1 && this.#patterns[0] === 'whole';
    const count = skipped.empty + (single ? skipped.blank : 0);
    if (count === 0) return;
    if (this.#voice.reading.options.missing && label === undefined) {
      const empty = new Row(skipped.line);
      for (let cell = 0; cell < count * this.#columns; cell++) this.#take(empty, 0);
      this.#rows += count;
    } else if (skipped.empty > 0) this.#doubtSkipped(skipped.line);
    else {
      const block = (this.#block ??= {
        rows: this.#rows,
        line: skipped.line,
        breaks: 0,
        regular: true,
      });
      block.regular &&= count === 1 && this.#rows === block.rows * ++block.breaks;
    }
  }

  #doubtSkipped(line: number): void {
    const keep =
      this.layout.label === undefined
        ? `, or keep it as NaN with ${this.#voice.reading.spell('missing', 'nan')}`
        : '';
    this.#doubtOnce(
      'empty',
      line,
      `this empty row is passed over, but may be missing data. Remove it${keep}.`,
    );
  }

  #noteEnd(): void {
    const block = this.#block;
    // Blank lines at even steps part the vectors of a batch.
    const even = block?.regular && this.#rows === block.rows * (block.breaks + 1) && this.#rows > 2;
    if (block && !even) this.#doubtSkipped(block.line);
    const { options, spell } = this.#voice.reading;
    const last = this.#labels.at(-1) ?? '';
    if (this.#last && options.labels === undefined && this.#rows > 1 && TOTALS.test(last)) {
      const problem = `${quote(last)} is read as one more row, but looks like totals.`;
      this.#doubtOnce(
        'totals',
        this.#last.line,
        `${problem} Remove it, or keep it with ${spell('labels', true)}.`,
      );
    }
  }

  /** Only what is to be symmetric is mirrored: a square table whose two axes name the same things. */
  #checkTriangle(pattern: Pattern): void {
    const { table, label, names } = this.layout;
    const n = this.#rows;
    const square = pattern === 'upper' || names ? n === this.#columns : true;
    const { kind } =
      names && label !== undefined ? pairLabels(this.#labels, names) : { kind: 'numbered' };
    if (!square || this.#widest > n || (kind !== 'same' && kind !== 'numbered'))
      throw this.#gap as Error;
    const { line } = table.body[Number(pattern === 'upper')];
    const at = this.layout.from + Number(pattern === 'lower');
    if (this.#voice.reading.general) {
      const problem =
        'only one triangle is filled in, and it is mirrored as in a symmetric matrix.';
      return this.#voice.doubt(line, at, `${problem} If the other cells are zeros, write them.`);
    }
    if (n > 2 || kind === 'same') return;
    const problem =
      'the missing cell is filled in from across the diagonal, as in a symmetric matrix.';
    const remedy = `Fill it in, or read it as NaN with ${this.#voice.reading.spell('missing', 'nan')}.`;
    this.#voice.doubt(line, at, `${problem} ${remedy}`);
  }
}
