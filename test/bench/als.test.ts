// Runs the benchmark's group `als`, as built, on the CPU and at a tiny size.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { describe, expect, it } from 'vitest';

import { drawRatings } from '../../bench/als/problem.js';
import { inProject } from '../support/examples.js';

const program = inProject('build/js/bench/main.js');

describe('the benchmark of alternating least squares', () => {
  it('draws exactly the ratings that it names, in very unequal groups', () => {
    const { offsets } = drawRatings({ users: 2000, items: 500, ratings: 100_000, rank: 2 }, 3);
    const counts = offsets.slice(1).map((end, user) => end - offsets[user]);
    expect(offsets.at(-1)).toBe(100_000);
    expect(Math.max(...counts)).toBeGreaterThan(10 * Math.min(...counts));
  });

  it.skipIf(!existsSync(program))('times and checks both types against the loop', () => {
    const args = [program, 'als', '--device', 'cpu', '--scale', '0.02', '--json'];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, { encoding: 'utf8' });
    expect(status, stderr).toBe(0);
    const row = { speedUp: expect.any(Number), error: expect.any(Number), peerError: 0 };
    expect(JSON.parse(stdout).als.rows).toMatchObject([row, row]);
  });
});
