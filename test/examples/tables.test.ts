// Runs the examples, as built, and compares their tables with test/examples/expected.json.
import type { SpawnSyncReturns } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from 'vitest';

import { describeDevices, describeOn } from '../support/devices.js';
import { inProject, run, tablesOf } from '../support/examples.js';

const expected: Record<string, number[][][]> = JSON.parse(
  readFileSync(inProject('test/examples/expected.json'), 'utf8'),
);

/** A file of vega-datasets. A machine without that package has it in BATCHLIN_TEST_DATA. */
function dataFile(name: string): string {
  const installed = inProject(`node_modules/vega-datasets/data/${name}`);
  const folder = process.env.BATCHLIN_TEST_DATA;
  return folder && !existsSync(installed) ? join(folder, 'examples', name) : installed;
}

/** Whole numbers must be equal, and the others right to one unit of their last printed place. */
function expectTables(example: string, ...args: string[]): void {
  const printed = tablesOf(run(example, ...args));
  const wanted = expected[example].map((rows, table) =>
    rows.map((row, line) =>
      row.map((value, column) => {
        const cell = printed[table]?.[line]?.[column] ?? '';
        const decimals = cell.split('.')[1]?.length;
        return decimals && Math.abs(Number(cell) - value) <= 10 ** -decimals ? cell : String(value);
      }),
    ),
  );
  expect(printed).toEqual(wanted);
}

describe.skipIf(!existsSync(inProject('build/js/examples')))('examples', () => {
  let made: string | undefined;
  const scratch = (name: string): string =>
    join((made ??= mkdtempSync(join(tmpdir(), 'batchlin-example-'))), name);
  afterAll(() => made && rmSync(made, { recursive: true }));

  describeDevices('against scikit-learn and NumPy', (id) => {
    it('the Gaussian process scores, forecasts and draws', () => {
      const chart = scratch(`${id}.svg`);
      expectTables('co2', '--device', id, dataFile('co2-concentration.csv'), chart);
      const svg = readFileSync(chart, 'utf8');
      expect(svg).toMatch(/^<svg .*<polygon .*<polyline .*Data: .*<\/svg>\n$/s);
      expect(svg).not.toMatch(/NaN|undefined|Infinity/);
      expect(svg.match(/<circle/g)?.length).toBeGreaterThanOrEqual(741);
    });

    it('alternating least squares', () => expectTables('als', '--device', id));

    it('the principal components are found and drawn', () => {
      const chart = scratch(`pca-${id}.svg`);
      expectTables('pca', '--device', id, dataFile('penguins.json'), chart);
      const svg = readFileSync(chart, 'utf8');
      expect(svg).toMatch(/^<svg .*68\.8%.*19\.3%.*Body Mass.*Gentoo.*Data: .*<\/svg>\n$/s);
      expect(svg).not.toMatch(/NaN|undefined|Infinity/);
      // A mark for each bird, and one for each species in the key.
      expect(svg.match(/fill-opacity/g)).toHaveLength(342 + 3);
    });

    it('the Gaussian mixture', () =>
      expectTables('mixture', '--device', id, dataFile('penguins.json')));

    it('the Kalman filters', () => expectTables('kalman', '--device', id));
  });

  describeOn('cpu', 'the CO2 example on another record', () => {
    function runOn(csv: string): SpawnSyncReturns<string> {
      writeFileSync(scratch('a&b.csv'), csv);
      return run('co2', scratch('a&b.csv'), scratch('other.svg'));
    }

    it('forecasts a constant from constant readings, and credits the file', () => {
      const result = runOn('Date,CO2\n1960-01-01,300\n2010-06-01,300\n');
      expect(result.stdout).toMatch(
        /^Device +(cpu|cuda:\d+) .+\nRoute +\w+\nWhy .+\nTime +\d+\.\d+ ms/,
      );
      const forecast = tablesOf(result)[1].map(([year, ppm]) => [Number(year), Number(ppm)]);
      expect(forecast).toEqual([2015, 2020, 2025, 2030].map((year) => [year, 300]));
      expect(readFileSync(scratch('other.svg'), 'utf8')).toContain('Data: a&#38;b.csv');
    });

    it('names a line that it cannot read', () => {
      const { status, stderr } = runOn('Date,CO2\n1960-01-01,300\n1960-02-01,\n');
      expect(status).toBe(1);
      expect(stderr).toContain('line 3');
    });
  });
});
