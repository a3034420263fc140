// The packed tarball, installed outside the checkout as a user would.
//
// It is packed with this checkout's addon standing as the prebuild, unless BATCHLIN_TEST_TARBALL
// names a real one.
import { cpSync, existsSync, mkdirSync, mkdtempSync, realpathSync, renameSync } from 'node:fs';
import { statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';

import * as library from '../../lib/index.js';
import * as io from '../../lib/io/index.js';
import { findProgram } from '../../scripts/tools.js';
import { attempt, copySources, newProject, succeed } from '../support/consumer.js';
import { hasGpu } from '../support/devices.js';
import { inProject } from '../support/examples.js';
import { scratch } from '../support/files.js';
import { sanitized } from '../support/sanitizer.js';

const folder = realpathSync(scratch('').folder);
const project = join(folder, 'project');
const installed = join(project, 'node_modules/batchlin');
const PREBUILD = `prebuilds/${process.platform}-${process.arch}/batchlin.glibc.node`;
const npm = findProgram('npm');
const hasTool = (name: string): boolean => existsSync(inProject(`node_modules/.bin/${name}`));

/** npm gets no cache and no registry, and nothing finds a compiler. */
const bare = {
  PATH: join(folder, 'bin'),
  CXX: undefined,
  npm_config_cache: join(folder, 'cache'),
  npm_config_offline: 'true',
};

function pack(): string {
  const copy = copySources(join(folder, 'copy'));
  const listing = ['npm', 'ls', '--omit=dev', '--all', '--parseable'];
  const dependencies = succeed(inProject(''), listing).match(/node_modules\/.*/g) ?? [];
  for (const path of ['dist', ...dependencies]) {
    cpSync(inProject(path), join(copy, path), { recursive: true });
  }
  cpSync(inProject('build/Release/batchlin.node'), join(copy, PREBUILD));
  // The copy has no compiler, and npm 10 runs this script even with --ignore-scripts.
  succeed(copy, ['npm', 'pkg', 'delete', 'scripts.prepare']);
  const [{ filename }] = Object.values(JSON.parse(succeed(copy, ['npm', 'pack', '--json'])));
  return join(copy, filename);
}

/** What a program of the project printed, with nothing on standard error. */
function runProgram(name: string, source: string): string {
  writeFileSync(join(project, name), source);
  // As on the oldest Node.js 20, where `require` cannot load an ES module.
  const flags = ['--no-experimental-require-module'].filter((flag) =>
    process.allowedNodeEnvironmentFlags.has(flag),
  );
  const { status, stdout, stderr } = attempt(project, ['node', ...flags, name], bare);
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  return stdout;
}

const resultOf = (name: string, source: string): unknown => JSON.parse(runProgram(name, source));

describe.skipIf(sanitized || !npm)('the packed tarball', () => {
  let tarball: string;

  beforeAll(() => {
    const given = process.env.BATCHLIN_TEST_TARBALL;
    tarball = given ? resolve(given) : pack();
    mkdirSync(bare.PATH);
    for (const [name, path] of Object.entries({ node: process.execPath, npm, sh: '/bin/sh' })) {
      symlinkSync(path!, join(bare.PATH, name));
    }
    newProject(project, `file:${tarball}`);
    succeed(project, ['npm', 'install', '--ignore-scripts', tarball], bare);
    // This fails if the lock file lacks a dependency, as it would one that is not bundled.
    succeed(project, ['npm', 'ci', '--ignore-scripts'], bare);
  });

  it.each([
    ['import', 'use.mjs', "import { cholesky, openDevice } from 'batchlin';"],
    ['require', 'use.cjs', "const { cholesky, openDevice } = require('batchlin');"],
  ])('factors on the best device, through %s', (_, name, load) => {
    const program = `${load}
      openDevice().then(async (device) => {
        const { data } = await cholesky(Float32Array.of(4, 2, 2, 10), { n: 2, device });
        console.log(JSON.stringify([device.kind, ...data]));
      });`;
    expect(resultOf(name, program)).toEqual([hasGpu ? 'cuda' : 'cpu', 2, 0, 1, 3]);
  });

  it.each([
    ['batchlin', library],
    ['batchlin/io', io],
  ])('gives import and require the same objects of %s', (name, source) => {
    const program = `const required = require('${name}');
      import('${name}').then((imported) => {
        const names = Object.keys(imported);
        console.log(JSON.stringify([names, names.filter((key) => imported[key] !== required[key])]));
      });`;
    expect(resultOf('both.cjs', program)).toEqual([Object.keys(source).sort(), []]);
  });

  it('prints nothing and loads no native code when imported', () => {
    const program = `import 'batchlin';
      import 'batchlin/io';
      const { sharedObjects } = process.report.getReport();
      const loaded = sharedObjects.filter((path) => /batchlin.*node$|libcu/.test(path));
      if (loaded.length > 0) throw new Error(loaded.join());`;
    expect(runProgram('quiet.mjs', program)).toBe('');
  });

  it('brings the parsers that it reads files with', () => {
    writeFileSync(join(project, 'a.csv'), '"","x","y"\n"x",4,2\n"y",2,10\n');
    const emptyGguf = Buffer.concat([Buffer.from('GGUF\x03'), Buffer.alloc(27)]);
    writeFileSync(join(project, 'a.gguf'), emptyGguf);
    const program = `import { openGguf, readMatrix } from 'batchlin/io';
      const { data } = await readMatrix('a.csv');
      const file = await openGguf('a.gguf');
      await file.close();
      console.log(JSON.stringify([[...data], [...file.tensors]]));`;
    expect(resultOf('files.mjs', program)).toEqual([[4, 2, 2, 10], []]);
  });

  it('has a command line, whose doctor passes on the prebuild', () => {
    const report = JSON.parse(
      succeed(project, 'npm exec -- batchlin doctor --json'.split(' '), bare),
    );
    expect(report).toMatchObject({ ok: true, binary: join(installed, PREBUILD) });
  });

  it('builds nothing when its install script is allowed to run', () => {
    succeed(project, ['npm', 'rebuild', 'batchlin'], bare);
    expect(existsSync(join(installed, 'build'))).toBe(false);
  });

  it.each([
    ['is missing', () => undefined],
    ['does not load', (path: string) => writeFileSync(path, 'for another machine')],
  ])('says what to do if the prebuild %s, and there is no compiler', (_, replace) => {
    const path = join(installed, PREBUILD);
    renameSync(path, join(folder, 'kept'));
    onTestFinished(() => renameSync(join(folder, 'kept'), path));
    replace(path);
    const program = `require('batchlin').cholesky([[4]])
      .catch(({ code, message }) => console.log(JSON.stringify({ code, message })));`;
    expect(resultOf('lost.cjs', program)).toEqual({
      code: 'ERR_ADDON',
      message: expect.stringContaining('npm rebuild batchlin'),
    });
    const rebuild = attempt(project, ['npm', 'rebuild', 'batchlin'], {
      ...bare,
      BATCHLIN_CUDA: '0',
    });
    expect(rebuild.status).toBe(1);
    expect(rebuild.stderr).toMatch(/needs a C\+\+20 compiler[^]*no prebuilt binary suits/);
  });

  it('is under 50 MB', ({ skip }) => {
    skip(!process.env.BATCHLIN_TEST_TARBALL, "a clone's addon is not stripped");
    expect(statSync(tarball).size).toBeLessThan(50e6);
  });

  /** Runs node as if on another machine, with stand-ins for these programs. */
  function runAs(machine: string, args: string[], programs: Record<string, string> = {}, env = {}) {
    const [platform, arch] = machine.split('-');
    const bin = mkdtempSync(join(folder, 'machine-'));
    const values = JSON.stringify({ platform: { value: platform }, arch: { value: arch } });
    writeFileSync(join(bin, 'as.cjs'), `Object.defineProperties(process, ${values});`);
    for (const [name, body] of Object.entries(programs)) {
      writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
    }
    const unset = { BATCHLIN_CUDA: undefined, CUDACXX: undefined, CUDA_HOME: bin };
    const command = [process.execPath, '--require', join(bin, 'as.cjs'), ...args];
    return attempt(project, command, { ...bare, ...unset, PATH: bin, ...env });
  }
  const install = [join(installed, 'scripts/install.js')];

  it('sends users of Windows to WSL2, as it is installed and as it is used', () => {
    const { status, stderr } = runAs('win32-x64', install);
    expect([status, stderr]).toEqual([1, expect.stringMatching(/^batchlin runs on Windows.*WSL2/)]);
    const use = "require('batchlin').cholesky([[4]]).catch(({ message }) => console.log(message))";
    expect(runAs('win32-x64', ['--eval', use]).stdout).toContain('WSL2');
  });

  it("names Apple's tools to a Mac that lacks a compiler", () => {
    const { stderr } = runAs('darwin-x64', install, {}, { BATCHLIN_BUILD_FROM_SOURCE: '1' });
    expect(stderr).toContain('xcode-select --install');
    expect(stderr).not.toContain('apt-get');
  });

  it('goes on to build CUDA on an Arm host, if that has nvcc and a GPU', () => {
    const gpu = { nvcc: '', 'nvidia-smi': "echo 'GPU 0: A card'" };
    expect(runAs('linux-arm64', install).status).toBe(0);
    expect(runAs('linux-x64', install, gpu).status).toBe(0);
    expect(runAs('linux-arm64', install, gpu).stderr).toMatch(/CMake[^]*binary has no CUDA/);
  });

  it.for([
    ['bun', []],
    ['deno', ['run', '--allow-all']],
  ] as const)('computes and reads files under %s', ([name, args], { skip }) => {
    const runtime = findProgram(join(process.env.BATCHLIN_TEST_RUNTIMES ?? '', name), name);
    skip(!runtime, `${name} is not installed`);
    writeFileSync(join(project, 'b.csv'), '4,2\n2,10\n');
    const program = `import { cholesky, eigvalshSync, openDevice } from 'batchlin';
      import { readMatrix } from 'batchlin/io';
      const a = await readMatrix('b.csv');
      const sum = await (await (await openDevice()).upload(a)).sum().item();
      console.log(JSON.stringify([...(await cholesky(a)).data, ...eigvalshSync([[7]]).data, sum]));`;
    writeFileSync(join(project, 'smoke.mjs'), program);
    const offline = { DENO_DIR: join(folder, 'deno'), DENO_NO_UPDATE_CHECK: '1' };
    const printed = succeed(project, [runtime!, ...args, 'smoke.mjs'], offline);
    expect(JSON.parse(printed)).toEqual([2, 0, 1, 3, 7, 18]);
  });

  it.runIf(hasTool('tsc'))("has types that check in a user's project", () => {
    const program = `import { cholesky, openDevice, type Tensor } from 'batchlin';
      import { readMatrix } from 'batchlin/io';
      export async function use(): Promise<[Float32Array, Tensor]> {
        const host = await cholesky(await readMatrix('a.csv', { dtype: 'float32' }));
        using tensor = await (await openDevice()).upload(host);
        await cholesky(await readMatrix('a.npy'));
        (await readMatrix('a.mtx')).data satisfies Float64Array;
        // @ts-expect-error
        await cholesky(host, { precision: 'half' });
        return [host.data, await cholesky(tensor)];
      }`;
    const files = ['types.mts', 'types.cts'];
    for (const name of files) writeFileSync(join(project, name), program);
    const options = '--strict --noEmit --skipDefaultLibCheck --module node16 --target es2022'.split(
      ' ',
    );
    succeed(project, [inProject('node_modules/.bin/tsc'), ...options, ...files]);
  });

  it.runIf(hasTool('publint'))('passes publint', () => {
    succeed(project, [inProject('node_modules/.bin/publint'), 'run', '--strict', tarball]);
  });

  it.runIf(hasTool('attw'))('passes attw', () => {
    succeed(project, [inProject('node_modules/.bin/attw'), '--no-definitely-typed', tarball]);
  });
});

// Without the development dependencies, `npm run build` would replace node_modules under the tests.
describe.skipIf(sanitized || !npm || !hasTool('prebuildify'))('the prebuild', () => {
  const env = { BATCHLIN_TOOLCHAIN: join(folder, 'absent') };

  it.each([[[]], [['--ignore-scripts']]])('is started by npm run prebuild %j', (flags) => {
    expect(attempt(inProject(''), ['npm', 'run', 'prebuild', ...flags], env)).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/Expected BATCHLIN_TOOLCHAIN|must be made there/),
    });
  });

  it('is not started by npm run build, whose hook it is by name', () => {
    succeed(inProject(''), ['npm', 'run', 'build', '--', '--only=library'], env);
  });
});
