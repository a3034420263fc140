// The README's code, taken from the page and run on the built package.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';

import { succeed } from '../support/consumer.js';
import { inProject } from '../support/examples.js';
import { scratch } from '../support/files.js';
import { blocksOf, expectPrintsComments } from '../support/pages.js';

const { folder } = scratch('');

const examples = blocksOf('README.md', 'js');
const commands = blocksOf('README.md', 'sh').flatMap((block) =>
  block.replace(/ *#.*/g, '').trim().split('\n'),
);

it('has examples', () => {
  expect(examples.length).toBeGreaterThan(0);
});

it.each(examples.map((code, at) => [at + 1, code]))('example %i prints its comments', (_, code) => {
  expectPrintsComments(code);
});

it('shows commands that work', () => {
  writeFileSync(join(folder, 'covariance.csv'), '4,2\n2,10\n');
  const calls = commands.filter((line) => line.startsWith('npx batchlin '));
  for (const line of calls) {
    succeed(folder, [process.execPath, inProject('dist/cli/bin.js'), ...line.split(' ').slice(2)]);
  }
  expect(readFileSync(join(folder, 'factor.csv'), 'utf8')).toBe('2,0\n1,3\n');
});
