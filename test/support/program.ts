// Runs a program of test/programs in a fresh process, which uses the built package.
import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect } from 'vitest';

/** Only ends a hang. */
const TIMEOUT = 120_000;

/** What the program printed, once it has exited with code 0 and no complaint. */
export function run(program: string, args: string[], env: NodeJS.ProcessEnv = {}): unknown {
  const path = fileURLToPath(new URL(`../programs/${program}.js`, import.meta.url));
  const { status, signal, stdout, stderr } = spawnSync(process.execPath, [path, ...args], {
    encoding: 'utf8',
    env: { ...process.env, ...env },
    timeout: TIMEOUT,
    killSignal: 'SIGKILL',
  });
  expect({ status, signal, stderr }).toEqual({ status: 0, signal: null, stderr: '' });
  return JSON.parse(stdout);
}
