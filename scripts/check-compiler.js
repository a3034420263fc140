// Checks that a compiler takes every native source. It builds nothing.
//
//   node scripts/check-compiler.js clang++-14
import { execFile } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { promisify } from 'node:util';
import { filesUnder, root } from './sources.js';
import { BuildError, runMain } from './tools.js';

const FLAGS = [
  ...['-std=gnu++20', '-fsyntax-only', '-Wall', '-Wextra', '-Werror', '-I.'],
  ...['-DNAPI_VERSION=8', '-DNAPI_CPP_EXCEPTIONS'],
  ...[
    '-isystem',
    'node_modules/node-addon-api',
    '-isystem',
    'node_modules/node-api-headers/include',
  ],
];

await runMain(async () => {
  const [compiler = 'c++'] = process.argv.slice(2);
  // The workers share this one iterator.
  const sources = filesUnder('native', /\.cc$/).values();
  /** @type {string[]} */
  const faults = [];
  async function work() {
    for (const source of sources) {
      await promisify(execFile)(compiler, [...FLAGS, source], { cwd: root }).catch((error) =>
        faults.push(error.message),
      );
    }
  }
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  if (faults.length > 0) throw new BuildError(faults.join('\n'));
});
