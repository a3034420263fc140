// Makes the binary that the package ships for this platform, and checks it. docs/releasing.md has the reasons.
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { platform, PLATFORMS, prebuild } from './platform.js';
import { checkPrebuild } from './prebuild-check.js';
import { root } from './sources.js';
import { prepareToolchain, toolchain } from './toolchain.js';
import { BuildError, run, runMain, runPackage } from './tools.js';

/**
 * npm takes `prebuild` for a hook of `build`, and nothing tells the two calls apart. But only
 * `npm run prebuild` goes on to `postprebuild`, so the work waits for that, unless hooks are off.
 * @returns {boolean}
 */
function mayBeHookOfBuild() {
  const { npm_lifecycle_event: event, npm_config_ignore_scripts: hooksOff } = process.env;
  return event === 'prebuild' && hooksOff !== 'true';
}

await runMain(async () => {
  if (mayBeHookOfBuild()) return;
  if (!prebuild) {
    throw new BuildError(`Prebuilds are for ${PLATFORMS.join(', ')}, and must be made there.`);
  }
  await prepareToolchain();
  run('Building the library', process.execPath, ['scripts/build.js', '--only=library']);

  // prebuildify takes the addon out of build/Release, so it gets a folder of its own.
  const stage = join(root, 'build/prebuild');
  mkdirSync(stage, { recursive: true });
  const prebuilds = join(root, 'prebuilds', platform);
  rmSync(prebuilds, { recursive: true, force: true });
  try {
    runPackage('prebuildify', 'prebuildify/bin.js', [
      ...['--cwd', stage, '--out', root, '--name', 'batchlin', '--napi', '--tag-libc'],
      ...['--strip', '--strip-bin', toolchain.strip],
      ...['--node-gyp', join(root, 'scripts/prebuild-shim.js')],
    ]);
    checkPrebuild(join(prebuilds, 'batchlin.glibc.node'));
  } catch (error) {
    // So that it cannot be packed.
    rmSync(prebuilds, { recursive: true, force: true });
    throw error;
  }
});
