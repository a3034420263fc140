// Runs an example, as built, and reads its tables.
import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';

export function inProject(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}

export function run(example: string, ...args: string[]): SpawnSyncReturns<string> {
  const program = inProject(`build/js/examples/${example}.js`);
  return spawnSync(process.execPath, [program, ...args], { encoding: 'utf8', timeout: 120_000 });
}

/** The cells of each run of lines that hold only numbers. */
export function tablesOf({ status, stdout, stderr }: SpawnSyncReturns<string>): string[][][] {
  expect(status, stderr).toBe(0);
  const tables = stdout.match(/(^[-\d. ]+\n)+/gm) ?? [];
  return tables.map((table) =>
    table
      .trim()
      .split('\n')
      .map((line) => line.trim().split(/ +/)),
  );
}
