// The commands that compute: cholesky, solve and logdet.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, describe, expect, it } from 'vitest';

import { cholesky } from '../../lib/index.js';
import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { batchlin, batchOf, recorder, type Run } from '../support/cli.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';

const folder = mkdtempSync(join(tmpdir(), 'batchlin-cli-'));
afterAll(() => rmSync(folder, { recursive: true }));

let made = 0;
const fresh = (extension: string): string => join(folder, `${made++}.${extension}`);

async function saved(array: Parameters<typeof writeMatrix>[1], extension = 'npy'): Promise<string> {
  const path = fresh(extension);
  await writeMatrix(path, array);
  return path;
}

function csv(text: string): string {
  const path = fresh('csv');
  writeFileSync(path, text);
  return path;
}

/** A file to be replaced, alone in its folder; and a check that both are as they were. */
function precious(extension: string): [path: string, expectWhole: () => void] {
  const own = fresh('d');
  const path = join(own, `old.${extension}`);
  mkdirSync(own);
  writeFileSync(path, 'old');
  return [
    path,
    () =>
      expect([readdirSync(own), readFileSync(path, 'utf8')]).toEqual([[`old.${extension}`], 'old']),
  ];
}

const numbers = ({ stdout }: Run): number[] =>
  stdout
    .trim()
    .split(/[,\n]+/)
    .map(Number);
const near = (values: number[]): unknown[] => values.map((value) => expect.closeTo(value, 10));

const GOOD = [
  [4, 2],
  [2, 10],
];
const SINGULAR = [
  [1, 1],
  [1, 1],
];

describeDevices('the command line', (device) => {
  const run = (...argv: string[]): Promise<Run> => batchlin([...argv, '--device', device]);

  it('factors, solves and takes log-determinants', async () => {
    const a = await saved(GOOD, 'mtx');
    expect(numbers(await run('cholesky', a))).toEqual(near([2, 0, 1, 3]));
    expect(numbers(await run('cholesky', a, '--upper'))).toEqual(near([2, 1, 0, 3]));
    expect(numbers(await run('solve', a, await saved([8, 22]), '--upper'))).toEqual(near([1, 2]));
    expect(numbers(await run('logdet', a))).toEqual(near([Math.log(36)]));
  });

  it('shares one matrix, or one right-hand side, among a batch', async () => {
    const [one, two] = [
      await saved(GOOD),
      await saved([
        GOOD,
        [
          [2, 0],
          [0, 2],
        ],
      ]),
    ];
    const vectors = await saved([
      [8, 22],
      [4, 2],
    ]);
    const solve = async (...argv: string[]): Promise<number[]> =>
      numbers(await run('solve', ...argv, '--chunk', '1'));
    expect(await solve(one, vectors, '--vector')).toEqual(near([1, 2, 1, 0]));
    expect(await solve(two, vectors, '--vector')).toEqual(near([1, 2, 2, 1]));
    expect(await solve(two, await saved([[8], [22]]))).toEqual(near([1, 2, 4, 11]));
  });

  // An H100 takes route 'block' for 100 of order 320, and would take 'mcta' for a shard of them.
  it.each([[23, 5], device === 'cpu' ? [9, 70] : [100, 320]])(
    'gives %i of order %i the same bits in any chunks and shards',
    async (batch, n) => {
      const matrices = batchOf(batch, n);
      const [a, b] = [await saved(matrices), await saved(matrices.data.subarray(0, n))];
      for (const command of [
        ['cholesky', a],
        ['solve', a, b],
        ['logdet', a],
      ]) {
        const result = async (...flags: string[]): Promise<Buffer> => {
          const out = fresh('npy');
          expect(await run(...command, '-o', out, ...flags)).toEqual({
            status: 0,
            stdout: '',
            stderr: '',
          });
          const read = await readMatrix(out, {
            dtype: command[0] === 'logdet' ? 'float64' : 'float32',
          });
          rmSync(out);
          return bytesOf(read);
        };
        const whole = await result();
        const shards = [
          await result('--shard', '1/2', '--chunk', '4'),
          await result('--shard', '2/2'),
        ];
        expect(Buffer.concat(shards).equals(whole)).toBe(true);
        if (command[0] === 'cholesky')
          expect(whole.equals(bytesOf(await cholesky(matrices, { device })))).toBe(true);
      }
    },
  );

  it('names the matrix and the minor, and writes nothing', async () => {
    const [a, b] = [await saved([GOOD, GOOD, GOOD, SINGULAR]), await saved([1, 1])];
    const stderr = expect.stringMatching(
      /matrix 3 of .*npy is not positive definite.*order 2.*--jitter/,
    );
    for (const command of [
      ['cholesky', a],
      ['solve', a, b],
      ['logdet', a, '--shard', '2/2'],
    ]) {
      expect(await run(...command, '--chunk', '1')).toEqual({ status: 1, stdout: '', stderr });
    }
    for (const extension of ['npy', 'csv', 'mtx']) {
      const [out, expectWhole] = precious(extension);
      expect(await run('logdet', a, '--chunk', '1', '-o', out)).toEqual({
        status: 1,
        stdout: '',
        stderr,
      });
      expectWhole();
    }
  });

  it('reports the jitter that it added', async () => {
    const a = await saved([
      GOOD,
      SINGULAR,
      [
        [4, 4],
        [4, 4],
      ],
    ]);
    const { status, stderr } = await run(
      'solve',
      a,
      await saved([1, 1]),
      '--jitter',
      '--chunk',
      '2',
    );
    expect(status).toBe(0);
    expect(stderr).toMatch(
      /^batchlin: added jitter to 2 matrices; the most was \S+e-1\d to the diagonal of matrix 2 /,
    );
    expect((await run('cholesky', await saved(GOOD), '--jitter')).stderr).toBe('');
    expect(
      (
        await run(
          'cholesky',
          await saved([
            [1, 2],
            [2, 1],
          ]),
          '--jitter',
        )
      ).stderr,
    ).toContain('Even --jitter');
  });
});

