// The benchmark's command line.
import { parseArgs } from 'node:util';

import type { Switches } from 'batchlin';

import { rhoBounds } from '../test/support/contract.js';
import type { FloatType } from '../test/support/oracle.js';
import { CONTESTS } from './ab/contests.js';
import { parseTuning, type Tuning } from './products/tuning.js';

export const USAGE = `Usage: npm run bench -- [filter ...] [options]

A filter is a shape, such as 64x300 for 64 matrices of order 300, or a group:
  on a GPU     grid, off-grid (against cuSOLVER), tiny (against a copy), edge (n+1 against n)
  on the CPU   small, medium, large (against OpenBLAS and ml-matrix)

These groups time whole float32 calls by the clock; on the CPU only by name, and on small shapes:
  host         host to host, plain and pinned, against PyTorch (run by BATCHLIN_PYTHON, or python3)
  latency      one awaited 32 x 32 call
  stall        the longest stall of the event loop during asynchronous calls
  scaling      ten times the batch against one times
  placement    the CPU against the GPU, and which of them 'auto' picks; always only by name

These time matrix products in device time; on the CPU likewise only by name, and on small shapes:
  linear       quantised weights, against FP16 weights in PyTorch (cuBLAS)
  matmul       dense products, against PyTorch without TF32, and tiny ones against a copy
  experts      a mixture-of-experts layer and topK, against PyTorch and a copy; --rows and --plan
               set the tokens and routes of the rows without a peer

These time what is done with a factor, in the same way; "solves" stands for all five:
  solveSpd         float32, one right-hand side, on the off-grid shapes, against PyTorch
  choleskySolve    many right-hand sides, against PyTorch
  refined          float64 solveSpd at 'full' and through 'float32', against cuSOLVER
  choleskyInverse  against PyTorch
  choleskyUpdate   against factoring again

  --device D        cpu or cuda; the first GPU if there is one
  --dtype T         float32 (default) or float64
  --precision LIST  full (default), float32, float16, float8
  --route LIST      a route, a variant of test/support/variants.ts, or a route with changes to
                    its plan, such as blocked:panelTiles=8:cublasLt=false
  --plan LIST       for linear and matmul, routes to time side by side, with changes to their plans,
                    such as planned,gemv,tensor:tokens=16:splits=4
  --rows LIST       for linear, the values of M; 1,4,16,64,512 by default
  --ab SWITCH       time a few calls with each of two values of a switch of docs/switches.md
  --no-peer         time batchlin alone
  --json [FILE]     also write the results as JSON; without FILE to stdout, and the table to stderr
  --sweep           time every route, or those of --route, on the filters' shapes or on each pair of
  --sizes LIST        these orders and
  --batches LIST      these batches

The exit code is 1 if any result breaks the accuracy contract, or any measurement fails.`;

export interface Options {
  filters: string[];
  device: 'auto' | 'cpu' | 'cuda';
  dtype: FloatType;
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
  help: boolean;
}

export function choice<T extends string>(name: string, value: string, allowed: readonly T[]): T {
  const found = allowed.find((one) => one === value);
  if (!found) throw new Error(`--${name} takes ${allowed.join(', ')}, not "${value}"`);
  return found;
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
      dtype: { type: 'string', default: 'float32' },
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
      help: { type: 'boolean', default: false },
    },
  });
  const switches = Object.keys(CONTESTS) as (keyof Switches)[];
  return {
    filters: positionals,
    device: choice('device', values.device, ['auto', 'cpu', 'cuda']),
    dtype: choice('dtype', values.dtype, ['float32', 'float64']),
    precisions: values.precision
      .split(',')
      .map((one) => choice('precision', one, Object.keys(rhoBounds))),
    route: values.route,
    tunings: values.plan.split(',').map(parseTuning),
    rows: counts('rows', values.rows),
    ab: values.ab === undefined ? undefined : choice('ab', values.ab, switches),
    peers: !values['no-peer'],
    json: values.json,
    sweep: values.sweep,
    sizes: counts('sizes', values.sizes),
    batches: counts('batches', values.batches),
    help: values.help,
  };
}
