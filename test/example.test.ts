// Runs the program behind `npm start`, as built.
import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';

const inProject = (path: string): string => fileURLToPath(new URL(`../${path}`, import.meta.url));
const program = inProject('build/js/examples/co2.js');
const record = inProject('node_modules/vega-datasets/data/co2-concentration.csv');

function run(...args: string[]): SpawnSyncReturns<string> {
  return spawnSync(process.execPath, [program, ...args], { encoding: 'utf8', timeout: 120_000 });
}

function runOn(csv: string): SpawnSyncReturns<string> {
  const folder = mkdtempSync(join(tmpdir(), 'batchlin-example-'));
  try {
    writeFileSync(join(folder, 'record.csv'), csv);
    return run(join(folder, 'record.csv'));
  } finally {
    rmSync(folder, { recursive: true });
  }
}

describe.skipIf(!existsSync(program))('the CO2 example', () => {
  it.skipIf(!existsSync(record))('prints device, route, time and error', () => {
    const { status, stdout, stderr } = run();
    expect(status, stderr).toBe(0);
    expect(stdout).toContain('741 × 741');
    expect(stdout).toMatch(/^Device +(cpu|cuda:\d+) .+\nRoute +\w+\nWhy .+\nTime +\d+\.\d+ ms/m);
    const rho = Number(/ρ = (\S+)/.exec(stdout)?.[1]);
    expect(rho).toBeGreaterThan(0);
    expect(rho).toBeLessThanOrEqual(32);
  });

  it('takes another record', () => {
    const { status, stdout, stderr } = runOn('Date,CO2\n1960-01-01,300\n2010-01-01,400\n');
    expect(status, stderr).toBe(0);
    // At a short length scale the readings, ±1 once standardized, are independent.
    const independent = -Math.log(2 * Math.PI * 1.01) - 1 / 1.01;
    expect(stdout).toMatch(new RegExp(`^ +0.125 +\\S+ +${independent.toFixed(1)}$`, 'm'));
  });

  it('names a line that it cannot read', () => {
    const { status, stderr } = runOn('Date,CO2\n1960-01-01,300\n1960-02-01,\n');
    expect(status).toBe(1);
    expect(stderr).toContain('line 3');
  });
});
