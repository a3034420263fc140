// From the words of a command line to a checked request.
import { extname } from 'node:path';
import { parseArgs } from 'node:util';
import { BatchlinError, describe, invalid } from '../errors.js';
import type { ReadOptions } from '../io/reading.js';
import { checkChoice } from '../options.js';
import { PRECISIONS, type Precision } from '../plan/types.js';
import { DEVICE_ID, SWITCHES } from '../switches.js';
import { fileFlags, parseFileFlags, type Prefix } from './file-flags.js';

export const HELP = `Usage:
  batchlin cholesky IN [-o OUT]   the Cholesky factor of each matrix
  batchlin solve A B [-o OUT]     X of A X = B
  batchlin logdet IN [-o OUT]     ln det of each matrix
  batchlin doctor [--json]        what this machine offers, and a self-test

Files are .npy, .npz, Matrix Market or tables of text, gzipped or not.
Without -o, CSV goes to standard output.

Options:
  -o, --output OUT      write to OUT, in the format of its extension
  --upper               read the upper triangle; cholesky gives U with A = U'U
  --precision P         the narrowest arithmetic allowed: full, float32, float16 or float8
  --dtype T             float32 or float64; by default float64, unless the files are float32
  --jitter              add a little to the diagonal of each matrix that has no factor
  --device D            auto, cpu, cuda or cuda:N
  --no-check-symmetric  do not compare the two triangles
  --vector              solve: B is a batch of vectors, [..., n]
  --by-position         pair rows and columns as they lie, whatever their labels
  --shard I/N           take slice I of N of the batch, counting from 1
  --chunk COUNT         hold this many matrices at a time
  -h, --help
  -v, --version

How to read the files. For one file of solve, put a- or b- in front: --b-columns gain
  --header, --no-header, --header-line N    whether a table has a row of names, or which
  --labels, --no-labels, --label-column C   whether its first column is labels, or which is
  --columns C,C,...     the columns to read, by name or counting from 1
  --delimiter D         a character, tab or space
  --decimal M           . or ,
  --missing nan         read blank cells and NA as NaN
  --member NAME         which array of an .npz
`;

const FLAGS = {
  output: { type: 'string', short: 'o' },
  upper: { type: 'boolean' },
  precision: { type: 'string' },
  dtype: { type: 'string' },
  jitter: { type: 'boolean' },
  device: { type: 'string' },
  'no-check-symmetric': { type: 'boolean' },
  vector: { type: 'boolean' },
  'by-position': { type: 'boolean' },
  shard: { type: 'string' },
  chunk: { type: 'string' },
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
  version: { type: 'boolean', short: 'v' },
} as const;

const FOR_ALL = fileFlags('');
const FOR_ONE = { ...fileFlags('a-'), ...fileFlags('b-') };

const SHARED = Object.keys({ ...FLAGS, ...FOR_ALL }).filter(
  (flag) => flag !== 'vector' && flag !== 'json',
);

const COMMANDS = {
  cholesky: { operands: ['IN'], flags: SHARED },
  solve: { operands: ['A', 'B'], flags: [...SHARED, 'vector', ...Object.keys(FOR_ONE)] },
  logdet: { operands: ['IN'], flags: SHARED },
  doctor: { operands: [], flags: ['json'] },
};

type Command = keyof typeof COMMANDS;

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
  readonly command: Exclude<Command, 'doctor'>;
  readonly files: readonly JobFile[];
  /** What was said of all the files. */
  readonly reading: ReadOptions;
  readonly byPosition: boolean;
  readonly output: string | undefined;
  readonly upper: boolean;
  readonly precision: Precision;
  readonly dtype: FloatType | undefined;
  readonly jitter: boolean;
  readonly device: string;
  readonly checkSymmetric: boolean;
  readonly vector: boolean;
  readonly shard: Shard | undefined;
  readonly chunk: number | undefined;
}

export type Request =
  | Job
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
  const [name, ...paths] = positionals;
  if (values.help || name === 'help') return { command: 'help' };
  if (values.version) return { command: 'version' };

  const command = checkChoice(name, Object.keys(COMMANDS) as Command[], 'the command');
  if (!command) throw invalid('ERR_OPTION', 'the first argument', 'a command', 'none');
  const { operands, flags } = COMMANDS[command];
  const stray = Object.keys(values).find((flag) => !flags.includes(flag));
  if (stray) throw new BatchlinError('ERR_OPTION', `${command} does not take --${stray}.`);
  if (paths.length !== operands.length) {
    const [expected, received] = [operands.join(' '), paths.map(describe).join(' ')];
    throw invalid('ERR_OPTION', `the files of ${command}`, expected || 'none', received || 'none');
  }
  if (command === 'doctor') return { command, json: values.json ?? false };

  const { device = 'auto', output, shard, chunk } = values;
  if (output !== undefined) formatOf(output);
  if (!DEVICE_ID.test(device)) {
    throw invalid('ERR_OPTION', '--device', SWITCHES.device.kind.expected, describe(device));
  }
  return {
    command,
    files: paths.map((path, at) => {
      const prefix = paths.length === 1 ? '' : at === 0 ? 'a-' : 'b-';
      return { path, prefix, own: parseFileFlags(values, prefix) };
    }),
    reading: parseFileFlags(values, ''),
    byPosition: values['by-position'] ?? false,
    output,
    upper: values.upper ?? false,
    precision: checkChoice(values.precision, PRECISIONS, '--precision') ?? 'full',
    dtype: checkChoice<FloatType>(values.dtype, ['float32', 'float64'], '--dtype'),
    jitter: values.jitter ?? false,
    device,
    checkSymmetric: !values['no-check-symmetric'],
    vector: values.vector ?? false,
    shard: shard === undefined ? undefined : parseShard(shard),
    chunk: chunk === undefined ? undefined : parseChunk(chunk),
  };
}
