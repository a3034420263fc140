// Tables of every proportion, and rows past the limits, read by a process with a small heap.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';

import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { inProject } from '../support/examples.js';
import { expectRejection, scratch } from '../support/files.js';

const { folder, save } = scratch('.csv');

/** The shape and sum of the table, or the error's message. */
function readWithin(megabytes: number, path: string): unknown {
  const program = `require(process.argv[1]).readMatrix(process.argv[2]).then(
    ({ shape, data }) => [...shape, data.reduce((sum, value) => sum + value)],
    (error) => error.message,
  ).then((result) => console.log(JSON.stringify(result)));`;
  const argv = [
    `--max-old-space-size=${megabytes}`,
    '-e',
    program,
    inProject('dist/io/index.js'),
    path,
  ];
  return JSON.parse(execFileSync(process.execPath, argv, { encoding: 'utf8' }));
}

describe('within a small heap', () => {
  it('a tall table keeps nothing for each row', () => {
    expect(readWithin(32, save('1.5\n'.repeat(600_000)))).toEqual([600_000, 1, 900_000]);
  });

  it('a wide table keeps no text for each cell', () => {
    const path = save(`${'1.00000000000000000,'.repeat(999_999)}1\n`);
    expect(readWithin(48, path)).toEqual([1, 1_000_000, 1_000_000]);
  });

  it.each([
    [',', 'more than 1048576 cells that are not numbers'],
    ['1,', 'more than 4194304 cells'],
    [`${'x'.repeat(999)},`, 'more than 16777216 characters'],
    ['x', 'a cell is longer than 4194304 characters'],
  ])('a line of 60 MB is refused at its limit (%#)', (cell, words) => {
    expect(readWithin(256, save(Buffer.alloc(6e7, cell)))).toContain(words);
  });
});

describe('what is written is read', () => {
  it.each([
    ['a.csv', undefined],
    ['a.tsv', (at: number) => `name\t${at}`],
  ])('as 1 × 300,000 in %s', async (name, label) => {
    const data = Float64Array.from({ length: 300_000 }, (_, at) => Math.sin(at));
    const labels = label && { columns: Array.from(data, (_, at) => label(at)) };
    await writeMatrix(join(folder, name), { data, shape: [1, data.length], labels });
    const back = await readMatrix(join(folder, name));
    expect(back.shape).toEqual([1, 300_000]);
    expect(data.findIndex((value, at) => value !== back.data[at])).toBe(-1);
    expect(String(back.labels?.columns) === String(labels?.columns)).toBe(true);
  });

  it('or is not written', async () => {
    const wide = { data: new Float32Array(2 ** 22 + 1), shape: [1, 2 ** 22 + 1] };
    await expectRejection(writeMatrix(join(folder, 'b.csv'), wide), 'ERR_SHAPE', '4194304 columns');
  });
});

describe('a table that goes on past the rows that tell its layout', () => {
  const N = 420;
  const value = (i: number, j: number): number => (i === j ? 9 : ((i * j + i + j) % 97) + 0.5);
  const indices = Array.from({ length: N }, (_, at) => at);
  const rows = (
    start: (i: number) => string,
    given = (i: number, j: number) => i + j >= 0,
  ): string =>
    indices
      .map((i) => start(i) + indices.map((j) => (given(i, j) ? value(i, j) : '')).join())
      .join('\n');
  const id = (at: number): number => 9000 - 7 * at;

  it.each([
    ['numbers for labels', `id,${indices.map(id)}\n${rows((i) => `${id(i)},`)}`],
    ['the header of pandas', `${indices}\n${rows(() => '')}`],
    ['the index of pandas', rows((i) => `${i},`)],
    [
      'a lower triangle',
      `${indices.map((i) => `x${i}`)}\n${rows(
        (i) => `x${i},`,
        (i, j) => j <= i,
      )}`,
    ],
    [
      'an upper triangle',
      rows(
        () => '',
        (i, j) => j >= i,
      ),
    ],
  ])('may have %s', async (_, text) => {
    const { data, shape } = await readMatrix(Buffer.from(text));
    expect(shape).toEqual([N, N]);
    expect(data.findIndex((each, at) => each !== value(Math.floor(at / N), at % N))).toBe(-1);
  });

  it('has its faults named', async () => {
    const text = `${'1.5,2\n'.repeat(9000)}1,x\n`;
    await expectRejection(readMatrix(Buffer.from(text)), 'ERR_FORMAT', 'line 9001, column 2');
    const wide = `${'1.5,'.repeat(90_000)}1\n${'1.5,'.repeat(90_000)}x\n`;
    await expectRejection(readMatrix(Buffer.from(wide)), 'ERR_FORMAT', 'line 2, column 90001');
  });
});
