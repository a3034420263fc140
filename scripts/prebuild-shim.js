#!/usr/bin/env node
// Stands in for node-gyp, which is all that prebuildify can call: ignores its arguments, runs
// cmake-js, and leaves the addon where node-gyp would.
import { join, relative } from 'node:path';
import { ADDON, buildWithCmake } from './builders.js';
import { ARCHITECTURES, OLDEST_MACOS } from './prebuild-check.js';
import { requireTools } from './compilers.js';
import { prebuild } from './platform.js';
import { squeezeGpuCode } from './prebuild-squeeze.js';
import { root } from './sources.js';
import { CMAKE_FOLDER, cudaTools, toolchain } from './toolchain.js';
import { runMain } from './tools.js';

await runMain(() => {
  requireTools('cmake', toolchain.cxx);
  const definitions = {
    BATCHLIN_PORTABLE: 'ON',
    CMAKE_CXX_COMPILER: toolchain.cxx,
    ...(process.platform === 'darwin' && { CMAKE_OSX_DEPLOYMENT_TARGET: OLDEST_MACOS }),
    ...(prebuild?.cuda && {
      BATCHLIN_WITH_CUDA: 'ON',
      BATCHLIN_CUDA_ARCHS: ARCHITECTURES.join(','),
      CMAKE_CUDA_COMPILER: cudaTools.nvcc,
      CMAKE_CUDA_HOST_COMPILER: toolchain.cxx,
    }),
  };
  const output = join(relative(root, process.cwd()), 'build/Release', ADDON);
  buildWithCmake(CMAKE_FOLDER, definitions, [output]);
  if (prebuild?.cuda) squeezeGpuCode(join(root, output));
});
