// Brings a checkout up to date: dependencies, addon and JavaScript, each only if it is stale.
//
//   node scripts/build.js [--only=native|js] [--testkit]
//
// docs/architecture.md lists the environment variables that steer it.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { nativeStep } from './native.js';
import { filesUnder, root } from './sources.js';
import { buildIfStale } from './stale.js';
import { BuildError, run, runPackage } from './tools.js';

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
    if (!installed()) run('Installing the dependencies', 'npm', ['ci', '--include=dev']);
  },
};

/**
 * @param {string} name
 * @param {string} project
 * @param {string} output
 * @param {string[]} directories
 * @returns {import('./stale.js').Step}
 */
function typescriptStep(name, project, output, directories) {
  const sources = () => directories.flatMap((directory) => filesUnder(directory, /\.ts$/));
  return {
    name,
    inputs: () => ['tsconfig.json', project, ...sources()],
    outputs: [output],
    build() {
      runPackage(`Compiling the ${name}`, 'typescript/bin/tsc', ['-p', project]);
    },
  };
}

async function main() {
  const { values } = parseArgs({
    options: { only: { type: 'string' }, testkit: { type: 'boolean', default: false } },
  });
  if (![undefined, 'native', 'js'].includes(values.only)) {
    throw new BuildError(`Expected --only to be native or js, but received '${values.only}'.`);
  }
  if (!installed()) await buildIfStale(dependenciesStep);
  if (values.only !== 'js') await buildIfStale(nativeStep(values.testkit));
  if (values.only === 'native') return;
  await buildIfStale(typescriptStep('library', 'tsconfig.json', 'dist', ['lib']));
  const programs = ['lib', 'bench', 'examples', 'test/support'];
  await buildIfStale(typescriptStep('programs', 'tsconfig.programs.json', 'build/js', programs));
}

main().catch((error) => {
  console.error(error instanceof BuildError ? error.message : error);
  process.exitCode = 1;
});
