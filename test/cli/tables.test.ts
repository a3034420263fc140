// The command line on tables as people save them: labels, doubtful numbers, and its flags for files.
import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';

import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { runOnTables } from '../support/cli.js';
import { inProject } from '../support/examples.js';
import { dictionary, encode, npy, scratch } from '../support/files.js';
import { zipOf } from '../support/zip.js';

const { folder, save } = scratch('.csv');

const run = runOnTables(save);

/** With these every step is exact. */
const PLAIN = '4,2,0|2,5,2|0,2,17';
const A = ',oil,gas,tin|oil,4,2,0|gas,2,5,2|tin,0,2,17';
const IDS = 'id,72,67,99|72,4,2,0|67,2,5,2|99,0,2,17';
const B = ',y|oil,8|gas,18|tin,55';
const X = ',y\noil,1\ngas,2\ntin,3\n';

describe('solve pairs by label', () => {
  it.each([
    [A, ',y|tin,55|oil,8|gas,18'],
    [A, ',y|GAS,18|Oil,8|TIN,55'],
    [A, ',name,y|0,gas,18|1,tin,55|2,oil,8'],
    [',tin,oil,gas|oil,0,4,2|gas,2,2,5|tin,17,0,2', B],
    [A.replace(',oil,gas,tin', ',OIL,GAS,TIN'), B],
    ['"","oil","gas","tin"|"1",4,2,0|"2",2,5,2|"3",0,2,17', ',y|tin,55|oil,8|gas,18'],
    [`# oil,gas,tin|${PLAIN}`, ',y|tin,55|oil,8|gas,18'],
    [`# oil gas tin|${PLAIN.replaceAll(',', ' ')}`, '"y"|"tin" 55|"oil" 8|"gas" 18'],
    [',name,oil,gas,tin|0,oil,4,2,0|1,gas,2,5,2|2,tin,0,2,17', B],
    [PLAIN, B],
    [A, 'y,name|55,tin|8,oil|18,gas'],
  ])('%j and %j', async (a, b) => {
    expect(await run('solve', a, b)).toEqual({ status: 0, stdout: X, stderr: '' });
  });

  it.each([
    [IDS, 'key,y|99,55|72,8|67,18', ",y\n'72,1\n'67,2\n'99,3\n"],
    [IDS, '99,55|72,8|67,18', "'72,1\n'67,2\n'99,3\n"],
    [
      '"","X72","a.b","c"|"72",4,2,0|"a-b",2,5,2|"c",0,2,17',
      'c,55|72,8|a-b,18',
      "'72,1\na-b,2\nc,3\n",
    ],
    [',0,1,2|0,4,2,0|1,2,5,2|2,0,2,17', ',0|2,55|0,8|1,18', ',0\n0,1\n1,2\n2,3\n'],
    [A, 'name,0|tin,55|oil,8|gas,18', ',0\noil,1\ngas,2\ntin,3\n'],
    [PLAIN, 'name,2024|oil,8|gas,18|tin,55', ",'2024\noil,1\ngas,2\ntin,3\n"],
    [A.replaceAll('oil', 'é'), 'tin,55|e\u0301,8|gas,18', 'é,1\ngas,2\ntin,3\n'],
  ])('%j and %j', async (a, b, stdout) => {
    expect(await run('solve', a, b)).toEqual({ status: 0, stdout, stderr: '' });
  });

  it('a batch of vectors, and says in what order they come', async () => {
    const stdout = 'oil,gas,tin\n1,2,3\n2,4,6\n';
    const argv = ['solve', A, 'tin,oil,gas|55,8,18|110,16,36', '--vector', '--chunk', '1'];
    expect(await run(...argv)).toEqual({ status: 0, stdout, stderr: '' });
    expect((await run(...argv, '-o', join(folder, 'x.npy'))).stderr).toContain('in the order of');
    expect((await run('solve', IDS, '99,72,67|55,8,18', '--vector')).stdout).toContain('\n1,2,3\n');
    expect((await run('solve', A, 'oil,gas,tin|8,18,55', '--vector')).stdout).toBe('1,2,3\n');
  });

  it('or by position if it is told to', async () => {
    const argv = ['solve', A, ',y|a,8|b,18|c,55', '--by-position'];
    expect(await run(...argv)).toEqual({ status: 0, stdout: X, stderr: '' });
  });
});

