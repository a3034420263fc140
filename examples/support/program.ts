// What the examples share: their command line, their data and their tables.
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';

import { openDevice, type Device } from 'batchlin';

/** A path in the project, as seen from the built example. */
export function inProject(path: string): string {
  return fileURLToPath(new URL(`../../../../${path}`, import.meta.url));
}

/** Runs `main` on the device that --device names, with the other arguments. */
export async function runExample(
  main: (device: Device, ...paths: string[]) => Promise<void>,
): Promise<void> {
  try {
    const options = { device: { type: 'string' } } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const device = await openDevice(values.device);
    console.log(`Device  ${device.id} (${device.name})`);
    await main(device, ...positionals);
  } catch (error) {
    console.error(error instanceof Error ? error.message : error);
    process.exitCode = 1;
  }
}

/** `columns` maps each heading to its number of decimals. */
export function printTable(columns: Record<string, number>, rows: number[][]): void {
  const [headings, decimals] = [Object.keys(columns), Object.values(columns)];
  const lines = [headings, ...rows.map((row) => row.map((x, at) => x.toFixed(decimals[at])))];
  const widths = headings.map((_, at) => Math.max(...lines.map((line) => line[at].length)));
  console.log();
  for (const line of lines)
    console.log(line.map((cell, at) => cell.padStart(widths[at])).join('   '));
}
