// Test files run one at a time, each in its own process, because some fill most of a GPU.
export default {
  test: {
    include: ['test/**/*.test.ts'],
    pool: 'forks',
    fileParallelism: false,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
};