describe('a run is refused, with the cause', () => {
  it.each<[string[], RegExp]>([
    [['solve', A, ',y|oil,8|gas,18|zinc,55'], /have 'tin', and only .* have 'zinc'/],
    [['solve', A, ',y|a,8|b,18|c,55'], /'oil', 'gas', 'tin'.*--by-position/],
    [['solve', A, ',y|oil,8|gas,18'], /have 'tin'/],
    [['solve', A, `${B}|oil,1`], /'oil' more than once/],
    [['solve', A, 'oil,gas,zinc|8,18,55', '--vector'], /'zinc'/],
    [['solve', IDS, 'id,y|72,8|67,18|11,55'], /'99'.*'11'/],
    [['logdet', A.replace('tin|', 'zinc|')], /only the columns have 'zinc'/],
    [['logdet', A.replace(',oil,gas', ',gas,oil')], /^(?!.*--no-check).*different orders/],
    [['logdet', A.replace(',oil,gas', ',gas,oil'), '--no-check-symmetric'], /different orders/],
    [['solve', '4,2|2,5', '1.5,NA|2,3'], /line 1, column 2: .*never mirrored/],
    [['solve', PLAIN, '1|2,3|4,5,6'], /line 2, column 2/],
    [['solve', A, 'name,y|oil,8|gas,NA|tin,55'], /line 3, column 2: .*'NA'.*--b-missing nan/],
    [['solve', A, 'oil,eight|gas,18|tin,55'], /line 1, column 2: .*'eight'/],
    [['logdet', 'NA,2,0|2,5,2|0,2,17'], /line 1, column 1: .*'NA'/],
    [['cholesky', A.replace('5', 'NaN')], /^(?!.*jitter).* has NaN at \(gas, gas\)/],
    [['cholesky', '4,inf|inf,5', '--jitter'], /has Infinity at \(1, 0\), counting from 0/],
    [['cholesky', '4,nan|2,5'], /has NaN at \(0, 1\)/],
    [['logdet', '1,0.35|0.36,1'], /not symmetric/],
    [['logdet', A, '--member', 'a'], /--member is for an .npz/],
  ])('%j', async (argv, cause) => {
    expect(await run(...argv)).toEqual({
      status: 1,
      stdout: '',
      stderr: expect.stringMatching(cause),
    });
  });

  it.each([
    [['logdet', A, '--header', '--no-header'], 'contradict'],
    [['logdet', A, '--b-header'], 'does not take --b-header'],
    [['solve', A, B, '--b-columns', '0'], '--b-columns to be'],
    [['logdet', A, '--header-line', 'x'], '--header-line to be'],
  ])('%j', async (argv, cause) => {
    expect(await run(...argv)).toEqual({
      status: 2,
      stdout: '',
      stderr: expect.stringContaining(cause),
    });
  });
});

describe('a run warns', () => {
  it.each<[string[], RegExp]>([
    [['solve', A, ',y|0,8|1,18|2,55'], /paired by position/],
    [['logdet', A.replace(',oil,gas,tin', ',O,G,T')], /paired by position/],
    [['logdet', '1,1|1,1.0000000000000002'], /singular to rounding: the pivot of row 1/],
    [['solve', ',a,b,all|a,4,0,4|b,0,1,1|all,4,1,5.00000000000001', '1|2|3'], /'all'.*totals/],
    [['logdet', ',a,b,Sum|a,4,0,4|b,0,1,1|Sum,4,1,5.01'], /'Sum' .* looks like totals/],
    [['logdet', '1,0.7000000476837158|0.699999988079071,1'], /symmetric only to rounding/],
    [['logdet', '1,0.1235|0.1234,1'], /symmetric only to rounding/],
    [['solve', A, B.replace('18', 'nan')], /has NaN at 'gas'/],
    [['solve', '4,2|2,5', 'x,y|1,2|,|3,4'], /line 3, .*missing data/],
    [['solve', PLAIN, '1,5|2,5|3,5'], /--b-decimal ','/],
    [['solve', PLAIN, '10 200|20 150|30 175'], /read as 2 numbers/],
  ])('%j', async (argv, cause) => {
    const { status, stdout, stderr } = await run(...argv);
    expect([status, stdout.length > 0]).toEqual([0, true]);
    expect(stderr).toMatch(/^batchlin: warning: /);
    expect(stderr).toMatch(cause);
  });

  it('once for a batch', async () => {
    const [good, bad] = [
      [1, 0, 0, 1e-30],
      [1, 1, 1, 1 + 2 ** -23],
    ];
    const path = save(npy(dictionary('<f4', [3, 2, 2]), encode('<f4', [...good, ...bad, ...bad])));
    for (const flags of [
      ['--chunk', '1'],
      ['--dtype', 'float64'],
    ]) {
      const { stderr } = await run('logdet', path, ...flags);
      expect(stderr).toMatch(/^batchlin: warning: matrix 1 of .*The same goes for 1 more\.\n$/);
    }
  });

  it('but not where the sizes settle the doubt', async () => {
    expect((await run('solve', PLAIN, '0|1|0')).stderr).toBe('');
  });
});

