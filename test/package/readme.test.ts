// The README's code, taken from the page and run on the built package.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';

import { succeed } from '../support/consumer.js';
import { inProject } from '../support/examples.js';
import { scratch } from '../support/files.js';

const page = readFileSync(inProject('README.md'), 'utf8');
const { folder } = scratch('');

function blocksOf(language: string): string[] {
  const blocks = page.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm'));
  return [...blocks].map(([, code]) => code);
}

const commands = blocksOf('sh').flatMap((block) => block.replace(/ *#.*/g, '').trim().split('\n'));

it('has examples', () => {
  expect(blocksOf('js').length).toBeGreaterThan(0);
});

it.each(blocksOf('js').map((code, at) => [at + 1, code]))(
  'example %i prints its comments',
  (_, code) => {
    const promised = [...code.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(
      ([, line]) => `${line}\n`,
    );
    expect(promised).not.toEqual([]);
    const command = [process.execPath, '--input-type=module', '--eval', code];
    expect(succeed(inProject(''), command, { FORCE_COLOR: '0' })).toBe(promised.join(''));
  },
);

it('shows commands that work', () => {
  writeFileSync(join(folder, 'covariance.csv'), '4,2\n2,10\n');
  const calls = commands.filter((line) => line.startsWith('npx batchlin '));
  for (const line of calls) {
    succeed(folder, [process.execPath, inProject('dist/cli/bin.js'), ...line.split(' ').slice(2)]);
  }
  expect(readFileSync(join(folder, 'factor.csv'), 'utf8')).toBe('2,0\n1,3\n');
});
