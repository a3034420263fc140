// The names of a table's rows and columns, and how a cell keeps one from a spreadsheet's guesses.
import { describe, invalid } from '../errors.js';
import type { Shape } from '../shape.js';

/** Each is there if the file has it. */
export interface Labels {
  rows?: string[];
  columns?: string[];
}

/** pandas gives this name to a blank corner that it reads, and then writes it. */
export const UNNAMED = 'Unnamed: 0';

/** What is taken for a date (SEPT2, Mar-24), a truth value, a number, a gap or a blank corner. */
const NOT_TEXT = [
  /^(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\s./-]*\d[\d\s,./:-]*$/i,
  /^(true|false|nan?|n\/a|inf|infinity)$/i,
  /^Unnamed: 0$/,
];

/** An apostrophe marks text. Formulas, numbers and most dates start with something not a letter. */
export function cellOfLabel(label: string): string {
  const plain =
    /^\p{L}/u.test(label) && label === label.trim() && !NOT_TEXT.some((form) => form.test(label));
  const text = plain ? label : `'${label}`;
  return /[",;\t\r\n]|\s$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function labelOfCell(cell: string): string {
  return cell.replace(/^'/, '');
}

/** Whether `cells` are `first`, `first` + 1 and so on, as the default labels of pandas and R are. */
export function countFrom(first: number, cells: readonly string[]): boolean {
  return cells.length > 0 && cells.every((cell, at) => cell === String(first + at));
}

export function checkLabels(labels: unknown, [rows, columns]: Shape): Labels {
  if (labels === undefined) return {};
  if (typeof labels !== 'object' || labels === null || Array.isArray(labels)) {
    throw invalid('ERR_OPTION', 'labels', '{ rows, columns }', describe(labels));
  }
  for (const [axis, count] of Object.entries({ rows, columns })) {
    const names = (labels as Record<string, unknown>)[axis];
    if (names === undefined) continue;
    const strings =
      Array.isArray(names) && [...(names as unknown[])].every((name) => typeof name === 'string');
    if (strings && names.length === count) continue;
    const code = strings ? 'ERR_SHAPE' : 'ERR_OPTION';
    throw invalid(code, `labels.${axis}`, `an array of ${count} strings`, describe(names));
  }
  return labels;
}
