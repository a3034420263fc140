// Files in gzip and zip, files in memory, and the kinds of file that are refused by name.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';

import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { createNpy } from '../../lib/io/npy-write.js';
import { dictionary, encode, expectRejection, npy, scratch } from '../support/files.js';
import { zipOf } from '../support/zip.js';

const { folder, save } = scratch('');
const SIX = { data: Float64Array.of(1, 2, 3, 4, 5, 6), shape: [2, 3], dtype: 'float64' };
const ARRAY = npy(dictionary('<f8', [2, 3]), encode('<f8', [...SIX.data]));

describe.each<[string, Buffer]>([
  ['.npy', ARRAY],
  [
    '.npy in Fortran order',
    npy(dictionary('>i8', [2, 3], true), encode('>i8', [1, 4, 2, 5, 3, 6])),
  ],
  ['Matrix Market', Buffer.from('%%MatrixMarket matrix array real general\n2 3\n1\n4\n2\n5\n3\n6')],
  ['CSV', Buffer.from('1,2,3\n4,5,6\n')],
])('%s', (_, content) => {
  it('is read from gzip, from zip and from memory', async () => {
    const zipped = await zipOf({ 'in/a': content, '__MACOSX/._a': 'x' });
    for (const bytes of [content, gzipSync(content), zipped, gzipSync(zipped)]) {
      expect(await readMatrix(save(bytes))).toEqual(SIX);
      expect(await readMatrix(Uint8Array.from([9, ...bytes, 9]).subarray(1, -1))).toEqual(SIX);
    }
  });
});

describe('a packed .npy', () => {
  it.each([false, true])('of many chunks is read whole (Fortran order: %s)', async (fortran) => {
    const stored = Float32Array.from({ length: 500 * 300 }, (_, at) => at);
    const content = npy(dictionary('<f4', [500, 300], fortran), Buffer.from(stored.buffer));
    for (const bytes of [content, gzipSync(content), await zipOf({ 'a.npy': content })]) {
      const { data } = await readMatrix(bytes);
      const expected = (at: number) => (fortran ? (at % 300) * 500 + Math.floor(at / 300) : at);
      expect([data.length, data.findIndex((value, at) => value !== expected(at))]).toEqual([
        150_000, -1,
      ]);
    }
    await expectRejection(readMatrix(gzipSync(content.subarray(0, -1))), 'ERR_FORMAT', 'cut off');
    const twice = gzipSync(Buffer.concat([content, content]));
    await expectRejection(readMatrix(twice), 'ERR_FORMAT', 'more than one array');
    const damaged = await zipOf({ 'a.npy': content }, false);
    damaged[300_000] ^= 1;
    await expectRejection(readMatrix(save(damaged)), 'ERR_FORMAT', 'checksum');
  });

  it('has booleans as 0 and 1', async () => {
    const content = npy(dictionary('|b1', [3]), Buffer.of(1, 0, 255));
    expect(await readMatrix(content)).toEqual({
      data: Int32Array.of(1, 0, 1),
      shape: [3],
      dtype: 'int32',
    });
  });
});

describe('an .npz', () => {
  it('gives the member that is named, and lists them otherwise', async () => {
    const path = save(await zipOf({ 'b.npy': npy(dictionary('<f8', [0])), 'cov.npy': ARRAY }));
    expect(await readMatrix(path, { member: 'cov' })).toEqual(SIX);
    expect(await readMatrix(path, { member: 'cov.npy' })).toEqual(SIX);
    await expectRejection(readMatrix(path), 'ERR_OPTION', "holds 'b', 'cov'. Name one with");
    await expectRejection(readMatrix(path, { member: 'x' }), 'ERR_OPTION', "but no 'x'");
  });

  it('is written under a name', async () => {
    const path = join(folder, 'out.npz');
    await writeMatrix(path, SIX);
    expect(await readMatrix(path, { member: 'arr_0' })).toEqual(SIX);
    const large = { data: new Float64Array(400_000).map((_, at) => at), shape: [400_000] };
    await writeMatrix(path, large, { member: 'Größe' });
    const { data } = await readMatrix(path, { member: 'Größe' });
    expect(Buffer.from(data.buffer).equals(Buffer.from(large.data.buffer))).toBe(true);
    await expectRejection(writeMatrix(path, SIX, { member: '../a' }), 'ERR_OPTION', 'member');
    await expectRejection(writeMatrix(`${path}.csv`, SIX, { member: 'a' }), 'ERR_OPTION', '.npz');
  });

  it('leaves the old file if it is abandoned', async () => {
    const path = save('old');
    const writer = await createNpy(path, [4], 'int32', 'a');
    await writer.append(Int32Array.of(1, 2));
    await writer.abandon();
    expect(readFileSync(path, 'utf8')).toBe('old');
    expect(readdirSync(folder).filter((name) => name.endsWith('.tmp'))).toEqual([]);
  });
});

describe('a foreign file is named, with the remedy', () => {
  it.each([
    ['PAR1\x15\x04\x15', 'a Parquet file: save the matrix as CSV or .npy'],
    ['ARROW1\0\0', 'an Arrow or Feather file: save'],
    ['\xff\xff\xff\xff\x78\x01\0\0', 'an Arrow or Feather file: save'],
    ['BZh91AY&SY', 'bzip2: unpack it with bunzip2'],
    ['\xfd7zXZ\0', 'xz: unpack'],
    ['\x28\xb5\x2f\xfd', 'Zstandard: unpack'],
    ['\xd0\xcf\x11\xe0', 'save the sheet as CSV'],
    ['\x89HDF\r\n', 'an HDF5 file: save'],
    ['MATLAB 5.0 MAT-file', 'save -ascii'],
    ['X\n\0\0\0\x03', 'write.csv'],
    ['[[1, 2],\n [3, 4]]', 'JSON: save'],
    ['\x01\x02\x03\0\0\0\x07', 'binary data of an unknown kind'],
    ['1\0,\x002\0\n\x003\0,\x004\0', 'UTF-16 text without its byte-order mark'],
  ])('%j', async (start, words) => {
    const content = Buffer.from(start, 'latin1');
    await expectRejection(readMatrix(save(content)), 'ERR_FORMAT', words);
    await expectRejection(readMatrix(gzipSync(content)), 'ERR_FORMAT', words);
  });

  it.each([
    ['xl/workbook.xml', 'an Excel workbook: save the sheet as CSV'],
    ['content.xml', 'an OpenDocument file: save the sheet as CSV'],
    ['model/data.pkl', 'a PyTorch file'],
    ['format.npy', 'a sparse matrix of SciPy'],
  ])('an archive with %s', async (member, words) => {
    await expectRejection(readMatrix(await zipOf({ a: '1', [member]: '' })), 'ERR_FORMAT', words);
  });
});
