// The build step of the addons: chooses CUDA or not, and cmake-js or node-gyp.
import { spawnSync } from 'node:child_process';
import { copyFileSync, existsSync, mkdirSync, renameSync, rmSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { join, resolve } from 'node:path';
import { filesUnder, root } from './sources.js';
import { BuildError, findProgram, runPackage } from './tools.js';

const { env } = process;
const ADDON = 'batchlin.node';
const TESTKIT = 'batchlin_testkit.node';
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
 * @param {Record<string, string>} definitions
 * @param {string[]} addons
 */
function buildWithCmake(definitions, addons) {
  // Each kind has a directory of its own, so that switching between them compiles nothing.
  const directory =
    definitions.BATCHLIN_WITH_CUDA === 'ON' ? 'build/cmake-cuda' : 'build/cmake-cpu';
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

  mkdirSync(join(root, 'build/Release'), { recursive: true });
  for (const addon of addons) {
    // Renaming leaves the old file intact for any process that has it loaded.
    const target = join(root, 'build/Release', addon);
    copyFileSync(join(root, directory, 'Release', addon), `${target}.new`);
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
  const addons = testkit ? [ADDON, TESTKIT] : [ADDON];
  const directories = ['native', ...(nvcc ? ['cuda'] : []), ...(testkit ? ['bench/native'] : [])];
  return {
    name: 'native',
    inputs: () => [
      builder === 'cmake' ? 'CMakeLists.txt' : 'binding.gyp',
      ...directories.flatMap((directory) => filesUnder(directory, /^[^.]/)),
    ],
    outputs: addons.map((addon) => `build/Release/${addon}`),
    settings: { builder, definitions, compiler: env.CXX },
    build() {
      requireTools(builder);
      console.error(`Building the addon ${nvcc ? 'with' : 'without'} CUDA.`);
      if (builder === 'cmake') buildWithCmake(definitions, addons);
      else buildWithGyp();
    },
  };
}
