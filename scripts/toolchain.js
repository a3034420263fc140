// The compilers of the prebuilt binary, which on Linux come from conda-forge.
import { rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { platform, prebuild } from './platform.js';
import { root } from './sources.js';
import { buildIfStale } from './stale.js';
import { BuildError, findProgram, run } from './tools.js';

const SPECIFICATION = `scripts/toolchains/${platform}.yml`;
const FOLDER = 'build/toolchain';
export const CMAKE_FOLDER = 'build/cmake-prebuild';
const given = process.env.BATCHLIN_TOOLCHAIN;
const prefix = given ? resolve(given) : join(root, FOLDER);

/** @param {string} name */
const tool = (name) => (prebuild?.conda ? join(prefix, `bin/${prebuild.conda}-${name}`) : name);

export const toolchain = {
  cxx: tool(prebuild?.conda ? 'g++' : 'c++'),
  strip: tool('strip'),
  inspector: tool(prebuild?.conda ? 'readelf' : 'otool'),
};

export const cudaTools = {
  nvcc: join(prefix, 'bin/nvcc'),
  cuobjdump: join(prefix, 'bin/cuobjdump'),
  fatbinary: join(prefix, 'bin/fatbinary'),
};

function install() {
  const micromamba = findProgram('micromamba');
  if (!micromamba) {
    throw new BuildError(
      'The prebuild takes its compilers from conda-forge. Install micromamba, or make an ' +
        `environment from ${SPECIFICATION} and name its folder in BATCHLIN_TOOLCHAIN.`,
    );
  }
  rmSync(prefix, { recursive: true, force: true });
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--file', SPECIFICATION];
  run('Installing the compilers', micromamba, args);
}

export async function prepareToolchain() {
  if (!prebuild?.conda) return;
  const tools = Object.values({ ...toolchain, ...(prebuild.cuda && cudaTools) });
  const missing = given && tools.find((path) => !findProgram(path));
  if (missing) {
    throw new BuildError(
      `Expected BATCHLIN_TOOLCHAIN to be an environment of ${SPECIFICATION}, but ${missing} is missing.`,
    );
  }
  await buildIfStale({
    name: 'toolchain',
    inputs: () => [SPECIFICATION],
    outputs: given ? [] : [FOLDER],
    settings: prefix,
    build() {
      if (!given) install();
      // CMake does not notice that a compiler has been replaced.
      rmSync(join(root, CMAKE_FOLDER), { recursive: true, force: true });
    },
  });
}
