// The code on a page of the manual, and what its comments say that it prints.
import { readFileSync } from 'node:fs';
import { expect } from 'vitest';

import { succeed } from './consumer.js';
import { inProject } from './examples.js';

export function blocksOf(path: string, language: string): string[] {
  const page = readFileSync(inProject(path), 'utf8');
  const blocks = page.matchAll(new RegExp(`^\`\`\`${language}\n([^]*?)^\`\`\``, 'gm'));
  return [...blocks].map(([, code]) => code);
}

/** Runs a module on the built package. Each `console.log` must print the comment after it. */
export function expectPrintsComments(code: string, env: NodeJS.ProcessEnv = {}): void {
  const promised = [...code.matchAll(/console\.log\(.*\); \/\/ (.*)/g)].map(
    ([, line]) => `${line}\n`,
  );
  expect(promised).not.toEqual([]);
  const command = [process.execPath, '--input-type=module', '--eval', code];
  expect(succeed(inProject(''), command, { FORCE_COLOR: '0', ...env })).toBe(promised.join(''));
}
