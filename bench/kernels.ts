// Runs and prints the measurements in device time: the comparison with peers, and the sweep.
import type { Device } from 'batchlin';

import { parseVariant, planned, routes } from '../test/support/variants.js';
import { compare, comparesWithPeers } from './compare.js';
import { drawCases } from './drawn.js';
import type { Options } from './options.js';
import { openPeers } from './peers.js';
import {
  type Comparison,
  formatHeading,
  formatRow,
  formatSummary,
  type Print,
  type Row,
  summarise,
} from './report.js';
import { type Case, selectCases } from './shapes.js';
import { sweep, sweepShapes } from './sweep.js';
import type { Setup } from './workload.js';

function setupOf(device: Device, { dtype = 'float32' }: Options): Setup {
  if (dtype === 'float16') throw new Error('For Cholesky, --dtype takes float32 or float64');
  return { device, dtype };
}

function casesOf({ device: { kind }, dtype }: Setup, options: Options): Case[] {
  const { filters, seed, scale } = options;
  const fixed = selectCases(kind, filters);
  if (!filters.includes('drawn')) return fixed;
  return [...fixed, ...drawCases({ seed, kind, scale }, options.dtype && dtype)];
}

export async function runSweep(device: Device, options: Options, print: Print): Promise<object> {
  const setup = setupOf(device, options);
  const { filters, precisions } = options;
  if (filters.includes('drawn')) throw new Error('--sweep does not take the group drawn');
  const { kind } = device;
  const variants = options.route?.split(',').map(parseVariant) ?? routes[kind];
  const shapes =
    filters.length > 0
      ? selectCases(kind, filters).map(({ batch, n }) => ({ batch, n }))
      : sweepShapes(setup, options.sizes, options.batches);
  const sweeps = [];
  for (const precision of precisions) {
    const rows = await sweep(setup, shapes, variants, precision, print);
    if (rows.some((row) => Object.keys(row.failures).length > 0)) process.exitCode = 1;
    sweeps.push({ precision, rows });
  }
  return { sweeps };
}

export async function runComparison(
  device: Device,
  options: Options,
  print: Print,
): Promise<Comparison> {
  const setup = setupOf(device, options);
  if (options.route?.includes(',')) throw new Error('--route takes a list only with --sweep');
  const variant = options.route ? parseVariant(options.route) : planned;
  const methods = options.precisions.map((precision) => ({ variant, precision }));
  const cases = casesOf(setup, options);
  const wantsPeers = options.peers && cases.some(comparesWithPeers);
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
  return { peers: titles, rows, summaries };
}
