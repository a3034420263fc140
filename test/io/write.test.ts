// writeMatrix and streamed output: the bytes written, and what a failure leaves.
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { writeAtomically } from '../../lib/io/atomic.js';
import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { createNpy } from '../../lib/io/npy-write.js';
import { encode, expectRejection, npy, scratch } from '../support/files.js';

const { folder } = scratch('');

/** A file that holds 'old', alone in its folder. */
function existing(name: string): string {
  const path = join(fs.mkdtempSync(join(folder, 'case-')), name);
  fs.writeFileSync(path, 'old');
  return path;
}

function expectUntouched(path: string): void {
  expect(fs.readFileSync(path, 'utf8')).toBe('old');
  expect(fs.readdirSync(dirname(path))).toHaveLength(1);
}

describe('writeMatrix', () => {
  it.each([
    [[], '()', [4]],
    [[2], '(2,)', [4, 5]],
    [[1, 2], '(1, 2)', [4, 5]],
  ])('lays out a .npy of shape %j as NumPy does', async (shape, tuple, values) => {
    const path = existing('a.npy');
    await writeMatrix(path, { data: Float32Array.from([9, ...values]).subarray(1), shape });
    const header = `{'descr': '<f4', 'fortran_order': False, 'shape': ${tuple}, }`.padEnd(117);
    expect(fs.readFileSync(path)).toEqual(npy(header, encode('<f4', values)));
  });

  it.each([
    [
      [
        [1, 0.1],
        [3, -4e-30],
      ],
      'real general|2 2|1|3|0.1|-4e-30',
    ],
    [Float32Array.of(0.1, -0, NaN, -Infinity), 'real general|4 1|0.1|-0|nan|-inf'],
    [{ data: Int32Array.of(1, 2), shape: [1, 1, 2] }, 'integer general|1 2|1|2'],
    [{ data: [1, 2, 3, 4], shape: [2, 2], stride: [1, 2] }, 'real general|2 2|1|2|3|4'],
    [{ data: Uint16Array.of(0xc100), shape: [1], dtype: 'float16' }, 'real general|1 1|-2.5'],
  ])('writes Matrix Market down the columns (%#)', async (array, text) => {
    const path = existing('a b.MTX');
    await writeMatrix(pathToFileURL(path), array);
    const expected = `%%MatrixMarket matrix array ${text}|`.replaceAll('|', '\n');
    expect(fs.readFileSync(path, 'utf8')).toBe(expected);
  });

  describe.each(['a.npy', 'a.npz', 'a.mtx'])('to %s', (name) => {
    it.each([
      ['float32', Float32Array, 38, 3.4028234663852886e38],
      ['float64', Float64Array, 308, Number.MAX_VALUE],
      ['int32', Int32Array, 9, -(2 ** 31)],
    ] as const)('gives back the bits of %s', async (dtype, Type, range, extreme) => {
      const data = new Type(6000).fill(extreme);
      for (let at = 1; at < 6000; at++) data[at] = Math.sin(at) * 10 ** (range * Math.cos(7 * at));
      const path = existing(name);
      await writeMatrix(path, { data, shape: [100, 60] });
      const back = await readMatrix(path, { dtype });
      expect(back.shape).toEqual([100, 60]);
      expect(Buffer.from(back.data.buffer).equals(Buffer.from(data.buffer))).toBe(true);
    });

    it('keeps the old file if the array is detached meanwhile', async () => {
      const [path, data] = [existing(name), new Float64Array(4)];
      const writing = writeMatrix(path, data);
      structuredClone(data.buffer, { transfer: [data.buffer] });
      await expectRejection(writing, 'ERR_SHAPE', '4');
      expectUntouched(path);
    });
  });

  it('writes and reads an array of several pieces', async () => {
    const [path, data] = [existing('a.npy'), new Float64Array(2 ** 21 + 2)];
    data.set([1, 2, 3], 2 ** 21 - 1);
    await writeMatrix(path, data);
    expect(Array.from((await readMatrix(path)).data.subarray(-4))).toEqual([0, 1, 2, 3]);
  });

  it.each([
    ['a.xlsx', [1], 'ERR_OPTION', '.npy, .mtx'],
    ['a.mtx', [[[1]], [[2]]], 'ERR_SHAPE', 'one matrix'],
    ['a.npy', [[1, 2], [3]], 'ERR_SHAPE', 'array[1]'],
    ['a.npy', { data: [1], shape: new Array(65).fill(1) }, 'ERR_SHAPE', '64 axes'],
    ['a.npy', 'text', 'ERR_DTYPE', "'text'"],
  ])('refuses for %s the array %j', async (name, array, code, text) => {
    const path = existing(name);
    await expectRejection(writeMatrix(path, array as never), code, text);
    expectUntouched(path);
  });

  it('takes a tensor', async () => {
    const path = join(folder, 'eye.csv');
    await writeMatrix(path, (await openDevice('cpu')).eye(3));
    expect(fs.readFileSync(path, 'utf8')).toBe('1,0,0\n0,1,0\n0,0,1\n');
  });

  it.each(['a.npy', 'a.npz', 'a.mtx'])('does not walk the empty rows of %s', async (name) => {
    const path = existing(name);
    await writeMatrix(path, { data: [], shape: [2 ** 40, 0] });
    expect((await readMatrix(path)).shape).toEqual([2 ** 40, 0]);
  });

  it('names a path that it cannot write', async () => {
    await expectRejection(writeMatrix(join(folder, 'no/a.npy'), [1]), 'ERR_IO', 'Cannot write');
    fs.mkdirSync(join(folder, 'd.npy'));
    await expectRejection(writeMatrix(join(folder, 'd.npy'), [1]), 'ERR_IO', 'not a regular file');
    await expectRejection(writeMatrix(3 as never, [1]), 'ERR_OPTION', 'path');
  });
});

