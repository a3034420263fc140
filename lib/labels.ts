// Pairs two lists of labels that should name the same things, and says how they differ.
import { BatchlinError, describe } from './errors.js';

type Names = readonly string[];

export type Pairing =
  /** `same`: in the same order. `numbered`: one list only counts, and so names nothing. */
  | { readonly kind: 'same' | 'numbered' }
  /** `order[i]` is where the second list has the first's label i. */
  | { readonly kind: 'reordered'; readonly order: number[] }
  | { readonly kind: 'different' | 'unrelated' };

/** What pandas, R, MATLAB and spreadsheets put in place of names. */
const NUMBERED = /^(?:V|X|Var|Column ?|\[,?)?(\d+)(?:,?\])?$/;
const LISTED = 5;

export function isNumbered(labels: Names): boolean {
  const numberOf = (label: string): number => Number(NUMBERED.exec(label)?.[1]);
  const first = numberOf(labels[0]);
  return first <= 1 && labels.every((label, at) => numberOf(label) === first + at);
}

/** Case, spacing and the way that accents are stored make no other label. */
export function foldLabel(label: string): string {
  return label.normalize('NFC').trim().replace(/\s+/g, ' ').toLowerCase();
}

/** What R's read.csv makes of a column's name: BRK-B becomes BRK.B, and 7203 becomes X7203. */
function asInR(label: string): string {
  return label.replace(/^(?!\p{L}|\.(?!\d))/u, 'X').replace(/[^\p{L}\p{N}._]/gu, '.');
}

function pairExactly(ours: Names, theirs: Names): Pairing | undefined {
  if (ours.every((label, at) => label === theirs[at])) return { kind: 'same' };
  const places = new Map(theirs.map((label, at) => [label, at]));
  const order = ours.map((label) => places.get(label) ?? -1);
  const whole = !order.includes(-1) && new Set(order).size === order.length;
  return whole ? { kind: 'reordered', order } : undefined;
}

export function pairLabels(ours: Names, theirs: Names): Pairing {
  const paired =
    ours.length === theirs.length &&
    (pairExactly(ours, theirs) ??
      pairExactly(ours.map(foldLabel), theirs.map(foldLabel)) ??
      pairExactly(ours.map(asInR), theirs) ??
      pairExactly(ours, theirs.map(asInR)));
  if (paired) return paired;
  const known = new Set(ours.map(foldLabel));
  const related = theirs.some((label) => known.has(foldLabel(label)));
  // 0, 1, 2 and 1, 2, 3 have labels in common only by chance. 1, 2, 3 and 1, 2, 4 do not.
  const numbered = [ours, theirs].filter(isNumbered).length;
  if (numbered > Number(related)) return { kind: 'numbered' };
  return { kind: related ? 'different' : 'unrelated' };
}

function listOf(labels: Names): string {
  const more = labels.length > LISTED ? ` and ${labels.length - LISTED} more` : '';
  return labels.slice(0, LISTED).map(describe).join(', ') + more;
}

/** For lists that are not the same. Each comes with its name, such as 'the rows of b'. */
export function describeDifference(
  [ourName, ours]: [string, Names],
  [theirName, theirs]: [string, Names],
): string {
  const only = (name: string, labels: Names, others: Names): string[] => {
    const known = new Set(others.map(foldLabel));
    const own = labels.filter((label) => !known.has(foldLabel(label)));
    return own.length > 0 ? [`only ${name} have ${listOf(own)}`] : [];
  };
  const parts = [...only(ourName, ours, theirs), ...only(theirName, theirs, ours)];
  if (parts.length > 0) return parts.join(', and ');
  for (const [name, labels] of [
    [ourName, ours],
    [theirName, theirs],
  ] as const) {
    const seen = new Set<string>();
    const repeated = labels.find((label) => seen.size === seen.add(foldLabel(label)).size);
    if (repeated !== undefined) return `${name} have ${describe(repeated)} more than once`;
  }
  const at = ours.findIndex((label, place) => foldLabel(label) !== foldLabel(theirs[place]));
  return `${theirName} have ${describe(theirs[at])} where ${ourName} have ${describe(ours[at])}`;
}

/** The labels that readMatrix has put on a host array. */
function labelsOf(value: unknown, axis: 'rows' | 'columns'): Names | undefined {
  const names = (value as { labels?: Record<string, unknown> } | null)?.labels?.[axis];
  return Array.isArray(names) && names.every((name) => typeof name === 'string')
    ? names
    : undefined;
}

/** A call works by position, so it refuses a matrix and a right-hand side whose labels disagree. */
export function requirePaired(a: unknown, b?: unknown, options?: unknown): void {
  const [rows, columns] = [labelsOf(a, 'rows'), labelsOf(a, 'columns')];
  if (!rows && !columns) return;
  function check(lists: [string, Names][], other: [string, Names], mayBeUnrelated: boolean): void {
    const kinds = lists.map(([, labels]) => pairLabels(labels, other[1]).kind);
    if (kinds.includes('same') || lists[0][1].length !== other[1].length) return;
    const difference = describeDifference(lists[0], other);
    const subject = `${lists[0][0]} and ${other[0]}`;
    if (kinds.every((kind) => kind === 'numbered' || (mayBeUnrelated && kind === 'unrelated'))) {
      // An axis of a that only counts leaves the naming to the other.
      if (mayBeUnrelated && kinds[0] === 'numbered') return;
      return process.emitWarning(
        `${subject} are paired by position: ${difference}.`,
        'BatchlinWarning',
      );
    }
    throw new BatchlinError(
      'ERR_SHAPE',
      `Expected ${subject} to have the same labels in the same order, but ${difference}. ` +
        'To pair them by position, pass { data, shape } alone.',
    );
  }
  const lists = Object.entries({ 'the rows of a': rows, 'the columns of a': columns }).filter(
    (entry): entry is [string, Names] => entry[1] !== undefined,
  );
  if (lists.length === 2) check([lists[0]], lists[1], true);
  if (lists.length === 2 && isNumbered(lists[0][1])) lists.reverse();
  const axis = (options as { vector?: unknown } | null)?.vector === true ? 'columns' : 'rows';
  const sides = labelsOf(b, axis);
  if (sides) check(lists, [`the ${axis} of b`, sides], false);
}
