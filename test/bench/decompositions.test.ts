// The benchmark's groups of decompositions: their shapes and judges, and a tiny run on the CPU.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';

import { judges, type Parts, worstRatio } from '../../bench/decompositions/ratios.js';
import { type Case, casesOf, labelOf } from '../../bench/decompositions/shapes.js';
import { openDevice, type Tensor } from '../../lib/index.js';

describe('the shapes of decompositions', () => {
  const labels = (seed: number): string[] =>
    casesOf('qr', { seed, kind: 'cuda', scale: 1 }).map(labelOf);

  it('are the same for one seed, and only the drawn ones change with it', () => {
    expect(labels(1)).toEqual(labels(1));
    const kept = labels(1).filter((label) => labels(2).includes(label));
    expect(kept).toEqual(labels(1).filter((label) => !label.startsWith('drawn')));
    expect(kept).toEqual(expect.arrayContaining(['fixed 640x512', 'tall 1x4000000x64']));
  });
});

describe('the judges of decompositions', () => {
  const calls: [keyof typeof judges, string, (a: Tensor, b: Tensor) => object][] = [
    ['lu', 'factor', (a) => a.lu()],
    ['r', 'r', (a) => a.qr({ mode: 'r' })],
    ['qr', 'q', (a) => a.qr()],
    ['solve', 'solution', (a, b) => a.solveEx(b)],
    ['inv', 'inverse', (a) => a.invEx()],
    ['eigh', 'values', (a) => a.eigh()],
    ['svd', 'vt', (a) => a.svd()],
    ['lstsq', 'solution', (a, b) => a.lstsq(b)],
  ];

  it.each(calls)('%s passes a right %s, and no wrong member', async (name, result, call) => {
    const device = await openDevice('cpu');
    const one: Case = { op: 'lu', set: 'fixed', dtype: 'float32', batch: 3, m: 5, n: 5 };
    const drawn = device.randn([3, 5, 5]);
    const [a, b] = [drawn.add(drawn.transpose()).addDiagonal(9), device.randn([3, 5, 1])];
    const parts = { a, b, ...call(a, b) } as Parts;
    expect(await worstRatio(one, judges[name], parts)).toBeGreaterThan(0);
    const last = parts[result].slice(2);
    for (const factor of [1.001, NaN]) {
      last.mul(factor, { out: last });
      await expect(worstRatio(one, judges[name], parts)).rejects.toThrow(/past 30/);
    }
  });
});

const program = fileURLToPath(new URL('../../build/js/bench/main.js', import.meta.url));

it.skipIf(!existsSync(program))('times and checks every row, also where no peer starts', () => {
  const words = ['general', 'spectra', '--device', 'cpu', '--scale', '0.0005', '--json'];
  const absent = { BATCHLIN_PYTHON: `${program}.absent`, BATCHLIN_OPENBLAS: `${program}.absent` };
  const env = { ...process.env, BATCHLIN_THREADS: '1', ...absent };
  const run = spawnSync(process.execPath, [program, ...words], { encoding: 'utf8', env });
  expect(run.status, run.stderr).toBe(0);
  expect(run.stderr.match(/No peer/g)).toHaveLength(2);
  const results = JSON.parse(run.stdout);
  const checked = (name: string): number =>
    results[name].rows.filter((row) => row.microseconds > 0 && row.testRatio >= 0).length;
  expect(['lu', 'qr', 'solve', 'inv', 'eigh', 'svd'].map(checked)).toEqual([
    16, 16, 16, 16, 12, 12,
  ]);
});
