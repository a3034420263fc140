// The build step of the addons: chooses CUDA or not, and cmake-js or node-gyp.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { filesUnder, root } from './sources.js';
import { BuildError, findProgram, runPackage } from './tools.js';

const { env } = process;
const ADDON = 'batchlin.node';
const TESTKIT = 'batchlin_testkit.node';
const FAKES = ['fake_driver.so', 'fake_machine'];
const jobs = env.BATCHLIN_JOBS ?? String(availableParallelism());

/**
 * @template {string} T
 * @param {string} name
 * @param {T[]} values
 * @returns {T | undefined}
 */
function setting(name, values) {
  const value = values.find((known) => known === env[name]);
  if (value !== undefined || !env[name]) return value;
  throw new BuildError(
    `Expected ${name} to be ${values.join(' or ')}, but received '${env[name]}'.`,
  );
}

/** @returns {string | undefined} nvcc's path, if CUDA is to be built. */
function chooseNvcc() {
  const wanted = setting('BATCHLIN_CUDA', ['0', '1']);
  if (wanted === '0') return undefined;
  const toolkit = env.CUDA_HOME ?? env.CUDA_PATH ?? '/usr/local/cuda';
  const nvcc = findProgram(env.CUDACXX, 'nvcc', join(toolkit, 'bin/nvcc'));
  if (wanted === undefined) {
    const listing = nvcc && spawnSync('nvidia-smi', ['-L'], { encoding: 'utf8' }).stdout;
    return listing?.includes('GPU ') ? nvcc : undefined;
  }
  if (nvcc) return nvcc;
  throw new BuildError(
    'BATCHLIN_CUDA=1 needs nvcc. Install the CUDA toolkit, version 12 or later, and put its bin ' +
      'directory on PATH; or unset BATCHLIN_CUDA to build for the CPU alone.',
  );
}

/** @returns {boolean} */
function hasCmake() {
  const { stdout } = spawnSync('cmake', ['--version'], { encoding: 'utf8' });
  const [, major, minor] = /(\d+)\.(\d+)/.exec(stdout ?? '') ?? [];
  return Number(major) * 100 + Number(minor) >= 318;
}

/** @param {'cmake' | 'gyp'} builder */
function requireTools(builder) {
  const cmake = builder === 'cmake';
  const needs = [
    {
      what: 'a C++20 compiler (GCC 11, Clang 14 or later)',
      found: env.CXX ? findProgram(env.CXX.split(' ')[0]) : findProgram('c++', 'g++', 'clang++'),
      apt: 'g++',
      dnf: 'gcc-c++',
    },
    {
      what: 'make',
      found: findProgram('make', cmake ? 'ninja' : undefined),
      apt: 'make',
      dnf: 'make',
    },
    cmake
      ? { what: 'CMake 3.18 or later', found: hasCmake(), apt: 'cmake', dnf: 'cmake' }
      : {
          what: 'Python 3',
          found: findProgram('python3', 'python'),
          apt: 'python3',
          dnf: 'python3',
        },
  ].filter(({ found }) => !found);
  if (needs.length === 0) return;
  const list = new Intl.ListFormat('en-GB').format(needs.map(({ what }) => what));
  throw new BuildError(
    `Building the addon needs ${list}. To install:\n` +
      `  Debian, Ubuntu: sudo apt-get install ${needs.map(({ apt }) => apt).join(' ')}\n` +
      `  Fedora, RHEL:   sudo dnf install ${needs.map(({ dnf }) => dnf).join(' ')}`,
  );
}

/**
 * @param {string} directory CMake's. Each kind has its own, so that switching compiles nothing.
 * @param {Record<string, string>} definitions
 * @param {string[]} outputs Where each built file goes, from the root.
 */
function buildWithCmake(directory, definitions, outputs) {
  const common = ['--out', directory, '--log-level', 'warn'];
  const defines = Object.entries(definitions).map(([name, value]) => `--CD${name}=${value}`);
  runPackage('Configuring the addon', 'cmake-js/bin/cmake-js', [
    'configure',
    ...common,
    ...defines,
  ]);
  runPackage('Compiling the addon', 'cmake-js/bin/cmake-js', [
    'build',
    ...common,
    '--parallel',
    jobs,
  ]);

  for (const output of outputs) {
    const target = join(root, output);
    mkdirSync(dirname(target), { recursive: true });
    // Renaming leaves the old file intact for any process that has it loaded.
    copyFileSync(join(root, directory, 'Release', basename(output)), `${target}.new`);
    renameSync(`${target}.new`, target);
  }
}

