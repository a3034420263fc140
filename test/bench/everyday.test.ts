// Runs the benchmark's groups of everyday work, as built, on the CPU and at tiny sizes.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';

const program = fileURLToPath(new URL('../../build/js/bench/main.js', import.meta.url));

function bench(words: string[], env = {}) {
  const args = [program, ...words, '--device', 'cpu', '--scale', '0.002', '--json'];
  const options = { encoding: 'utf8', env: { ...process.env, BATCHLIN_THREADS: '1', ...env } };
  const { status, stdout, stderr } = spawnSync(process.execPath, args, options);
  return { status, table: stderr, results: stdout && JSON.parse(stdout) };
}

/** Stands in for Python: every case takes it 1000 µs, and every job's answer is 7. */
function fakePeer(): string {
  const folder = mkdtempSync(join(tmpdir(), 'batchlin-peer-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const source = `#!/usr/bin/env node
    for (const job of process.argv.slice(5)) {
      const outcome = { microseconds: 1000, answer: [7] };
      console.log(JSON.stringify({ title: 'a fake', job, outcome }));
    }`;
  writeFileSync(join(folder, 'python'), source, { mode: 0o755 });
  return join(folder, 'python');
}

describe.skipIf(!existsSync(program))('the benchmark of everyday work', () => {
  it('times and checks every drawn case', () => {
    const { status, table, results } = bench([
      'products',
      'methods',
      'arrays',
      'triangular',
      '--no-peer',
    ]);
    expect(status, table).toBe(0);
    const checked = ({ rows }) => rows.filter((row) => row.microseconds > 0 && row.error >= 0);
    const { products, methods, arrays, triangular } = results;
    expect([products, methods, arrays, triangular].map((one) => checked(one).length)).toEqual([
      135, 84, 50, 40,
    ]);
  });

  it('runs each job, and names its steps', () => {
    const smallest = 'x(37|11|7|13|61|3)$';
    const { status, table, results } = bench(['jobs', '--no-peer', '--steps', '--only', smallest]);
    expect(status, table).toBe(0);
    expect(new Set(results.jobs.rows.map((row) => row.op)).size).toBe(6);
    const steps = results.jobs.rows[0].steps.map(({ call }) => /\.(\w+)\(/.exec(call)[1]);
    expect(steps).toEqual(['matmul', 'addDiagonal', 'matmul', 'solveSpdEx']);
  });

  it("fails a job whose answer is not the peer's, and goes on", () => {
    const words = ['jobs', 'methods', '--dtype', 'float64', '--only', '^ridge.*x37|^transpose'];
    const { status, results } = bench(words, { BATCHLIN_PYTHON: fakePeer() });
    expect(status).toBe(1);
    expect(results.jobs.rows).toMatchObject([{ failure: expect.stringMatching(/past 1024/) }]);
    const { rows, summaries } = results.methods;
    const worst = Math.min(...rows.map((row) => 1000 / row.microseconds));
    expect(summaries).toMatchObject([{ dtype: 'float64', count: rows.length, worst }]);
  });

  it.each([
    [['job'], /neither a shape .* jobs, products/],
    [['jobs', '--sweep'], /--sweep does not take the group jobs/],
    [['methods', '--route', 'panel'], /does not take --route/],
    [['products', '--seed', 'x'], /--seed takes/],
    [['triangular', '--dtype', 'float16'], /no case to run/],
  ])('refuses %j', (words, message) => {
    const { status, table } = bench(words);
    expect(table).toMatch(message);
    expect(status).toBe(2);
  });
});
