// Runs as the package is installed, and builds the addon unless a prebuilt one serves here.
import { spawnSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ADDON } from './builders.js';
import { chooseNvcc } from './compilers.js';
import { nativeStep } from './native.js';
import { prebuild, refuseWindows } from './platform.js';
import { root } from './sources.js';
import { buildIfStale } from './stale.js';
import { BuildError, runMain, setting } from './tools.js';

/** @returns {boolean} Tried in a process of its own, which a foreign binary may crash. */
function prebuildLoads() {
  const { status } = spawnSync(process.execPath, ['--eval', "require('node-gyp-build')('.')"], {
    cwd: root,
    env: { ...process.env, PREBUILDS_ONLY: '1' },
    stdio: 'ignore',
  });
  return status === 0;
}

await runMain(async () => {
  refuseWindows();
  // Only a clone has lib/, and scripts/build.js builds it when it is used.
  if (existsSync(join(root, 'lib'))) return;
  const forced =
    setting('BATCHLIN_BUILD_FROM_SOURCE', ['0', '1']) === '1' ||
    // An earlier build goes before the prebuilt binary, so it is the one to bring up to date.
    existsSync(join(root, 'build/Release', ADDON));
  const loads = !forced && prebuildLoads();
  // An Arm host with a GPU and nvcc gets the back end that its prebuilt binary lacks.
  if (loads && (prebuild?.cuda || !chooseNvcc())) return;
  const step = nativeStep({ installing: true });
  try {
    await buildIfStale(step);
  } catch (error) {
    if (!(error instanceof BuildError)) throw error;
    const reason = loads
      ? 'the prebuilt binary has no CUDA'
      : 'no prebuilt binary suits this machine';
    const why = forced ? '' : `, because ${reason}`;
    const way = chooseNvcc() ? ' With BATCHLIN_CUDA=0 it needs neither CMake nor CUDA.' : '';
    throw new BuildError(`${error.message}\nbatchlin was being built from source${why}.${way}`);
  }
});