describe('an atomic write', () => {
  it('shows nothing before its end, and leaves nothing when it fails', async () => {
    const path = existing('a');
    function* parts(): Generator<string> {
      yield 'new';
      throw new Error(`still ${fs.readFileSync(path, 'utf8')}`);
    }
    await expect(writeAtomically(path, parts())).rejects.toThrow('still old');
    expectUntouched(path);
  });

  it('follows links, even to a new file, and keeps permissions', async () => {
    const path = existing('a');
    fs.chmodSync(path, 0o660);
    for (const target of ['a', 'b']) {
      fs.symlinkSync(target, `${path}-${target}`);
      await writeAtomically(`${path}-${target}`, ['n', Buffer.from('ew')]);
      expect(fs.readFileSync(join(dirname(path), target), 'utf8')).toBe('new');
    }
    expect(fs.statSync(path).mode & 0o777).toBe(0o660);
  });

  it.skipIf(process.getuid?.() === 0)('spares a read-only file', async () => {
    const path = existing('a');
    fs.chmodSync(path, 0o444);
    await expectRejection(writeAtomically(path, ['new']), 'ERR_IO', 'EACCES');
    expectUntouched(path);
  });
});

describe('createNpy', () => {
  it('joins what is appended', async () => {
    const path = existing('a.npy');
    const writer = await createNpy(path, [3, 1], 'int32');
    await writer.append(Int32Array.of(1, 2));
    await writer.append(Int32Array.of(3));
    await writer.commit();
    await writer.abandon();
    expect(await readMatrix(path)).toMatchObject({ shape: [3, 1], data: Int32Array.of(1, 2, 3) });
  });

  it.each([
    [new Int32Array(2), 'ERR_SHAPE'],
    [new Int32Array(4), 'ERR_SHAPE'],
    [new Float32Array(3), 'ERR_DTYPE'],
  ])('does not commit data of another length or type (%#)', async (data, code) => {
    const path = existing('a.npy');
    const writer = await createNpy(path, [3], 'int32');
    await expectRejection(
      writer.append(data).then(() => writer.commit()),
      code,
      path,
    );
    expectUntouched(path);
  });
});
