// Reading .npy files: whole, by ranges of the batch, and broken.
import { appendFileSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';

import { openGguf, readMatrix, writeMatrix } from '../../lib/io/index.js';
import { openNpy } from '../../lib/io/npy.js';
import { dictionary, encode, expectRejection, npy, scratch } from '../support/files.js';

const { folder, save } = scratch('.npy');

function vector(descr: string, values: (number | bigint)[]): string {
  return save(npy(dictionary(descr, [values.length]), encode(descr, values)));
}

/** A file in which each element is its own row-major index. */
function counting(descr: string, shape: number[], fortran: boolean, version = 1): string {
  let values = [0];
  // Each axis in turn becomes the slowest.
  for (const axis of fortran ? shape.keys() : [...shape.keys()].reverse()) {
    const stride = shape.slice(axis + 1).reduce((product, size) => product * size, 1);
    const faster = values;
    values = Array.from({ length: shape[axis] }).flatMap((_, i) =>
      faster.map((v) => v + i * stride),
    );
  }
  return save(npy(dictionary(descr, shape, fortran), encode(descr, values), version));
}

function expectCounting(data: ArrayLike<number>, start: number, length: number): void {
  expect(data.length).toBe(length);
  expect(Array.from(data).findIndex((value, at) => value !== start + at)).toBe(-1);
}

describe('readMatrix of .npy', () => {
  it.each([
    ['f2', [0x3c00, 0xc100, 1, 0x7c00], [1, -2.5, 2 ** -24, Infinity]],
    ['f4', [1.5, -0, NaN, 2 ** -149]],
    ['f8', [0.1, -Infinity, 5e-324]],
    ['i1', [-128, 127]],
    ['i2', [-32768, 258]],
    ['i4', [-(2 ** 31), 2 ** 31 - 1]],
    ['i8', [-(2 ** 63), 2 ** 53 + 2, -7]],
    ['u1', [0, 255]],
    ['u2', [1, 65535]],
    ['u4', [1, 2 ** 32 - 1]],
    ['u8', [1, 2 ** 63]],
  ] as [string, number[], number[]?][])('reads %s in either byte order', async (code, ...lists) => {
    for (const order of '<>') {
      const { data } = await readMatrix(vector(order + code, lists[0]));
      expect(Array.from(data)).toEqual(lists.at(-1));
    }
  });

  it.each([
    ['float32', Float32Array, ['f2', 'f4']],
    ['int32', Int32Array, ['i1', 'i2', 'i4', 'u1', 'u2']],
    ['float64', Float64Array, ['f8', 'i8', 'u4', 'u8']],
  ])('gives %s where that is the narrowest type to hold the file', async (dtype, Data, codes) => {
    for (const code of codes) {
      const array = await readMatrix(vector(`<${code}`, [0]));
      expect(array).toEqual({ data: Data.of(0), shape: [1], dtype });
    }
  });

  it.each([1, 2, 3])('reads version %i in either order, as each dtype', async (version) => {
    for (const fortran of [false, true]) {
      const path = counting('>f4', [2, 3, 4], fortran, version);
      for (const dtype of ['float32', 'float64', 'int32'] as const) {
        const array = await readMatrix(path, { dtype });
        expect(array).toMatchObject({ shape: [2, 3, 4], dtype });
        expectCounting(array.data, 0, 24);
      }
    }
  });

  it.each([
    [[], 1],
    [[0], 0],
    [[3, 0, 2], 0],
  ])('reads the shape %j', async (shape, length) => {
    const array = await readMatrix(counting('<f8', shape, true));
    expect([array.shape, array.data.length]).toEqual([shape, length]);
  });

  it.each([
    '{"shape":(1,2),"fortran_order":False,"descr":"<i2"}',
    "{u'descr': u'<i2', u'fortran_order': False, u'shape': (1L, 2L), }    ",
    "{ 'descr' : '=i2' ,\n 'fortran_order' : True , 'shape' : ( 1 , 2 , ) , }",
  ])('reads the header %s', async (header) => {
    const { data, shape } = await readMatrix(save(npy(header, encode('<i2', [5, 6]))));
    expect([...shape, ...data]).toEqual([1, 2, 5, 6]);
  });

  it.each([
    ['<i8', 2n ** 53n + 1n, 'float64'],
    ['>u8', 2n ** 64n - 1n, 'float32'],
    ['<u4', 2 ** 31, 'int32'],
    ['<f8', 0.5, 'int32'],
    ['<f8', 1e39, 'float32'],
  ] as const)('does not round %s %s to %s', async (descr, value, dtype) => {
    await expectRejection(
      readMatrix(vector(descr, [1, value]), { dtype }),
      'ERR_DTYPE',
      `${value}`,
    );
  });

  const good = dictionary('<f8', [1]);
  it.each([
    ['complex numbers', npy(dictionary('<c16', [0]))],
    ['long doubles', npy(dictionary('<f16', [0]))],

    ['pickled', npy(dictionary('|O', [0]))],
    ['strings', npy(dictionary('<U3', [0]))],
    ['dates', npy(dictionary('<M8[ns]', [0]))],
    ['an unknown type', npy(dictionary('constructor', [0]))],
    ['structured', npy(good.replace("'<f8'", "[('a', '<i4')]"))],
    ['version 4.0', npy(good, Buffer.alloc(8), 4)],
    ['cut off inside its header', npy(good).subarray(0, 9)],
    ['declares a header of', npy(good).subarray(0, 30)],
    ['garbled', npy(good.replace('False', 'false'))],
    ["garbled from ''shape'", npy(good.replace('}', ", 'shape': (0,)}"))],
    ['not a dictionary', npy("{'descr': '<f8', 'shape': (0,)}")],
    ['not True or False', npy(good.replace('False', "'C'"))],
    ['not a tuple', npy(dictionary('<f8', [-1]))],
    ['too large', npy(dictionary('<f8', [0, 2 ** 40, 2 ** 40]))],
    ['holds 7 (it is cut off)', npy(good, Buffer.alloc(7))],
    ['declares 8000000000000 bytes', npy(dictionary('<f8', [1e6, 1e6]))],
    ['more than one array', npy(good, Buffer.alloc(16))],
  ])('refuses with "%s"', async (text, content) => {
    await expectRejection(readMatrix(save(content)), 'ERR_FORMAT', text);
  });

  it('is the advice of openGguf', async () => {
    await expectRejection(openGguf(vector('<f8', [1])), 'ERR_FORMAT', 'readMatrix');
  });

  it('refuses an array past the memory from its header', async () => {
    const header = npy(dictionary('|u1', [2 ** 20, 2 ** 20]));
    const path = save(header);
    truncateSync(path, header.length + 2 ** 40);
    await expectRejection(readMatrix(path), 'ERR_OUT_OF_MEMORY', '1048576 × 1048576');
  });
});

describe.each([false, true])('openNpy, with fortran_order %s,', (fortran) => {
  it.each([
    [[3, 2, 4, 2, 3], 2, 5, 13],
    [[3, 2, 4], 1, 1, 4],
    [[3, 3], 2, 0, 1],
    [[5, 2, 2], 2, 5, 0],
    [[17000, 2, 2], 2, 100, 3],
    [[17000, 2, 2], 2, 1, 16999],
  ])('reads from %j items of %i axes, from %i, %i of them', async (shape, axes, first, count) => {
    const file = await openNpy(counting('<f4', shape, fortran));
    const array = await file.read(first, count, 'float64', axes).finally(() => file.close());
    const size = shape.slice(-axes).reduce((product, extent) => product * extent);
    expect(file).toMatchObject({ shape, dtype: 'float32' });
    expect(array.shape).toEqual([count, ...shape.slice(-axes)]);
    expectCounting(array.data, first * size, count * size);
  });

  it('reads past 4 GiB and 2³² elements, and not past the batch', async () => {
    const batch = 2 ** 31 + 1;
    const header = npy(dictionary('<f4', [batch, 2, 2], fortran));
    const path = save(header);
    truncateSync(path, header.length + 16 * batch - 4);
    appendFileSync(path, encode('<f4', [7]));
    const file = await openNpy(path);
    expect((await file.read(batch - 1, 1, 'float32')).data).toEqual(Float32Array.of(0, 0, 0, 7));
    await expectRejection(file.read(batch - 1, 2, 'float32'), 'ERR_SHAPE', `${batch} items`);
    await file.close();
  });
});

const testData = process.env.BATCHLIN_TEST_DATA;

it.skipIf(!testData)('reads what NumPy and others wrote, and writes as NumPy does', async () => {
  const samples = join(String(testData), 'npy');
  const manifest = JSON.parse(readFileSync(join(samples, 'manifest.json'), 'utf8'));
  expect(manifest.length).toBeGreaterThan(0);
  for (const { file, shape, values_row_major: values } of manifest) {
    const reading = readMatrix(join(samples, file), { dtype: 'float64' });
    if (values)
      expect(await reading, file).toMatchObject({ shape, data: Float64Array.from(values) });
    else await expectRejection(reading, 'ERR_FORMAT', 'only floats and integers');
  }
  const [original, copy] = [samples, folder].map((at) => join(at, 'local_v2_wine_cov_f4.npy'));
  await writeMatrix(copy, await readMatrix(original, { dtype: 'float32' }));
  expect(readFileSync(copy).subarray(128)).toEqual(readFileSync(original).subarray(128));
});
