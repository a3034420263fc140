// Opens a job's files, and pairs A's rows, A's columns and B by their labels.
import { BatchlinError } from '../errors.js';
import type { Axis, Reading, Side } from '../io/reading.js';
import { describeDifference, isNumbered, pairLabels } from '../labels.js';
import type { Job } from './arguments.js';
import { generalAdvice } from './commands.js';
import { speller } from './file-flags.js';
import { openInput, reorder, withIntercept, type Input } from './input.js';

export type Warn = (message: string) => void;

export interface Operands {
  readonly a: Input;
  readonly b?: Input;
  /** What the rows of A are called. */
  readonly names?: string[];
}

function mismatch(subject: string, difference: string, advice = ''): BatchlinError {
  return new BatchlinError(
    'ERR_SHAPE',
    `${subject} do not have the same labels: ${difference}. Mend the labels, or give ` +
      `--by-position if the order is right as it is.${advice}`,
  );
}

/** Puts the columns in the order of the rows. Those of a general matrix may name other things. */
function pairAxes({ command, matrices }: Job, a: Input, warn: Warn): Input {
  const { rows, columns } = a.labels ?? {};
  if (!rows || !columns) return a;
  const pairing = pairLabels(rows, columns);
  if (pairing.kind === 'reordered') return reorder(a, 'columns', pairing.order);
  if (pairing.kind === 'same' || pairing.kind === 'numbered' || matrices === 'square') return a;
  const subject = `the rows and the columns of ${a.name}`;
  const difference = describeDifference(['the rows', rows], ['the columns', columns]);
  if (pairing.kind === 'different') {
    throw mismatch(subject, difference, ` ${generalAdvice(command)}`);
  }
  if (rows.length === columns.length) warn(`${subject} are paired by position: ${difference}.`);
  return a;
}

/** The lists of labels that may name the rows of A, the more telling first. */
function namesOf({ matrices }: Job, { labels }: Input): string[][] {
  const lists = [labels?.rows, matrices === 'any' ? undefined : labels?.columns].filter(
    (list) => list !== undefined,
  );
  if (lists.length < 2) return lists;
  if (isNumbered(lists[0])) return lists.reverse();
  return matrices === 'symmetric' ? lists : [lists[0]];
}

/** Puts B in the order of A. */
function pairSide(job: Job, a: Input, b: Input, axis: Axis, warn: Warn): Input {
  const theirs = b.labels?.[axis];
  if (!theirs) return b;
  // The columns of a general matrix name its unknowns, and its equations may have other names.
  const areUnknowns = (ours: string[]): boolean =>
    job.matrices === 'square' &&
    ours === a.labels?.columns &&
    (isNumbered(ours) || ['unrelated', 'numbered'].includes(pairLabels(ours, theirs).kind));
  const lists = namesOf(job, a).filter((ours) => !areUnknowns(ours));
  if (lists.length === 0) return b;
  const pairings = lists.map((ours) => pairLabels(ours, theirs));
  for (const pairing of pairings) {
    if (pairing.kind === 'same') return b;
    if (pairing.kind === 'reordered') return reorder(b, axis, pairing.order);
  }
  const [ourName, theirName] = [`the rows of ${a.name}`, `the ${axis} of ${b.name}`];
  const subject = `${ourName} and ${theirName}`;
  const difference = describeDifference([ourName, lists[0]], [theirName, theirs]);
  if (pairings[0].kind !== 'numbered') throw mismatch(subject, difference);
  if (theirs.length === lists[0].length) warn(`${subject} are paired by position: ${difference}.`);
  return b;
}

/** A flag for one file must suit that file, and a flag for all must suit one. */
function requireUsed(job: Job, inputs: Input[]): void {
  for (const [at, { name, unused }] of inputs.entries()) {
    const { own, prefix } = job.files[at];
    for (const option of unused) {
      if (option === 'dtype') continue;
      if (!(option in own) && !inputs.every((input) => input.unused.includes(option))) continue;
      const flag = speller(option in own ? prefix : '')(option, option === 'labels' || undefined);
      const kind = option === 'member' ? 'an .npz or zip archive' : 'a table of text';
      throw new BatchlinError('ERR_OPTION', `${flag} is for ${kind}, and ${name} is none.`);
    }
  }
}

/** Each file is added to `opened`, for the caller to close. */
export async function openOperands(job: Job, opened: Input[], warn: Warn): Promise<Operands> {
  async function open(at: number, side?: Side): Promise<Input> {
    const { path, own, prefix } = job.files[at];
    const dtype = job.dtype === 'float32' ? job.dtype : undefined;
    const options = { ...job.reading, ...own, dtype };
    const general = job.matrices !== 'symmetric';
    const reading: Reading = { options, side, general, spell: speller(prefix), doubts: [] };
    const input = await openInput(path, reading);
    opened.push(input);
    // A doubt about an axis's length is settled if the length is what the job needs.
    const [rows, columns] = input.shape;
    const square = rows === columns && job.matrices !== 'any';
    const fitting = side
      ? { [side.axis]: { rows, columns }[side.axis] === side.length }
      : { rows: square, columns: square };
    for (const { message, axis } of reading.doubts) if (!axis || !fitting[axis]) warn(message);
    return input;
  }

  let a = await open(0);
  if (!job.byPosition && job.matrices !== 'any') a = pairAxes(job, a, warn);
  if (job.intercept && a.shape.length > 1) a = withIntercept(a);
  const names = namesOf(job, a).at(0);
  let b: Input | undefined;
  if (job.files.length > 1) {
    const axis = job.vector ? 'columns' : 'rows';
    b = await open(1, { axis, length: a.shape.at(-2) ?? 0, labels: names });
    const fits = job.matrices === 'any' || a.shape.at(-1) === a.shape.at(-2);
    if (!job.byPosition && fits) b = pairSide(job, a, b, axis, warn);
  }
  requireUsed(job, opened);
  return { a, b, names };
}
