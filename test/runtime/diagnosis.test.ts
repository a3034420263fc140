// Why 'cuda' cannot be had, on machines that test/native imitates. Needs a CUDA build, but no GPU.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it, onTestFinished } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { run } from '../support/program.js';

const built = (name: string): string =>
  fileURLToPath(new URL(`../../build/Release/${name}`, import.meta.url));

const withoutCuda = await openDevice('cuda').then(
  () => false,
  (error: Error) => error.message.includes('no CUDA back end'),
);

const NEW_DRIVER = 99_000;
const TOO_OLD = /too old: it supports CUDA 11\.4 .+ with CUDA \d+\.\d\. Install NVIDIA driver \d+/;

describe.skipIf(withoutCuda)("asking for 'cuda'", () => {
  const openOn = (...machine: number[]): string =>
    execFileSync(built('fake_machine'), machine.map(String), { encoding: 'utf8' });

  it.each([
    ['no driver', [0], /^refused: No NVIDIA driver was found.+Install NVIDIA driver \d+ or later/],
    ['a driver too old', [11_040, 8, 0], new RegExp(`^refused: .+${TOO_OLD.source}`)],
    ['no card', [NEW_DRIVER], /^refused: .+sees no GPU.+nvidia-smi.+CUDA_VISIBLE_DEVICES/],
    [
      'an unsupported card',
      [NEW_DRIVER, 7, 5],
      /^refused: Fake GPU has compute capability 7\.5 .+needs 8\.0 or later.+device 'cpu'/,
    ],
  ])('with %s says so, and gives the remedy', (_, machine, message) => {
    expect(openOn(...machine)).toMatch(message);
  });

  it.each([8, 12])('opens a card of compute capability %i.0', (major) => {
    expect(openOn(NEW_DRIVER, major, 0)).toBe('opened Fake GPU');
  });

  it("rejects when the real runtime meets an old driver, while 'auto' falls back", () => {
    const folder = mkdtempSync(join(tmpdir(), 'batchlin-driver-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    symlinkSync(built('fake_driver.so'), join(folder, 'libcuda.so.1'));
    expect(run('no-gpu', [], { LD_LIBRARY_PATH: folder })).toEqual({
      code: 'ERR_NO_DEVICE',
      message: expect.stringMatching(TOO_OLD),
      auto: 'cpu',
    });
  });
});
