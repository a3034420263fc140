// The build steps of the addons: chooses CUDA or not, and cmake-js or node-gyp.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ADDON, buildWithCmake, buildWithGyp } from './builders.js';
import { architecturesHere, chooseNvcc, hasCmake, requireTools } from './compilers.js';
import { filesUnder, root } from './sources.js';
import { BuildError, setting } from './tools.js';

const { env } = process;
const TESTKIT = 'batchlin_testkit.node';
const FAKES = ['fake_driver.so', 'fake_cublas_lt.so', 'fake_machine'];

/**
 * @param {object} options
 * @param {boolean} [options.testkit] A clone's CUDA build has it anyway, for the tests of large matrices.
 * @param {boolean} [options.installing] Takes node-gyp, which npm brings, unless CUDA is built.
 * @returns {import('./stale.js').Step}
 */
export function nativeStep({ testkit: needsTestkit = false, installing = false }) {
  const nvcc = chooseNvcc();
  const needsCmake = needsTestkit || nvcc !== undefined;
  const testkit = needsCmake && existsSync(join(root, 'bench/native/CMakeLists.txt'));
  const preferred = needsCmake || (!installing && hasCmake()) ? 'cmake' : 'gyp';
  const builder = setting('BATCHLIN_BUILDER', ['cmake', 'gyp']) ?? preferred;
  if (builder === 'gyp' && needsCmake) {
    throw new BuildError('BATCHLIN_BUILDER=gyp builds neither CUDA nor the benchmarks; unset it.');
  }

  const definitions = {
    BATCHLIN_WITH_CUDA: nvcc ? 'ON' : 'OFF',
    BATCHLIN_TESTKIT: testkit ? 'ON' : 'OFF',
    BATCHLIN_WERROR: setting('BATCHLIN_WERROR', ['0', '1']) === '1' ? 'ON' : 'OFF',
    ...(nvcc && {
      CMAKE_CUDA_COMPILER: nvcc,
      BATCHLIN_CUDA_ARCHS: env.BATCHLIN_CUDA_ARCHS || architecturesHere(nvcc),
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
