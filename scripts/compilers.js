// Which compilers this machine has, and what to install where one is missing.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { BuildError, findProgram, setting } from './tools.js';

const { env } = process;

/** @returns {string | undefined} nvcc's path, if CUDA is to be built. */
export function chooseNvcc() {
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

/**
 * Machine code for this machine's cards, as far as nvcc knows them, and PTX that any card can run.
 * @param {string} nvcc
 * @returns {string} As BATCHLIN_CUDA_ARCHS.
 */
export function architecturesHere(nvcc) {
  /** @type {(program: string, ...args: string[]) => string[]} */
  const wordsOf = (program, ...args) =>
    spawnSync(program, args, { encoding: 'utf8' }).stdout?.split(/\s+/) ?? [];
  const cards = wordsOf('nvidia-smi', '--query-gpu=compute_cap', '--format=csv,noheader')
    .map((word) => Number(word.replace('.', '')))
    .filter((capability) => capability >= 80);
  if (cards.length === 0) return '80,90a,80-ptx';
  const known = wordsOf(nvcc, '--list-gpu-code');
  const names = cards.map((card) => {
    if (card === 90) return '90a';
    return known.includes(`sm_${card}`) ? `${card}` : card > 90 ? '90-ptx' : '80';
  });
  return [...new Set(names), '80-ptx'].join();
}

/** @returns {boolean} */
export function hasCmake() {
  const { stdout } = spawnSync('cmake', ['--version'], { encoding: 'utf8' });
  const [, major, minor] = /(\d+)\.(\d+)/.exec(stdout ?? '') ?? [];
  return Number(major) * 100 + Number(minor) >= 318;
}

/**
 * @param {'cmake' | 'gyp'} builder
 * @param {string} [compiler]
 */
export function requireTools(builder, compiler = env.CXX?.split(' ')[0]) {
  const cmake = builder === 'cmake';
  const needs = [
    {
      what: 'a C++20 compiler (GCC 11, Clang 14 or later)',
      found: compiler ? findProgram(compiler) : findProgram('c++', 'g++', 'clang++'),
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
  const ways =
    process.platform === 'darwin'
      ? ['xcode-select --install', ...(cmake ? ['brew install cmake'] : [])]
      : [
          `Debian, Ubuntu: sudo apt-get install ${needs.map(({ apt }) => apt).join(' ')}`,
          `Fedora, RHEL:   sudo dnf install ${needs.map(({ dnf }) => dnf).join(' ')}`,
        ];
  throw new BuildError(`Building the addon needs ${list}. To install:\n  ${ways.join('\n  ')}`);
}
