// The benchmark's command line.
import { writeFileSync } from 'node:fs';
import { parseArgs } from 'node:util';

import { openDevice } from 'batchlin';

import { rhoBounds } from '../test/support/contract.js';
import { parseVariant, planned, routes } from '../test/support/variants.js';
import { compare, comparesWithPeers, messageOf } from './compare.js';
import { openPeers } from './peers.js';
import {
  formatHeading,
  formatRow,
  formatSummary,
  type Report,
  type Row,
  summarise,
} from './report.js';
import { selectCases } from './shapes.js';
import { sweep, sweepShapes } from './sweep.js';
import { isGpu, type Setup } from './workload.js';

const USAGE = `Usage: npm run bench -- [filter ...] [options]

A filter is a shape, such as 64x300 for 64 matrices of order 300, or a group:
  on a GPU     grid, off-grid (against cuSOLVER), tiny (against a copy), edge (n+1 against n)
  on the CPU   small, medium, large (against OpenBLAS and ml-matrix)

  --device D        cpu or cuda; the first GPU if there is one
  --dtype T         float32 (default) or float64
  --precision LIST  full (default), float16, float8
  --route LIST      a route, a variant of test/support/variants.ts, or a route with changes to
                    its plan, such as blocked:panelTiles=8:cublasLt=false
  --no-peer         time batchlin alone
  --json [FILE]     also write the results as JSON; without FILE to stdout, and the table to stderr
  --sweep           time every route, or those of --route, on the filters' shapes or on each pair of
  --sizes LIST        these orders and
  --batches LIST      these batches

The exit code is 1 if any result breaks the accuracy contract.`;

/** parseArgs has no optional values, so a bare --json is given one. */
const args = process.argv.slice(2).map((arg, i, all) => {
  const bare = arg === '--json' && !/^-$|[./]/.test(all[i + 1] ?? '');
  return bare ? '--json=-' : arg;
});

const { values: options, positionals: filters } = parseArgs({
  args,
  allowPositionals: true,
  options: {
    device: { type: 'string', default: 'auto' },
    dtype: { type: 'string', default: 'float32' },
    precision: { type: 'string', default: 'full' },
    route: { type: 'string' },
    'no-peer': { type: 'boolean' },
    json: { type: 'string' },
    sweep: { type: 'boolean' },
    sizes: { type: 'string' },
    batches: { type: 'string' },
    help: { type: 'boolean' },
  },
});

const print = options.json === '-' ? console.error : console.log;

function choice<T extends string>(name: string, value: string, allowed: readonly T[]): T {
  const found = allowed.find((one) => one === value);
  if (!found) throw new Error(`--${name} takes ${allowed.join(', ')}, not "${value}"`);
  return found;
}

function counts(name: 'sizes' | 'batches'): number[] | undefined {
  const list = options[name];
  if (list !== undefined && !/^[1-9]\d*(,[1-9]\d*)*$/.test(list)) {
    throw new Error(`--${name} takes a list such as 1,4,16, not "${list}"`);
  }
  return list?.split(',').map(Number);
}

function kindOf({ device }: Setup): 'cpu' | 'cuda' {
  return isGpu(device) ? 'cuda' : 'cpu';
}

function titleOf({ device }: Setup): string {
  const { name, threads, simd } = device.facts;
  return isGpu(device) ? name : `${name}, ${threads} threads, ${simd}`;
}

async function runSweep(setup: Setup, precisions: string[]): Promise<object> {
  const kind = kindOf(setup);
  const variants = options.route?.split(',').map(parseVariant) ?? routes[kind];
  const shapes =
    filters.length > 0
      ? selectCases(kind, filters).map(({ batch, n }) => ({ batch, n }))
      : sweepShapes(setup, counts('sizes'), counts('batches'));
  const sweeps = [];
  for (const precision of precisions) {
    const rows = await sweep(setup, shapes, variants, precision, print);
    if (rows.some((row) => Object.keys(row.failures).length > 0)) process.exitCode = 1;
    sweeps.push({ precision, rows });
  }
  return { device: titleOf(setup), dtype: setup.dtype, sweeps };
}

async function runComparison(setup: Setup, precisions: string[]): Promise<Report> {
  if (options.route?.includes(',')) throw new Error('--route takes a list only with --sweep');
  const variant = options.route ? parseVariant(options.route) : planned;
  const methods = precisions.map((precision) => ({ variant, precision }));
  const cases = selectCases(kindOf(setup), filters);
  const wantsPeers = !options['no-peer'] && cases.some(comparesWithPeers);
  const peers = wantsPeers ? await openPeers(setup, print) : [];
  for (const { title } of peers) print(`against ${title}`);

  const rows: Row[] = [];
  for (const one of cases) {
    if (one.group !== rows.at(-1)?.group) print(`\n${formatHeading(one.group)}`);
    for (const row of await compare(setup, one, methods, peers)) {
      print(formatRow(row));
      rows.push(row);
    }
  }
  const summaries = summarise(rows);
  print(['', ...summaries.map((summary) => formatSummary(summary, rows))].join('\n'));
  if (rows.some((row) => !row.figures)) process.exitCode = 1;
  const titles = peers.map(({ title }) => title);
  return { device: titleOf(setup), dtype: setup.dtype, peers: titles, rows, summaries };
}

async function main(): Promise<void> {
  if (options.help) return print(USAGE);
  const dtype = choice('dtype', options.dtype, ['float32', 'float64']);
  const precisions = options.precision
    .split(',')
    .map((one) => choice('precision', one, Object.keys(rhoBounds)));
  const device = await openDevice(choice('device', options.device, ['auto', 'cpu', 'cuda']));
  if (isGpu(device) && dtype !== 'float32') throw new Error('On a GPU, --dtype takes only float32');
  const setup = { device, dtype };
  print(`batchlin Cholesky, ${dtype}, on ${titleOf(setup)}`);

  const results = await (options.sweep ? runSweep : runComparison)(setup, precisions);
  const json = `${JSON.stringify(results, null, 1)}\n`;
  if (options.json === '-') process.stdout.write(json);
  else if (options.json) writeFileSync(options.json, json);
}

await main().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exitCode = 2;
});
