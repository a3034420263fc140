// The commands that take no Cholesky factor: solve --general, inv, eigh, svd and lstsq.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';

import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { batchlin, type Run, runOnTables } from '../support/cli.js';
import { describeDevices } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { seededUniform } from '../support/families.js';
import { dictionary, npy, scratch } from '../support/files.js';

const { folder, save } = scratch('.csv');
const run = runOnTables(save);

let made = 0;
const fresh = (extension: string): string => join(folder, `out-${made++}.${extension}`);

async function saved(array: Parameters<typeof writeMatrix>[1]): Promise<string> {
  const path = fresh('npy');
  await writeMatrix(path, array);
  return path;
}

function random(...shape: number[]): Promise<string> {
  const length = shape.reduce((p, q) => p * q);
  return saved({ data: Float64Array.from({ length }, seededUniform(length)), shape });
}

/** What was printed, with `|` for a line break and each number cut to six places. */
function table({ stdout }: Run): string {
  const cut = (number: string): string => String(Number(Number(number).toFixed(6)) + 0);
  return stdout
    .trimEnd()
    .replace(/-?\d+(\.\d+)?(e[-+]?\d+)?/g, cut)
    .replaceAll('\n', '|');
}

async function expectTable(argv: string[], expected: string): Promise<void> {
  const result = await run(...argv);
  expect([result.status, result.stderr, table(result)]).toEqual([0, '', expected]);
}

/** Its first pivot is 0, and the solution for B is 1, 2. */
const A = ',oil,gas|jan,0,2|feb,4,1';
const B = ',cost|jan,4|feb,6';
/** y is 1 + 2 x - z. */
const DATA = 'day,x,z,y|mon,0.5,1,1|tue,1.5,0,4|wed,3,2,5|thu,2,7,-2';
const X = 'day,one,x|mon,1,0.5|tue,1,1.5|wed,1,3';

describeDevices('the general commands', (device) => {
  it.each([[37, 3, 3], [7, 40, 40], device === 'cpu' ? [5, 90, 35] : [30, 200, 200], [5, 300, 20]])(
    'give %i of %i x %i the same bits in any chunks and shards',
    async (batch, m, n) => {
      const [a, one, b] = [
        await random(batch, m, n),
        await random(m, n),
        await random(batch, m, 2),
      ];
      const commands: [string[], string[]][] = [
        [
          ['svd', a],
          ['u', 's', 'vt'],
        ],
        [
          ['lstsq', a, b],
          ['solution', 'rank'],
        ],
        [['lstsq', one, b], ['rank']],
      ];
      if (m === n) {
        commands.push(
          [
            ['eigh', a, '--no-check-symmetric'],
            ['values', 'vectors'],
          ],
          [['solve', a, b, '--general'], ['arr_0']],
          [['solve', one, b, '--general'], ['arr_0']],
          [['inv', a], ['arr_0']],
        );
      }
      for (const [command, members] of commands) {
        async function results(...flags: string[]): Promise<Buffer[]> {
          const out = fresh('npz');
          const { stderr } = await batchlin([...command, '--device', device, '-o', out, ...flags]);
          expect(stderr).toBe('');
          const arrays = await Promise.all(members.map((member) => readMatrix(out, { member })));
          return arrays.map(bytesOf);
        }
        const whole = await results();
        const first = await results('--shard', '1/2', '--chunk', String(Math.ceil(batch / 8)));
        const second = await results('--shard', '2/2');
        const differing = members.filter(
          (_, at) => !Buffer.concat([first[at], second[at]]).equals(whole[at]),
        );
        expect(differing, command.join(' ')).toEqual([]);
      }
    },
  );
});

