// The benchmark's command line.
import { parseArgs } from 'node:util';

import type { Switches } from 'batchlin';

import { rhoBounds } from '../test/support/contract.js';
import { CONTESTS } from './ab/contests.js';
import { parseSize, type Size } from './decompositions/shapes.js';
import type { Float } from './products/inputs.js';
import { parseTuning, type Tuning } from './products/tuning.js';

export const usage = (groups: string): string => `Usage: npm run bench -- [filter ...] [options]

${groups}

  --device D        cpu or cuda; the first GPU if there is one
  --dtype T         float32 (default) or float64; for everyday work also float16. That, drawn,
                    general and spectra take all their types by default
  --precision LIST  full (default), float32, float16, float8
  --route LIST      a route, a variant of test/support/variants.ts, or a route with changes to
                    its plan, such as blocked:panelTiles=8:cublasLt=false
  --plan LIST       for linear, matmul, experts and products, routes to time side by side, with changes
                    to their plans, such as planned,gemv,tensor:tokens=16:splits=4; for triangular, routes
  --rows LIST       for linear, the values of M; 1,4,16,64,512 by default. For experts, the
                    tokens of the rows without a peer
  --ab SWITCH       time a few calls with each of two values of a switch of docs/switches.md
  --no-peer         time batchlin alone
  --json [FILE]     also write the results as JSON; without FILE to stdout, and the table to stderr
  --sweep           time every route, or those of --route, on the filters' shapes or on each pair of
  --sizes LIST        these orders and
  --batches LIST      these batches

For everyday work, general and spectra (see bench/README.md):
  --seed N          draws the shapes, also for drawn; 1 by default
  --only PATTERN    only the rows whose name matches this regular expression
  --scale F         multiplies the work of every row; for drawn, the largest batch
  --shapes LIST     for general and spectra, rows of your own, such as 64x300,8x900x300
  --steps           also print the device time of each step of a job
  --peer NAME       pytorch or numpy; by default the first on a GPU and the second on the CPU

BATCHLIN_PYTHON names the Python that runs the peers; python3 by default.
The exit code is 1 if any result breaks the accuracy contract, or any measurement fails.`;

export interface Options {
  filters: string[];
  device: 'auto' | 'cpu' | 'cuda';
  dtype?: Float;
  precisions: string[];
  route?: string;
  tunings: Tuning[];
  rows?: number[];
  ab?: keyof Switches;
  peers: boolean;
  /** A file, or '-' for stdout. */
  json?: string;
  sweep: boolean;
  sizes?: number[];
  batches?: number[];
  seed: number;
  only?: RegExp;
  scale: number;
  shapes?: Size[];
  steps: boolean;
  peer?: 'pytorch' | 'numpy';
  help: boolean;
}

export function choice<T extends string>(name: string, value: string, allowed: readonly T[]): T {
  const found = allowed.find((one) => one === value);
  if (!found) throw new Error(`--${name} takes ${allowed.join(', ')}, not "${value}"`);
  return found;
}

function optionalChoice<T extends string>(
  name: string,
  value: string | undefined,
  allowed: readonly T[],
): T | undefined {
  return value === undefined ? undefined : choice(name, value, allowed);
}

function seedOf(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new Error(`--seed takes a whole number of up to nine digits, not "${text}"`);
}

function scaleOf(text: string): number {
  const scale = Number(text);
  if (scale > 0 && Number.isFinite(scale)) return scale;
  throw new Error(`--scale takes a positive number, not "${text}"`);
}

function counts(name: string, list: string | undefined): number[] | undefined {
  if (list !== undefined && !/^[1-9]\d*(,[1-9]\d*)*$/.test(list)) {
    throw new Error(`--${name} takes a list such as 1,4,16, not "${list}"`);
  }
  return list?.split(',').map(Number);
}

export function parseOptions(words: string[]): Options {
  // parseArgs has no optional values, so a bare --json is given one.
  const args = words.map((word, i) => {
    const bare = word === '--json' && !/^-$|[./]/.test(words[i + 1] ?? '');
    return bare ? '--json=-' : word;
  });
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      device: { type: 'string', default: 'auto' },
      dtype: { type: 'string' },
      precision: { type: 'string', default: 'full' },
      route: { type: 'string' },
      plan: { type: 'string', default: 'planned' },
      rows: { type: 'string' },
      ab: { type: 'string' },
      'no-peer': { type: 'boolean', default: false },
      json: { type: 'string' },
      sweep: { type: 'boolean', default: false },
      sizes: { type: 'string' },
      batches: { type: 'string' },
      seed: { type: 'string', default: '1' },
      only: { type: 'string' },
      scale: { type: 'string', default: '1' },
      shapes: { type: 'string' },
      steps: { type: 'boolean', default: false },
      peer: { type: 'string' },
      help: { type: 'boolean', default: false },
    },
  });
  const switches = Object.keys(CONTESTS) as (keyof Switches)[];
  return {
    filters: positionals,
    device: choice('device', values.device, ['auto', 'cpu', 'cuda']),
    dtype: optionalChoice('dtype', values.dtype, ['float16', 'float32', 'float64']),
    precisions: values.precision
      .split(',')
      .map((one) => choice('precision', one, Object.keys(rhoBounds))),
    route: values.route,
    tunings: values.plan.split(',').map(parseTuning),
    rows: counts('rows', values.rows),
    ab: optionalChoice('ab', values.ab, switches),
    peers: !values['no-peer'],
    json: values.json,
    sweep: values.sweep,
    sizes: counts('sizes', values.sizes),
    batches: counts('batches', values.batches),
    seed: seedOf(values.seed),
    only: values.only === undefined ? undefined : new RegExp(values.only),
    scale: scaleOf(values.scale),
    shapes: values.shapes?.split(',').map(parseSize),
    steps: values.steps,
    peer: optionalChoice('peer', values.peer, ['pytorch', 'numpy']),
    help: values.help,
  };
}
