/** Whether `npm run sanitize` runs these tests, which makes the addon many times slower. */
export const sanitized: boolean = process.env.BATCHLIN_TEST_PRELOAD !== undefined;