describe('solve --general and inv', () => {
  it.each([
    [A, B, ',cost|oil,1|gas,2'],
    [A, ',cost|FEB,6|Jan,4', ',cost|oil,1|gas,2'],
    ['oil,gas|0,2|4,1', B, ',cost|oil,1|gas,2'],
    ['oil,gas|0,2|4,1', ',cost|gas,6|oil,4', ',cost|oil,1|gas,2'],
    [',gas,oil|oil,2,0|gas,1,4', ',cost|gas,6|oil,4', ',cost|oil,1|gas,2'],
    ['0.0,2|4,1', B, 'cost|1|2'],
  ])('pair the rows of %j and %j, and name the unknowns', (a, b, expected) =>
    expectTable(['solve', a, b, '--general'], expected),
  );

  it('take a batch of vectors', () =>
    expectTable(['solve', A, 'feb,jan|6,4|12,8', '--general', '--vector'], 'oil,gas|1,2|2,4'));

  it('swap the labels of an inverse', () =>
    expectTable(['inv', A], ',jan,feb|oil,-0.125,0.25|gas,0.5,0'));

  it('say so if the order of the columns cannot be seen', async () => {
    const { stderr } = await run('inv', ',gas,oil|oil,2,0|gas,1,4', '-o', fresh('npy'));
    expect(stderr).toContain('put in the order of its rows');
  });

  it('warn of a matrix that is singular to rounding, or refuse it', async () => {
    const a = '0.1,0.7,0.3|0.4,0.5,0.6|0.5,1.2,0.900000000000001';
    expect(await run('inv', a)).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/warning: .* singular to rounding.*rcond is \S+e-1\d/),
    });
    expect(await run('solve', a, '1|2|3', '--general', '--min-rcond', '1e-12')).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringContaining('below --min-rcond 1e-12'),
    });
  });

  it('warn that they mirror a triangle', async () => {
    const result = await run('inv', '2,,|0,4,|0,0,8');
    expect(table(result)).toBe('0.5,0,0|0,0.25,0|0,0,0.125');
    expect(result.stderr).toMatch(/line 1, column 2: only one triangle .* mirrored/);
  });
});

describe('eigh and svd', () => {
  const S = ',oil,gas|oil,0,12|gas,12,7';
  const R = ',x,y|a,0,3|b,4,0|c,0,0';

  it.each([
    [['eigh', S], '-9|16'],
    [['eigh', ',gas,oil|oil,12,0|gas,7,12'], '-9|16'],
    [['eigh', '0.0,12|99,7', '--upper', '--no-check-symmetric'], '-9|16'],
    [['eigh', S, '--result', 'vectors'], 'oil,0.8,0.6|gas,-0.6,0.8'],
    [['svd', R], '4|3'],
    [['svd', R, '--result', 'u'], 'a,0,1|b,1,0|c,0,0'],
    [['svd', R, '--result', 'vt'], 'x,y|1,0|0,1'],
  ])('print for %j', expectTable);

  it('print a row for each matrix of a batch', async () => {
    const a = await saved({ data: Float64Array.of(2, 0, 0, 1, -5, 0, 0, 3), shape: [2, 2, 2] });
    await expectTable(['eigh', a, '--chunk', '1'], '1,2|-5,3');
    await expectTable(['svd', a], '2,1|5,3');
  });

  it('take a zero diagonal that is symmetric to rounding', () =>
    expectTable(['eigh', '0.0,0.30000000000000004|0.3,0'], '-0.3|0.3'));

  it('put every result in an .npz, and leave no other file', async () => {
    const own = fresh('d');
    const out = join(own, 'all.npz');
    mkdirSync(own);
    expect(await run('svd', R, '--full', '-o', out)).toEqual({ status: 0, stdout: '', stderr: '' });
    const [u, s, vt] = await Promise.all(
      ['u', 's', 'vt'].map((member) => readMatrix(out, { member })),
    );
    expect([u.shape, s.shape, vt.shape]).toEqual([[3, 3], [2], [2, 2]]);
    expect([...s.data]).toEqual([4, 3].map((value) => expect.closeTo(value, 12)));

    writeFileSync(out, 'old');
    const bad = await saved({ data: Float64Array.of(1, 2, NaN), shape: [3, 1, 1] });
    expect((await run('svd', bad, '--chunk', '1', '-o', out)).stderr).toMatch(/matrix 2 .* NaN/);
    expect([readdirSync(own), readFileSync(out, 'utf8')]).toEqual([['all.npz'], 'old']);
  });

  it('return at once from matrices without elements', async () => {
    const [a, out] = [save(npy(dictionary('<f8', [2 ** 40, 0, 3]))), fresh('npz')];
    expect((await run('svd', a, '-o', out)).status).toBe(0);
    expect((await readMatrix(out, { member: 'vt' })).shape).toEqual([2 ** 40, 0, 3]);
    expect((await run('svd', a, '--full', '-o', out)).stderr).toContain('Cannot allocate');
  });
});

