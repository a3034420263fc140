// Test files run one at a time, each in its own process, because some fill most of a GPU.

// scripts/sanitize.js names a sanitizer's runtime, for those processes but not for vitest's own.
const preload = process.env.BATCHLIN_TEST_PRELOAD;

export default {
  test: {
    include: ['test/**/*.test.ts'],
    pool: 'forks',
    fileParallelism: preload !== undefined,
    maxWorkers: 2,
    env: preload ? { LD_PRELOAD: preload } : {},
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
};