describe('the flags for files', () => {
  it.each([
    [A, 'name,note,y|oil,ok,8|gas,,18|tin,ok,55', '--b-columns', 'y'],
    [A, 'y;name|8,0;oil|18,0;gas|55,0;tin', '--b-label-column', '2', '--decimal', ','],
    [A.replaceAll(',', ':'), B, '--a-delimiter', ':'],
    [A, `by,me|${B}`, '--b-header-line', '2', '--labels'],
  ])('%j and %j with %s', async (...argv) => {
    expect(await run('solve', ...argv)).toEqual({ status: 0, stdout: X, stderr: '' });
  });

  it('reads two members of an .npz and a gzip, and writes an .npz', async () => {
    const a = npy(dictionary('<f4', [2, 2]), encode('<f4', [4, 2, 2, 5]));
    const both = save(
      await zipOf({ 'k.npy': a, 'y.npy': npy(dictionary('<f4', [2]), encode('<f4', [8, 12])) }),
    );
    const out = join(folder, 'x.npz');
    await run('solve', both, both, '--a-member', 'k', '--b-member', 'y', '-o', out);
    expect((await readMatrix(out)).data).toEqual(Float32Array.of(1, 2));
    expect((await run('solve', save(gzipSync(a)), '8|12')).stdout).toBe('1\n2\n');
  });

  it('marks a file whose labels go beyond ASCII', async () => {
    const out = join(folder, 'x.csv');
    await run('cholesky', ',é|é,4', '-o', out);
    expect(readFileSync(out, 'utf8')).toBe('\ufeff,é\né,2\n');
  });
});

describe('a batch with no elements', () => {
  const empty = (...shape: number[]): string => save(npy(dictionary('<f8', shape)));

  it('is not walked', async () => {
    const out = join(folder, 'empty.npy');
    const jobs: [string[], number[]][] = [
      [
        ['cholesky', empty(2 ** 40, 0, 0)],
        [2 ** 40, 0, 0],
      ],
      [
        ['solve', empty(0, 0), empty(2 ** 40, 0), '--vector'],
        [2 ** 40, 0],
      ],
      [
        ['solve', PLAIN, empty(2 ** 40, 3, 0)],
        [2 ** 40, 3, 0],
      ],
    ];
    for (const [argv, shape] of jobs) {
      expect(await run(...argv)).toEqual({ status: 0, stdout: '', stderr: '' });
      await run(...argv, '-o', out);
      expect((await readMatrix(out)).shape).toEqual(shape);
    }
    expect((await run('logdet', empty(2 ** 40, 0))).stderr).toContain('of shape [n, n]');
    expect((await run('logdet', empty(2 ** 40, 0, 0))).status).toBe(1);
    expect((await run('logdet', empty(2, 0, 0))).stdout).toBe('0.0\n0\n');
  });
});

it.skipIf(process.platform === 'win32').each([
  ['standard output', '> out.csv'],
  ['an .npz', '-o out.npz'],
])('fails if only the last write to %s is short', async (_, output) => {
  const data = Float64Array.from({ length: 1600 }, (_, at) => (at % 41 === 0 ? 50 : 1));
  await writeMatrix(join(folder, 'a.npy'), { data, shape: [40, 40] });
  const script = `ulimit -f 4; exec "$0" "$1" cholesky a.npy --device cpu ${output}`;
  const argv = ['-c', script, process.execPath, inProject('dist/cli/bin.js')];
  const { status, stderr } = spawnSync('sh', argv, { cwd: folder, encoding: 'utf8' });
  expect({ status, stderr }).toEqual({ status: 1, stderr: expect.stringContaining('EFBIG') });
});