describe('lstsq', () => {
  it.each([
    [[X, 'day,y|wed,7|mon,2|tue,4'], ',y|one,1|x,2'],
    [[X, '2.0|4|7'], 'one,1|x,2'],
    [[X, 'wed,mon,tue|7,2,4|14,4,8', '--vector', '--chunk', '1'], 'one,x|1,2|2,4'],
    [[X, '2.0|4|7', '--result', 'rank'], '2'],
    [
      [DATA, DATA, '--a-columns', 'x,z', '--b-columns', 'y', '--intercept'],
      ',y|intercept,1|x,2|z,-1',
    ],
    [['x|1|2', 'y|3|6', '--ridge', '10'], ',y|x,1'],
  ])('carries labels to the coefficients of %j', (argv, expected) =>
    expectTable(['lstsq', ...argv], expected),
  );

  it.each([
    [['a,b|1,1|2,2|4,4', '2|4|8'], 'a,1|b,1', /rank 1 but 2 columns.*sum of others/],
    [['a,b|1,1', 'y|2'], ',y|a,1|b,1', /fewer rows than columns/],
    [['a,b|1,0|0,1e-3', '2|4', '--rcond', '0.01'], 'a,2|b,0', /rank 1/],
  ])('warns that %j has many solutions', async (argv, expected, warning) => {
    const result = await run('lstsq', ...argv);
    expect([table(result), result.stderr]).toEqual([expected, expect.stringMatching(warning)]);
  });
});

describe('a refusal', () => {
  it.each([
    [['solve', '1,2.5|3,4', '1|2'], /not symmetric.*With --general/],
    [['solve', '1,2.5|2.5,1', '1|2'], /not positive definite.*With --general/],
    [['cholesky', '1,2.5|2.5,1'], /not positive definite.*solve --general/],
    [['eigh', '1,2.5|3,4'], /not symmetric.*svd and solve --general/],
    [['solve', X, '1|2|3', '--general'], /lstsq takes any/],
    [['solve', '1,2.5|2,5', '1|2', '--general'], /is singular: pivot 2 .* lstsq/],
    [['solve', A, ',cost|oil,4|gas,6', '--general'], /do not have the same labels/],
    [['inv', ',oil,gas|jan,1,nan|feb,4,1'], /NaN at \(jan, gas\), where/],
    [['eigh', 'inf,1.5|1.5,1'], /Infinity at \(0, 0\)/],
    [['svd', 'a,b|1,2|3,4|5,inf'], /Infinity at \(2, b\), counting from 0/],
    [['lstsq', X, 'day,y|mon,2|tue,4|fri,7'], /only the rows of .* have 'wed'/],
    [['lstsq', X, '1.5|2'], /of shape \[3\] or/],
  ])('of %j names the cause', async (argv, message) => {
    const stderr = expect.stringMatching(message);
    expect(await run(...argv)).toEqual({ status: 1, stdout: '', stderr });
  });

  it.each([
    ['solve a b --general --jitter', 'solve --general does not take --jitter'],
    ['solve a b --min-rcond 0.1', 'without --general'],
    ['inv a --min-rcond 2', 'from 0 to 1'],
    ['svd a --upper', 'svd does not take --upper'],
    ['eigh a --result u', "'values', 'vectors'"],
    ['lstsq x', 'to be X Y'],
    ['lstsq x y --ridge=-1', 'from 0 up'],
    ['lstsq x y --rcond=', '--rcond'],
    ['lstsq x y --ridge 1 --intercept', 'would shrink the --intercept'],
  ])('of "%s" is one of usage', async (line, message) => {
    const stderr = expect.stringContaining(message);
    expect(await run(...line.split(' '))).toEqual({ status: 2, stdout: '', stderr });
  });
});
