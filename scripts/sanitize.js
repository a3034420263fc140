// Runs the tests on the CPU addon under the compiler's sanitizers.
//
//   node scripts/sanitize.js [address|thread] [arguments for vitest]
//
// Each run has a copy of the package under build/, whose addon is instrumented. Tests and their child
// processes find that addon as they would the ordinary one, which is never touched.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { sanitizedStep } from './native.js';
import { filesUnder, root } from './sources.js';
import { buildIfStale } from './stale.js';
import { BuildError, packageScript, run, runMain } from './tools.js';

/**
 * @typedef {object} Sanitizer
 * @property {string} flags The value of -fsanitize.
 * @property {string} library
 * @property {(reports: string) => Record<string, string>} options Given the prefix of report files.
 * @property {string[]} files Parts of the names of the test files to run; empty for all.
 */

/** @type {Record<string, Sanitizer>} */
const sanitizers = {
  address: {
    flags: 'address,undefined,float-cast-overflow',
    library: 'libasan.so',
    options: (reports) => ({
      // GCC's runtime guesses where an addon's thread-local block lies, and a wrong guess crashes it.
      ASAN_OPTIONS: `log_path="${reports}":allocator_may_return_null=1:intercept_tls_get_addr=0`,
      LSAN_OPTIONS: `suppressions="${join(root, 'scripts/leaks.supp')}":print_suppressions=0`,
      UBSAN_OPTIONS: 'print_stacktrace=1',
    }),
    files: [],
  },
  thread: {
    flags: 'thread',
    library: 'libtsan.so',
    options: (reports) => ({
      // The reports decide, not the exit code: see isWithinNode.
      TSAN_OPTIONS: `log_path="${reports}":allocator_may_return_null=1:exitcode=0`,
    }),
    files: [
      ...['runtime.test', 'test/tensor/', 'devices', 'sequences'],
      ...['ring', 'leases', 'watch', 'long-calls'],
    ],
  },
};

const COPIED = [
  ...['package.json', 'vitest.config.js', 'README.md', 'docs'],
  ...['lib', 'scripts', 'test', 'dist', 'build/js'],
];

/** @param {string} copy */
function copyPackage(copy) {
  for (const path of [...COPIED, 'node_modules', 'reports']) {
    rmSync(join(copy, path), { recursive: true, force: true });
  }
  for (const path of COPIED) cpSync(join(root, path), join(copy, path), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(copy, 'node_modules'));
  mkdirSync(join(copy, 'reports'));
}

/**
 * @param {string} library
 * @returns {string}
 */
function locate(library) {
  const [compiler] = (process.env.CXX ?? 'c++').split(' ');
  const found = spawnSync(compiler, [`-print-file-name=${library}`], { encoding: 'utf8' });
  const path = found.stdout?.trim();
  if (path && existsSync(path)) return path;
  throw new BuildError(`The sanitizers need GCC and its ${library}: sudo apt-get install g++`);
}

/** A stack whose innermost frame, the C and C++ runtimes aside, is in the addon. */
const STACK_OF_ADDON = /:\n(?: +#.*\(lib(?:tsan|stdc\+\+|c)\.so.*\n)* +#.*\(batchlin\.node\+/;

/**
 * Node.js is not instrumented, so the atomics that order its own threads go unseen. A suppression
 * would not do: it matches any frame, and Node.js lies below every call to the addon.
 * @param {string} report
 * @returns {boolean}
 */
function isWithinNode(report) {
  return report.includes('ThreadSanitizer: data race') && !STACK_OF_ADDON.test(report);
}

/**
 * @param {string} folder
 * @returns {string[]}
 */
function findingsIn(folder) {
  return filesUnder(folder, /./)
    .flatMap((path) => readFileSync(join(root, path), 'utf8').split(/^=+$/m))
    .map((report) => report.replace(/^ThreadSanitizer: reported \d+ warnings$/m, '').trim())
    .filter((report) => report !== '' && !isWithinNode(report));
}

/**
 * @param {string} name
 * @param {string[]} args
 * @returns {Promise<boolean>} Whether the tests passed and the sanitizer reported nothing.
 */
async function check(name, args) {
  const { flags, library, options, files } = sanitizers[name];
  const folder = `build/sanitize-${name}`;
  const copy = join(root, folder);
  const preload = locate(library);
  await buildIfStale(sanitizedStep(name, flags, folder));
  copyPackage(copy);

  const vitest = [packageScript('vitest/vitest.mjs'), 'run', ...(args.length > 0 ? args : files)];
  // A sanitizer's fixed address ranges can collide with a randomised layout.
  const { status, error } = spawnSync('setarch', ['-R', process.execPath, ...vitest], {
    cwd: copy,
    stdio: 'inherit',
    env: {
      ...process.env,
      ...options(join(copy, 'reports', name)),
      BATCHLIN_TEST_PRELOAD: preload,
      BATCHLIN_TEST_DEVICES: 'cpu',
      BATCHLIN_REQUIRE_GPU: undefined,
    },
  });
  if (error) throw new BuildError(`Running setarch, of util-linux, failed: ${error.message}`);
  // Files catch the report of a process whose end no test looks at.
  const findings = findingsIn(`${folder}/reports`);
  for (const finding of findings) console.error(`\n${finding}`);
  return status === 0 && findings.length === 0;
}

async function main() {
  const args = process.argv.slice(2);
  const names = Object.hasOwn(sanitizers, args[0]) ? args.splice(0, 1) : Object.keys(sanitizers);
  run('Building the JavaScript', process.execPath, ['scripts/build.js', '--only=js']);
  for (const name of names) {
    if (!(await check(name, args))) throw new BuildError(`The ${name} sanitizer's run failed.`);
  }
}

await runMain(main);
