// Brings a checkout up to date: dependencies, addon and JavaScript, each only if it is stale.
//
//   node scripts/build.js [--only=native|js|library] [--testkit]
//
// docs/install.md lists the environment variables that steer it.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { nativeStep } from './native.js';
import { refuseWindows } from './platform.js';
import { root } from './sources.js';
import { buildIfStale } from './stale.js';
import { BuildError, run, runMain } from './tools.js';
import { libraryStep, programsStep } from './typescript.js';

/** @returns {boolean} Whether each direct dependency is there, at the version of the lock file. */
function installed() {
  /** @param {string} path */
  const read = (path) => JSON.parse(readFileSync(join(root, path), 'utf8'));
  const { dependencies, devDependencies } = read('package.json');
  const { packages } = read('package-lock.json');
  return Object.keys({ ...dependencies, ...devDependencies }).every((name) => {
    const manifest = `node_modules/${name}/package.json`;
    const locked = packages[`node_modules/${name}`]?.version;
    return existsSync(join(root, manifest)) && read(manifest).version === locked;
  });
}

/** @type {import('./stale.js').Step} */
const dependenciesStep = {
  name: 'dependencies',
  inputs: () => ['package-lock.json'],
  outputs: ['node_modules'],
  // The stamp cannot vouch for node_modules, so this step takes only the lock.
  settings: Date.now(),
  build() {
    if (installed()) return;
    // Without scripts, because the package's own `prepare` is this program. As that, it inherits
    // the flags of `npm pack --dry-run`.
    const args = ['ci', '--include=dev', '--ignore-scripts', '--dry-run=false'];
    run('Installing the dependencies', 'npm', args);
  },
};

async function main() {
  const { values } = parseArgs({
    options: { only: { type: 'string' }, testkit: { type: 'boolean', default: false } },
  });
  const { only, testkit } = values;
  if (![undefined, 'native', 'js', 'library'].includes(only)) {
    throw new BuildError(`Expected --only to be native, js or library, but received '${only}'.`);
  }
  refuseWindows();
  if (!installed()) await buildIfStale(dependenciesStep);
  if (only === undefined || only === 'native') await buildIfStale(nativeStep({ testkit }));
  if (only !== 'native') await buildIfStale(libraryStep);
  if (only === undefined || only === 'js') await buildIfStale(programsStep);
}

await runMain(main);