function buildWithGyp() {
  // Node.js's own headers, where they are installed, spare a download.
  const prefix = resolve(process.execPath, '../..');
  const headers = existsSync(join(prefix, 'include/node/common.gypi'))
    ? [`--nodedir=${prefix}`]
    : [];
  rmSync(join(root, 'build/Release', ADDON), { force: true });
  const args = ['configure', 'build', '--loglevel=warn', `--jobs=${jobs}`, ...headers];
  runPackage('Compiling the addon', 'node-gyp/bin/node-gyp.js', args);
}

/**
 * @param {boolean} needsTestkit A CUDA build has it anyway, for the tests of large matrices.
 * @returns {import('./stale.js').Step}
 */
export function nativeStep(needsTestkit) {
  const nvcc = chooseNvcc();
  const needsCmake = needsTestkit || nvcc !== undefined;
  const testkit = needsCmake && existsSync(join(root, 'bench/native/CMakeLists.txt'));
  const builder =
    setting('BATCHLIN_BUILDER', ['cmake', 'gyp']) ?? (needsCmake || hasCmake() ? 'cmake' : 'gyp');
  if (builder === 'gyp' && needsCmake) {
    throw new BuildError('BATCHLIN_BUILDER=gyp builds neither CUDA nor the benchmarks; unset it.');
  }

  const definitions = {
    BATCHLIN_WITH_CUDA: nvcc ? 'ON' : 'OFF',
    BATCHLIN_TESTKIT: testkit ? 'ON' : 'OFF',
    BATCHLIN_WERROR: setting('BATCHLIN_WERROR', ['0', '1']) === '1' ? 'ON' : 'OFF',
    ...(nvcc && {
      CMAKE_CUDA_COMPILER: nvcc,
      BATCHLIN_CUDA_ARCHS: env.BATCHLIN_CUDA_ARCHS || '80,90a,80-ptx',
    }),
  };
  const parts = [
    { wanted: true, directory: 'native', files: [ADDON] },
    { wanted: nvcc, directory: 'cuda', files: [] },
    { wanted: testkit, directory: 'bench/native', files: [TESTKIT] },
    { wanted: testkit && nvcc, directory: 'test/native', files: FAKES },
  ].filter(({ wanted }) => wanted);
  const outputs = parts.flatMap(({ files }) => files.map((name) => `build/Release/${name}`));
  return {
    name: 'native',
    inputs: () => [
      builder === 'cmake' ? 'CMakeLists.txt' : 'binding.gyp',
      ...parts.flatMap(({ directory }) => filesUnder(directory, /^[^.]/)),
    ],
    outputs,
    settings: { builder, definitions, compiler: env.CXX },
    build() {
      requireTools(builder);
      console.error(`Building the addon ${nvcc ? 'with' : 'without'} CUDA.`);
      if (builder === 'gyp') buildWithGyp();
      else buildWithCmake(`build/cmake-${nvcc ? 'cuda' : 'cpu'}`, definitions, outputs);
    },
  };
}

/**
 * The CPU addon, instrumented, for a copy of the package.
 * @param {string} name
 * @param {string} sanitizers The value of -fsanitize.
 * @param {string} copy The copy's folder, from the root.
 * @returns {import('./stale.js').Step}
 */
export function sanitizedStep(name, sanitizers, copy) {
  const definitions = { BATCHLIN_SANITIZERS: sanitizers };
  const outputs = [`${copy}/build/Release/${ADDON}`];
  return {
    name: `native-${name}`,
    inputs: () => ['CMakeLists.txt', ...filesUnder('native', /^[^.]/)],
    outputs,
    settings: { definitions, compiler: env.CXX },
    build() {
      requireTools('cmake');
      console.error(`Building the addon with -fsanitize=${sanitizers}.`);
      buildWithCmake(`build/cmake-${name}`, definitions, outputs);
    },
  };
}
