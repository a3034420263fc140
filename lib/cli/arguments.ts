// From the words of a command line to a checked request.
import { extname } from 'node:path';
import { parseArgs } from 'node:util';
import { BatchlinError, describe, invalid } from '../errors.js';
import type { ReadOptions } from '../io/reading.js';
import { checkChoice } from '../options.js';
import { PRECISIONS, type Precision } from '../plan/types.js';
import { DEVICE_ID, SWITCHES } from '../switches.js';
import { COMMANDS, type Command, type CommandName } from './commands.js';
import { fileFlags, parseFileFlags, type Prefix } from './file-flags.js';

const FLAGS = {
  output: { type: 'string', short: 'o' },
  upper: { type: 'boolean' },
  precision: { type: 'string' },
  dtype: { type: 'string' },
  jitter: { type: 'boolean' },
  device: { type: 'string' },
  'no-check-symmetric': { type: 'boolean' },
  general: { type: 'boolean' },
  'min-rcond': { type: 'string' },
  vector: { type: 'boolean' },
  result: { type: 'string' },
  full: { type: 'boolean' },
  intercept: { type: 'boolean' },
  ridge: { type: 'string' },
  rcond: { type: 'string' },
  'by-position': { type: 'boolean' },
  shard: { type: 'string' },
  chunk: { type: 'string' },
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const;

const FOR_ALL = fileFlags('');
const FOR_ONE = { ...fileFlags('a-'), ...fileFlags('b-') };

const SHARED = [
  'output',
  'dtype',
  'device',
  'by-position',
  'shard',
  'chunk',
  ...Object.keys(FOR_ALL),
];
const NAMES = [...Object.keys(COMMANDS).filter((name) => !name.includes(' ')), 'join', 'doctor'];

export type FloatType = 'float32' | 'float64';

export interface Shard {
  /** From 1. */
  readonly index: number;
  readonly count: number;
}

export interface JobFile {
  readonly path: string;
  /** Of the flags that are for this file alone, and what those said. */
  readonly prefix: Prefix;
  readonly own: ReadOptions;
}

/** A request for arithmetic on files. */
export interface Job {
  readonly command: CommandName;
  readonly matrices: Command['matrices'];
  readonly files: readonly JobFile[];
  /** What was said of all the files. */
  readonly reading: ReadOptions;
  readonly byPosition: boolean;
  readonly output: string | undefined;
  /** The one to give, of several results. Without it an .npz takes them all. */
  readonly result: string | undefined;
  readonly upper: boolean;
  readonly precision: Precision;
  readonly dtype: FloatType | undefined;
  readonly jitter: boolean;
  readonly device: string;
  readonly checkSymmetric: boolean;
  readonly minRcond: number;
  readonly vector: boolean;
  readonly full: boolean;
  readonly intercept: boolean;
  readonly ridge: number | undefined;
  readonly rcond: number | undefined;
  readonly shard: Shard | undefined;
  readonly chunk: number | undefined;
}

export interface Joining {
  readonly command: 'join';
  readonly paths: readonly string[];
  readonly output: string | undefined;
}

export type Request =
  | Job
  | Joining
  | { readonly command: 'doctor'; readonly json: boolean }
  | { readonly command: 'help' }
  | { readonly command: 'version' };

function parseShard(text: string): Shard {
  const [index, count] = /^(\d{1,9})\/(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [0, 0];
  if (index >= 1 && index <= count) return { index, count };
  throw invalid('ERR_OPTION', '--shard', 'I/N with I from 1 to N', describe(text));
}

function parseChunk(text: string): number {
  if (/^[1-9]\d{0,14}$/.test(text)) return Number(text);
  throw invalid('ERR_OPTION', '--chunk', 'a positive integer', describe(text));
}

function parseAmount(text: string | undefined, flag: string, most = Infinity): number | undefined {
  if (text === undefined) return text;
  const amount = /^[\d.]/.test(text) ? Number(text) : NaN;
  if (Number.isFinite(amount) && amount <= most) return amount;
  const expected = most < Infinity ? `a number from 0 to ${most}` : 'a number from 0 up';
  throw invalid('ERR_OPTION', flag, expected, describe(text));
}

function requireFitting(
  command: string,
  { operands, flags }: Pick<Command, 'operands' | 'flags'>,
  given: string[],
  paths: string[],
): void {
  const stray = given.find((flag) => !flags.includes(flag));
  if (stray) {
    const unless = command === 'solve' && stray === 'min-rcond' ? ' without --general' : '';
    throw new BatchlinError('ERR_OPTION', `${command} does not take --${stray}${unless}.`);
  }
  if (paths.length !== operands.length) {
    const [expected, received] = [operands.join(' '), paths.map(describe).join(' ')];
    throw invalid('ERR_OPTION', `the files of ${command}`, expected || 'none', received || 'none');
  }
}

export function formatOf(output: string): string | undefined {
  const formats = ['.npy', '.mtx', '.csv', '.tsv', '.npz'];
  return checkChoice(extname(output).toLowerCase(), formats, 'the extension of OUT');
}

/** Whatever it throws is a mistake in `argv`. */
export function parseRequest(argv: readonly string[]): Request {
  const { values, positionals } = parseArgs({
    args: [...argv],
    options: { ...FOR_ALL, ...FOR_ONE, ...FLAGS },
    allowPositionals: true,
  });
  const [word, ...paths] = positionals;
  if (values.help || word === 'help') return { command: 'help' };
  if (values.version) return { command: 'version' };

  const name = checkChoice(word, NAMES, 'the command');
  if (!name) throw invalid('ERR_OPTION', 'the first argument', 'a command', 'none');
  if (name === 'doctor') {
    requireFitting(name, { operands: [], flags: ['json'] }, Object.keys(values), paths);
    return { command: name, json: values.json ?? false };
  }
  if (name === 'join') {
    const operands = paths.length > 0 ? paths : ['SHARD...'];
    requireFitting(name, { operands, flags: ['output'] }, Object.keys(values), paths);
    if (values.output !== undefined) formatOf(values.output);
    return { command: name, paths, output: values.output };
  }
  const command = (name === 'solve' && values.general ? 'solve --general' : name) as CommandName;
  const { operands, matrices, results = [], ...own }: Command = COMMANDS[command];
  const flags = [...SHARED, ...own.flags, ...(operands.length > 1 ? Object.keys(FOR_ONE) : [])];
  requireFitting(command, { operands, flags }, Object.keys(values), paths);

  const { device = 'auto', output, shard, chunk, intercept = false } = values;
  const takesAll = output !== undefined && formatOf(output) === '.npz';
  const ridge = parseAmount(values.ridge, '--ridge');
  if (intercept && ridge) {
    const remedy = 'Centre the columns of X and Y instead, or give X its own column of ones.';
    throw new BatchlinError('ERR_OPTION', `--ridge would shrink the --intercept too. ${remedy}`);
  }
  if (!DEVICE_ID.test(device)) {
    throw invalid('ERR_OPTION', '--device', SWITCHES.device.kind.expected, describe(device));
  }
  return {
    command,
    matrices,
    files: paths.map((path, at) => {
      const prefix = paths.length === 1 ? '' : at === 0 ? 'a-' : 'b-';
      return { path, prefix, own: parseFileFlags(values, prefix) };
    }),
    reading: parseFileFlags(values, ''),
    byPosition: values['by-position'] ?? false,
    output,
    result: checkChoice(values.result, results, '--result') ?? (takesAll ? undefined : results[0]),
    upper: values.upper ?? false,
    precision: checkChoice(values.precision, PRECISIONS, '--precision') ?? 'full',
    dtype: checkChoice<FloatType>(values.dtype, ['float32', 'float64'], '--dtype'),
    jitter: values.jitter ?? false,
    device,
    checkSymmetric: !values['no-check-symmetric'],
    minRcond: parseAmount(values['min-rcond'], '--min-rcond', 1) ?? 0,
    vector: values.vector ?? false,
    full: values.full ?? false,
    intercept,
    ridge,
    rcond: parseAmount(values.rcond, '--rcond'),
    shard: shard === undefined ? undefined : parseShard(shard),
    chunk: chunk === undefined ? undefined : parseChunk(chunk),
  };
}
