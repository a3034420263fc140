// The benchmark: runs what the command line selects, and writes the results.
import { writeFileSync } from 'node:fs';

import { type Device, openDevice } from 'batchlin';

import { runAb } from './ab/run.js';
import { messageOf } from './failure.js';
import { describeGroups, selectGroups } from './groups.js';
import { runSweep } from './kernels.js';
import { type Options, parseOptions, usage } from './options.js';
import type { Print } from './report.js';
import { isGpu } from './workload.js';

function titleOf(device: Device): string {
  const { name, threads, simd } = device.facts;
  return isGpu(device) ? name : `${name}, ${threads} threads, ${simd}`;
}

async function runSelected(device: Device, options: Options, print: Print): Promise<object> {
  if (options.ab) {
    if (options.filters.length === 0 && !options.sweep) return runAb(options.ab, device, print);
    throw new Error('--ab has calls of its own, and takes no filter and no --sweep');
  }
  const context = { device, peers: options.peers, print };
  const selected = selectGroups(context, options);
  if (options.sweep) return runSweep(device, options, print);

  const results = { peers: [], rows: [], summaries: [] };
  for (const [family, names] of selected) {
    Object.assign(results, await family.run(names, context, options));
  }
  return results;
}

async function main(): Promise<void> {
  const options = parseOptions(process.argv.slice(2));
  const print = options.json === '-' ? console.error : console.log;
  if (options.help) return print(usage(describeGroups()));
  const { dtype = 'float32' } = options;
  const device = await openDevice(options.device);
  print(`batchlin${options.dtype ? `, ${dtype},` : ''} on ${titleOf(device)}`);

  const results = await runSelected(device, options, print);
  const json = `${JSON.stringify({ device: titleOf(device), dtype, ...results }, null, 1)}\n`;
  if (options.json === '-') process.stdout.write(json);
  else if (options.json) writeFileSync(options.json, json);
}

await main().catch((error: unknown) => {
  console.error(messageOf(error));
  process.exitCode = 2;
});
