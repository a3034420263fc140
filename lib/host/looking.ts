// Host data as nested arrays, and as text.
import { getHeapStatistics } from 'node:v8';
import { BatchlinError, describe, invalid } from '../errors.js';
import { checkCount, checkOptions } from '../options.js';
import { runSync, type Steps } from '../runtime/steps.js';
import { elementsOf, formatShape, type Shape } from '../shape.js';
import { isTensor } from '../tensor-checks.js';
import { fromFloat16 } from './float16.js';
import { Pacer, refuseElement, ROW_COST } from './copying.js';
import { toSource, type Row, type Source } from './source.js';
import type { HostInput } from './types.js';

/** An array for each axis, and so a plain number for a scalar. */
export type Nested = number | Nested[];

export interface FormatOptions {
  /** Significant digits, from 1 to 17. 6 by default. */
  digits?: number;
  /** The entries that are shown at each end of a long axis. 3 by default; Infinity shows all. */
  edge?: number;
}

/** V8 keeps a longer array as a hash table. */
const LONGEST_ARRAY = 2 ** 25;
/** On V8's heap. */
const NUMBER_BYTES = 8;
const ARRAY_BYTES = 56;
/** Less than this is not worth asking V8 about. */
const SMALL_BYTES = 2 ** 20;

/** An axis up to this long is always shown whole. */
const SHORT_AXIS = 10;
const MOST_SHOWN = 2 ** 20;
const GAP = -1;

function hostSource(array: unknown, remedy: string): Source {
  if (!isTensor(array)) return toSource(array, 'array');
  throw invalid('ERR_DTYPE', 'array', 'host data', `a tensor; use \`${remedy}\``);
}

function numberAt(source: Source, row: Row, index: Shape, column: number): number {
  const element = row.values[row.start + column * row.step];
  if (typeof element !== 'number') refuseElement(source, [...index, column], element, source.dtype);
  return source.dtype === 'float16' ? fromFloat16(element) : element;
}

/** A full heap would end the process. */
export function requireNestable(shape: Shape): void {
  let bytes = NUMBER_BYTES * elementsOf(shape);
  shape.forEach((_, axis) => (bytes += ARRAY_BYTES * elementsOf(shape.slice(0, axis))));
  if (bytes < SMALL_BYTES) return;
  const room = getHeapStatistics().total_available_size / 2;
  if (bytes <= room && shape.every((size) => size <= LONGEST_ARRAY)) return;
  throw new BatchlinError(
    'ERR_OUT_OF_MEMORY',
    `Nested arrays of shape ${formatShape(shape)} are too large: they may take half of the free ` +
      `JavaScript heap, with axes of up to ${LONGEST_ARRAY}. Use the flat data, or a slice.`,
  );
}

export function* nest(source: Source, index: Shape = [], pacer = new Pacer()): Steps<Nested> {
  const { shape } = source;
  if (shape.length === 0) return numberAt(source, source.row(index), index, 0);
  const entries = new Array<Nested>(shape[index.length]);
  const row = index.length === shape.length - 1 ? source.row(index) : undefined;
  for (let at = 0; at < entries.length; at++) {
    entries[at] = row
      ? numberAt(source, row, index, at)
      : yield* nest(source, [...index, at], pacer);
    if (pacer.due(row ? 1 : ROW_COST)) yield* pacer.pause();
  }
  return entries;
}

/** Host data as nested arrays of numbers, or a scalar as its number. */
export function toArray<T extends Nested = Nested>(array: HostInput): T {
  const source = hostSource(array, 'await tensor.toArray()');
  requireNestable(source.shape);
  return runSync(nest(source)) as T;
}

/** What comes before the decimal point, and the rest. */
function spell(value: number, digits: number): [string, string] {
  const size = Math.abs(value);
  let text = Object.is(value, -0) ? '-0' : String(value);
  if (Number.isFinite(value) && !(Number.isInteger(value) && size < 2 ** 32)) {
    const rounded = Number(value.toPrecision(digits));
    const plain = size >= 1e-4 && size < 10 ** digits;
    // Rounding the largest numbers up would overflow.
    text = plain ? String(rounded) : value.toExponential(digits - 1).replace(/\.?0*e/, 'e');
  }
  const point = text.search(/[.e]|$/);
  return [text.slice(0, point), text.slice(point)];
}

/** For each axis, the indices that are shown, with GAP where others are left out. */
function shownOf(shape: Shape, edge: unknown): number[][] {
  if (edge !== Infinity && !(Number.isInteger(edge) && (edge as number) > 0)) {
    throw invalid('ERR_OPTION', 'edge', 'a positive integer or Infinity', describe(edge));
  }
  const ends = edge as number;
  const counts = shape.map((size) => (size > Math.max(SHORT_AXIS, 2 * ends) ? 2 * ends + 1 : size));
  if (elementsOf(counts.map((count) => count || 1)) > MOST_SHOWN) {
    const received = `shape ${formatShape(shape)} with an edge of ${ends}`;
    throw invalid('ERR_SHAPE', 'what format shows', `at most ${MOST_SHOWN} entries`, received);
  }
  return counts.map((count, axis) =>
    Array.from({ length: count }, (_, at) => {
      if (count === shape[axis] || at < ends) return at;
      return at === ends ? GAP : shape[axis] - count + at;
    }),
  );
}

/** Host data as text: a row to a line, decimal points aligned, and long axes elided. */
export function format(array: HostInput, options?: FormatOptions): string {
  const { digits = 6, edge = 3 } = checkOptions(options, ['digits', 'edge'], 'format');
  const precision = checkCount(digits, 17, 'digits');
  const source = hostSource(array, 'format(await tensor.read())');
  const shown = shownOf(source.shape, edge);
  const widths = [0, 0];

  function layOut(index: Shape): string {
    const depth = shown.length - index.length;
    const row = depth <= 1 ? source.row(index) : undefined;
    function entry(at: number): string {
      if (at === GAP) return '...';
      if (!row) return layOut([...index, at]);
      const parts = spell(numberAt(source, row, index, at), precision);
      parts.forEach(({ length }, side) => (widths[side] = Math.max(widths[side], length)));
      return parts[0].padStart(widths[0]) + parts[1].padEnd(widths[1]);
    }
    if (depth === 0) return entry(0);
    const between = row ? ' ' : '\n'.repeat(depth - 1) + ' '.repeat(index.length + 1);
    return `[${shown[index.length].map(entry).join(`,${between}`)}]`;
  }
  // The first pass finds the widths.
  layOut([]);
  return layOut([]);
}
