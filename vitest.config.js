// Each test file has a process of its own. Without a GPU, files run side by side.
//
// With one they run in turn, as a small card has room for no more. `--maxWorkers` lifts that for all
// but the files below, which then follow one at a time.
import { existsSync } from 'node:fs';
import { availableParallelism } from 'node:os';

/** They fill the card, crash it, contend for it on purpose, or must catch a call as it runs. */
const NEED_THE_CARD = [
  'test/call/long-calls.test.ts',
  'test/cholesky/{bits,extent}.test.ts',
  'test/runtime/{memory,runtime}.test.ts',
];

/** Each file's CPU back end takes every core, and some files take a gigabyte or two. */
const MOST_WORKERS = 6;

// scripts/sanitize.js names a sanitizer's runtime, for those processes but not for vitest's own.
const { BATCHLIN_TEST_PRELOAD: preload, BATCHLIN_TEST_DEVICES: devices = 'cuda' } = process.env;

// The driver's device files, on Linux and under WSL.
const usesGpu = devices.includes('cuda') && ['/dev/nvidiactl', '/dev/dxg'].some(existsSync);

const common = {
  pool: 'forks',
  env: preload ? { LD_PRELOAD: preload } : {},
  testTimeout: 300_000,
  hookTimeout: 300_000,
};

export default {
  test: {
    maxWorkers: usesGpu ? 1 : Math.min(availableParallelism(), preload ? 2 : MOST_WORKERS),
    projects: [
      {
        test: { ...common, name: 'shared', include: ['test/**/*.test.ts'], exclude: NEED_THE_CARD },
      },
      { test: { ...common, name: 'alone', include: NEED_THE_CARD, fileParallelism: !usesGpu } },
    ],
  },
};
