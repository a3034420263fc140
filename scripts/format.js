// Formats the sources with Prettier and clang-format, or with --check only reports.
import { filesUnder } from './sources.js';
import { BuildError, findProgram, packageScript, run, runMain } from './tools.js';

/** @param {boolean} check */
function formatScripts(check) {
  const prettier = packageScript('prettier/bin/prettier.cjs');
  const options = [check ? '--check' : '--write', '--cache', '--log-level=warn'];
  run('Prettier', process.execPath, [prettier, ...options, '**/*.{ts,mts,cts,js,mjs,cjs}']);
}

/** @param {boolean} check */
function formatNative(check) {
  // Versions differ in their output; the sources follow 14.
  const program = findProgram('clang-format-14', 'clang-format');
  if (!program)
    throw new BuildError('Install clang-format 14: sudo apt-get install clang-format-14');
  const files = ['native', 'cuda', 'bench', 'test'].flatMap((top) =>
    filesUnder(top, /\.(h|cc|cpp|cuh|cu)$/),
  );
  const mode = check ? ['--dry-run', '--Werror'] : ['-i'];
  run('clang-format', program, [...mode, ...files]);
}

await runMain(() => {
  const check = process.argv.includes('--check');
  formatScripts(check);
  formatNative(check);
});
