// `batchlin join`: the file of a single run, or a refusal that names the shard at fault.
import { existsSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';

import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { batchlin, batchOf } from '../support/cli.js';
import { scratch } from '../support/files.js';

const { folder } = scratch('');
const DONE = { status: 0, stdout: '', stderr: '' };

let made = 0;
const fresh = (extension: string): string => join(folder, `${made++}.${extension}`);

async function written(argv: string[], extension = 'npy'): Promise<string> {
  const out = fresh(extension);
  const device = argv[0] === 'join' ? [] : ['--device', 'cpu'];
  expect(await batchlin([...argv, ...device, '-o', out])).toEqual(DONE);
  return out;
}

async function shardsOf(argv: string[], count: number, extension = 'npy'): Promise<string[]> {
  const shards: string[] = [];
  for (let index = 1; index <= count; index++) {
    shards.push(await written([...argv, '--shard', `${index}/${count}`], extension));
  }
  return shards;
}

const [a, changed, large] = [fresh('npy'), fresh('npy'), fresh('npy')];
let three: string[];

beforeAll(async () => {
  const matrices = { ...batchOf(10, 4), shape: [2, 5, 4, 4] };
  await writeMatrix(a, matrices);
  await writeMatrix(changed, { ...matrices, data: matrices.data.map((value) => 2 * value) });
  await writeMatrix(large, batchOf(9000, 16));
  three = await shardsOf(['cholesky', a], 3);
});

describe('join', () => {
  it.each([
    ['cholesky', 1, a],
    ['logdet', 12, a],
    ['cholesky', 2, large],
  ])('gives the bytes of one %s from %i shards in any order', async (command, count, input) => {
    const shards = await shardsOf([command, input], count);
    const [joined, single] = [
      await written(['join', ...shards.reverse()]),
      await written([command, input]),
    ];
    expect(readFileSync(joined).equals(readFileSync(single))).toBe(true);
  });

  it('prints what one run prints', async () => {
    const single = await batchlin(['cholesky', a, '--device', 'cpu']);
    expect(await batchlin(['join', ...three])).toEqual(single);
  });

  it('joins every result of an .npz, and tests its checksum', async () => {
    const shards = await shardsOf(['svd', a], 3, 'npz');
    const [joined, single] = [
      await written(['join', ...shards], 'npz'),
      await written(['svd', a], 'npz'),
    ];
    for (const member of ['u', 's', 'vt']) {
      expect(await readMatrix(joined, { member })).toEqual(await readMatrix(single, { member }));
    }
    expect((await batchlin(['join', ...shards])).stderr).toContain('OUT must be an .npz');

    const archives = await shardsOf(['cholesky', large], 2, 'npz');
    const bytes = readFileSync(archives[1]);
    bytes[bytes.length >> 1] ^= 1;
    writeFileSync(archives[1], bytes);
    await expectRefusal(archives, /checksum is wrong/);
  });

  async function expectRefusal(shards: string[], message: RegExp): Promise<void> {
    const [out, stderr] = [fresh('npy'), expect.stringMatching(message)];
    expect(await batchlin(['join', ...shards, '-o', out])).toEqual({ ...DONE, status: 1, stderr });
    expect(existsSync(out)).toBe(false);
  }

  it('refuses shards that are missing or repeated', async () => {
    await expectRefusal(three.slice(0, 2), /Shard 3 of 3 is missing/);
    await expectRefusal([three[1]], /Shards 1,3 of 3 are missing/);
    const lone = await written(['logdet', a, '--shard', '2/999999999']);
    await expectRefusal([lone], /Shards 1,3,4,.* and 999999978 more/);
    const again = await written(['cholesky', a, '--shard', '1/3']);
    await expectRefusal([...three, again], /are both shard 1\/3/);
  });

  it.each([
    [['cholesky', a, '--shard', '3/4'], /number of shards \(3, against 4\)/],
    [['cholesky', large], /batch \(\[2, 5\], against \[9000\]\)/],
    [['inv', a], /command or options/],
    [['cholesky', a, '--upper'], /command or options/],
    [['cholesky', a, '--dtype', 'float64'], /results .*float32.*float64/],
    [['cholesky', changed], /input files/],
  ])('refuses a shard of %j', async ([command, ...rest], message) => {
    const other = await written([command, '--shard', '3/3', ...rest]);
    await expectRefusal([three[0], three[1], other], message);
  });

  it('refuses what is no shard, or is cut off', async () => {
    const [table] = await shardsOf(['logdet', a], 1, 'csv');
    for (const path of [a, table]) await expectRefusal([...three, path], /is no shard/);
    const [cut] = await shardsOf(['logdet', a], 1);
    truncateSync(cut, readFileSync(cut).length - 8);
    await expectRefusal([cut], /cut off/);
    expect((await batchlin(['join'])).status).toBe(2);
  });
});
