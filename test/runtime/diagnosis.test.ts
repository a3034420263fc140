// What becomes of 'cuda', on machines that test/native imitates. Needs a CUDA build, but no GPU.
import { execFileSync, spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, truncateSync } from 'node:fs';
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

const RTX_3060 = { driver: NEW_DRIVER, capability: 86, multiprocessors: 28, float64Slowdown: 64 };

/** test/native/fake_machine.cc has the settings. */
function openOn(machine: object, env: object = {}) {
  const words = Object.entries(machine).map(([name, value]) => `${name}=${value}`);
  return JSON.parse(
    execFileSync(built('fake_machine'), words, { encoding: 'utf8', env: { ...env } }),
  );
}

function newFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'batchlin-libraries-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe.skipIf(withoutCuda)("asking for 'cuda'", () => {
  it.each([
    ['no driver', {}, /^No NVIDIA driver was found.+Install NVIDIA driver \d+ or later/],
    ['a driver too old', { driver: 11_040, capability: 80 }, TOO_OLD],
    ['no card', { driver: NEW_DRIVER }, /sees no GPU.+nvidia-smi.+CUDA_VISIBLE_DEVICES/],
    [
      'an unsupported card',
      { driver: NEW_DRIVER, capability: 75 },
      /^Fake GPU has compute capability 7\.5 .+needs 8\.0 or later.+device 'cpu'/,
    ],
    ['no code for the card', { ...RTX_3060, probe: 209 }, /opening Fake GPU.+no code for the card/],
    ['PTX too new for the driver', { ...RTX_3060, probe: 222 }, /Update the NVIDIA driver/],
  ])('with %s says so, and gives the remedy', (_, machine, message) => {
    expect(openOn(machine).refused).toMatch(message);
  });

  it.each([80, 120])('opens a card of compute capability %i', (capability) => {
    expect(openOn({ driver: NEW_DRIVER, capability })).toMatchObject({
      name: 'Fake GPU',
      pinned: true,
    });
  });

  it("rejects when the real runtime meets an old driver, while 'auto' falls back", () => {
    const folder = newFolder();
    symlinkSync(built('fake_driver.so'), join(folder, 'libcuda.so.1'));
    expect(run('no-gpu', [], { LD_LIBRARY_PATH: folder })).toEqual({
      code: 'ERR_NO_DEVICE',
      message: expect.stringMatching(TOO_OLD),
      auto: 'cpu',
    });
  });
});

describe.skipIf(withoutCuda)('a card', () => {
  it('reports its time limit, and gets steps that keep well within it', () => {
    const card = openOn({ ...RTX_3060, timeLimit: 1 });
    expect(card).toMatchObject({ timeLimit: true, float64Slowdown: 64 });
    // An RTX 3060 has 12.7 TFLOP/s in float32.
    expect(card.float32Step / 12.7e12).toBeLessThan(0.2);
    expect(card.float64Step / (12.7e12 / 64)).toBeLessThan(0.2);
    const h100 = openOn({ ...RTX_3060, capability: 90, multiprocessors: 132, float64Slowdown: 2 });
    expect(h100).toMatchObject({ timeLimit: false, float32Step: 1e12, float64Step: 1e12 });
  });

  it.each([1, 2, 304, 801])('leaves memory ordinary where pinning gives error %i', (pinning) => {
    expect(openOn({ ...RTX_3060, pinning }).pinned).toBe(false);
  });

  it.each([226, 700, 702, 721, 810, 911])('is lost by error %i', (pinning) => {
    expect(openOn({ ...RTX_3060, pinning }).lost).toMatch(/restart the process/);
  });
});

describe.skipIf(withoutCuda)('cuBLASLt', () => {
  /** A folder with a stand-in of this major version. */
  function installed(major: number, within = ''): { root: string; file: string } {
    const root = newFolder();
    const file = join(root, within, `libcublasLt.so.${major}`);
    mkdirSync(join(root, within), { recursive: true });
    copyFileSync(built('fake_cublas_lt.so'), file);
    return { root, file };
  }

  it.each([
    [86, 120001, ''],
    [120, 120800, ''],
    [120, 120603, 'cuBLASLt 12.6 is too old for this card, which needs 12.8'],
    [121, 120804, 'cuBLASLt 12.8 is too old for this card, which needs 12.9'],
  ])('on a card of %i is judged by its version, %i', (capability, version, fault) => {
    const env = { LD_LIBRARY_PATH: installed(12).root, FAKE_CUBLAS_LT: version };
    expect(openOn({ ...RTX_3060, capability }, env)).toMatchObject({
      cublasLt: fault === '',
      cublasLtVersion: version,
      cublasLtFault: fault,
    });
  });

  it.each([
    ['VIRTUAL_ENV', 13, 'cu13'],
    ['CONDA_PREFIX', 12, 'cublas'],
  ])("is found among pip's packages in %s", (variable, major, wheel) => {
    const { root } = installed(major, `lib/python3.12/site-packages/nvidia/${wheel}/lib`);
    expect(openOn(RTX_3060, { [variable]: root, FAKE_CUBLAS_LT: 120099 }).cublasLtVersion).toBe(
      120099,
    );
  });

  // The machine's own copy would be taken after these.
  const hasOwn = withoutCuda || openOn(RTX_3060).cublasLt;

  it.skipIf(hasOwn)('is passed over, with the reason, if it is broken or too new', () => {
    const faultOf = (folder: string, driver = NEW_DRIVER): string => {
      const card = openOn({ ...RTX_3060, driver }, { LD_LIBRARY_PATH: folder });
      expect(card).toMatchObject({ cublasLt: false, cublasLtVersion: 0 });
      return card.cublasLtFault;
    };
    const { root, file } = installed(13);
    expect(faultOf(newFolder())).toBe('');
    expect(faultOf(root, 12_080)).toMatch(/so\.13 needs a newer driver/);
    copyFileSync(built('fake_driver.so'), file);
    expect(faultOf(root)).toMatch(/so\.13 has no cublasLt/);
    truncateSync(file, 4000);
    expect(faultOf(root)).toMatch(/so\.13 is cut short/);
  });

  it('gives way to a later copy if it is broken', () => {
    const [broken, sound] = [installed(13), installed(12)];
    truncateSync(broken.file, 4000);
    const env = { LD_LIBRARY_PATH: `${broken.root}:${sound.root}`, FAKE_CUBLAS_LT: 120099 };
    expect(openOn(RTX_3060, env)).toMatchObject({ cublasLtVersion: 120099, cublasLtFault: '' });
  });

  it('comes from LD_LIBRARY_PATH even if a newer one lies elsewhere', () => {
    const [older, newer] = [installed(12), installed(13, 'lib64')];
    const env = { LD_LIBRARY_PATH: older.root, CUDA_HOME: newer.root, FAKE_CUBLAS_LT: 120099 };
    const words = Object.entries(RTX_3060).map(([name, value]) => `${name}=${value}`);
    const { stderr } = spawnSync(built('fake_machine'), words, {
      encoding: 'utf8',
      env: { ...env, LD_DEBUG: 'files' } as never,
    });
    expect([stderr.includes(older.file), stderr.includes(newer.file)]).toEqual([true, false]);
  });
});
