// The benchmark: runs what the command line selects, and writes the results.
import { writeFileSync } from 'node:fs';

import { type Device, openDevice } from 'batchlin';

import { defaultCallGroups, isCallGroup, runCallGroups } from './calls/groups.js';
import { messageOf } from './compare.js';
import { runComparison, runSweep } from './kernels.js';
import { type Options, parseOptions, USAGE } from './options.js';
import type { Comparison, Print } from './report.js';
import { isGpu, type Setup } from './workload.js';

function titleOf(device: Device): string {
  const { name, threads, simd } = device.facts;
  return isGpu(device) ? name : `${name}, ${threads} threads, ${simd}`;
}

async function runSelected(setup: Setup, options: Options, print: Print): Promise<object> {
  const everything = options.filters.length === 0;
  const groups = everything ? defaultCallGroups(setup.device) : options.filters.filter(isCallGroup);
  const filters = options.filters.filter((filter) => !isCallGroup(filter));
  if (groups.length > 0 && options.sweep && !everything) {
    throw new Error(`--sweep does not take the group ${groups[0]}`);
  }
  if (groups.length > 0 && setup.dtype !== 'float32') {
    throw new Error(`For the group ${groups[0]}, --dtype takes only float32`);
  }
  if (options.sweep) return runSweep(setup, options, print);

  const comparison: Comparison =
    everything || filters.length > 0
      ? await runComparison(setup, { ...options, filters }, print)
      : { peers: [], rows: [], summaries: [] };
  const calls = await runCallGroups(groups, { device: setup.device, peers: options.peers, print });
  return { ...comparison, ...calls };
}

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  const print = options.json === '-' ? console.error : console.log;
  if (options.help) return print(USAGE);
  const { dtype } = options;
  const device = await openDevice(options.device);
  if (isGpu(device) && dtype !== 'float32') throw new Error('On a GPU, --dtype takes only float32');
  print(`batchlin Cholesky, ${dtype}, on ${titleOf(device)}`);

  const results = await runSelected({ device, dtype }, options, print);
  const json = `${JSON.stringify({ device: titleOf(device), dtype, ...results }, null, 1)}\n`;
  if (options.json === '-') process.stdout.write(json);
  else if (options.json) writeFileSync(options.json, json);
}

await main().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exitCode = 2;
});
