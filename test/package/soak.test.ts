// Runs a short `npm run soak`, as built.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from 'vitest';

import { describeDevices } from '../support/devices.js';

const program = fileURLToPath(new URL('../../build/js/bench/soak.js', import.meta.url));

describeDevices('a soak of mixed calls', (id) => {
  it.skipIf(!existsSync(program))('gives right results in flat memory', () => {
    const args = [program, '--device', id, '--calls', '5000'];
    const { status, stdout, stderr } = spawnSync(process.execPath, args, {
      encoding: 'utf8',
      timeout: 240_000,
    });
    expect(status, stdout + stderr).toBe(0);
    expect(stdout).toMatch(/^5000 calls in .+: 0 wrong; memory flat$/m);
  });
});