describe('the command line', () => {
  it('carries labels from CSV to CSV', async () => {
    const a = csv(',oil,gas\noil,4,2\ngas,2,10\n');
    expect((await batchlin(['cholesky', a])).stdout).toBe(',oil,gas\noil,2,0\ngas,1,3\n');
    const out = fresh('tsv');
    await batchlin(['solve', a, csv(',price\noil,8\ngas,22\n'), '-o', out]);
    expect(readFileSync(out, 'utf8')).toBe('\tprice\noil\t1\ngas\t2\n');

    expect((await batchlin(['logdet', csv(',oil,gas\noil,1,1\ngas,1,1\n')])).stderr).toContain(
      "ends at 'gas'",
    );
  });

  it('checks symmetry to the rounding of the file, unless told not to', async () => {
    const a = await saved([
      GOOD,
      [
        [4, 7],
        [2, 10],
      ],
    ]);
    const stderr = expect.stringMatching(
      /matrix 1 of .* is not symmetric: it has 2 at \(1, 0\) and 7/,
    );
    expect(await batchlin(['cholesky', a, '--chunk', '1'])).toEqual({
      status: 1,
      stdout: '',
      stderr,
    });
    expect((await batchlin(['cholesky', a, '--no-check-symmetric'])).stdout).toBe(
      '2,0\n1,3\n\n2,0\n1,3\n',
    );
    const rounded = await saved({ data: Float32Array.of(4, 2.000001, 2, 10), shape: [2, 2] });
    expect((await batchlin(['cholesky', rounded, '--dtype', 'float64'])).stdout).toBe('2,0\n1,3\n');
  });

  it('prints the same text in any chunks', async () => {
    const argv = ['solve', await saved([GOOD, GOOD, GOOD]), await saved([[0], [0]])];
    expect(await batchlin([...argv, '--chunk', '1'])).toEqual(await batchlin(argv));
  });

  it('keeps the batch axes and the type, and writes an empty shard', async () => {
    const a = await saved({ ...batchOf(6, 2), shape: [2, 3, 2, 2] });
    const header = async (...argv: string[]): Promise<string> => {
      const out = fresh('npy');
      await batchlin([...argv, a, '-o', out]);
      return readFileSync(out, 'latin1');
    };
    expect(await header('cholesky')).toMatch(/f4.*\(2, 3, 2, 2\)/);
    expect(await header('cholesky', '--dtype', 'float64', '--shard', '7/7')).toMatch(
      /f8.*\(0, 2, 2\)/,
    );
    expect(await header('logdet')).toMatch(/f8.*\(2, 3\)/);
  });

  it('names the file that is missing or of the wrong shape', async () => {
    const [two, wide, missing] = [
      await saved([GOOD, GOOD]),
      await saved([[1, 2, 3]]),
      fresh('npy'),
    ];
    const [three, out] = [await saved([GOOD, GOOD, GOOD]), fresh('mtx')];
    for (const argv of [
      ['cholesky', missing],
      ['logdet', wide],
      ['solve', two, wide],
      ['solve', two, three],
      ['cholesky', two, '-o', out],
    ]) {
      const stderr = expect.stringContaining(argv[argv.length - 1]);
      expect(await batchlin(argv)).toEqual({ status: 1, stdout: '', stderr });
    }
  });

  it('draws a bar on a terminal, and erases it', async () => {
    let drawn = '';
    const stderr = Object.assign(
      recorder((text) => (drawn += text)),
      { isTTY: true, columns: 18 },
    );
    await batchlin(['cholesky', await saved(batchOf(4, 2)), '--chunk', '1', '-o', fresh('npy')], {
      stderr,
    });
    expect(drawn).toContain('\r[#####-----]  50%');
    expect(drawn.endsWith('100%\r\x1b[K')).toBe(true);
  });

  it('leaves OUT whole when it is interrupted', async () => {
    const [out, expectWhole] = precious('npy');
    const controller = new AbortController();
    const stderr = Object.assign(
      recorder((text) => text.includes('50%') && controller.abort()),
      { isTTY: true },
    );
    const argv = ['cholesky', await saved(batchOf(4, 2)), '--chunk', '1', '-o', out];
    expect((await batchlin(argv, { stderr, signal: controller.signal })).status).toBe(130);
    expectWhole();
  });

  it.each([
    ['a closed pipe', [141, null]],
    ['Ctrl-C', [null, 'SIGINT']],
  ])('ends its process quietly on %s', async (event, ending) => {
    const bin = fileURLToPath(new URL('../../dist/cli/bin.js', import.meta.url));
    const child = spawn(process.execPath, [
      bin,
      'cholesky',
      await saved(batchOf(400, 20)),
      '--device',
      'cpu',
    ]);
    let stderr = '';
    child.stderr.on('data', (text) => (stderr += text));
    // The text is far more than a pipe holds, so the child is still writing.
    await once(child.stdout, 'readable');
    if (event === 'Ctrl-C') child.kill('SIGINT');
    else child.stdout.destroy();
    expect([await once(child, 'exit'), stderr]).toEqual([ending, '']);
  });
});
