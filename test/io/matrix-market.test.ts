// readMatrix: what it makes of good, untidy and broken Matrix Market files.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { describe, expect, it } from 'vitest';

import { readMatrix } from '../../lib/io/index.js';
import { expectRejection, scratch } from '../support/files.js';

const { folder, save } = scratch('.mtx');

/** A file of this kind; `|` stands for a line break. */
function mtx(kind: string, body: string): string {
  return `%%MatrixMarket matrix ${kind}\n${body.replaceAll('|', '\n')}\n`;
}

async function valuesOf(content: string | Buffer): Promise<number[]> {
  return Array.from((await readMatrix(save(content))).data);
}

const GENERAL = 'coordinate real general';
const SYMMETRIC = 'coordinate real symmetric';
const ARRAY = 'array real general';

describe('readMatrix', () => {
  it.each([
    [GENERAL, '2 3 3|1 3 1.5|2 1 -2|1 1 3', [2, 3], [3, 0, 1.5, -2, 0, 0]],
    [SYMMETRIC, '3 3 3|1 1 1|3 1 2|3 2 3', [3, 3], [1, 0, 2, 0, 0, 3, 2, 3, 0]],
    ['coordinate integer general', '1 2 1|1 2 -7', [1, 2], [0, -7]],
    [ARRAY, '2 3|1|2|3|4|5|6', [2, 3], [1, 3, 5, 2, 4, 6]],
    ['array integer symmetric', '3 3|1|2|3|4|5|6', [3, 3], [1, 2, 3, 2, 4, 5, 3, 5, 6]],
    [GENERAL, '1 2 0', [1, 2], [0, 0]],
    [ARRAY, '0 3', [0, 3], []],
    ['array real skew-symmetric', '3 3|1|2|0', [3, 3], [0, -1, -2, 1, 0, 0, 2, 0, 0]],
    ['coordinate integer skew-symmetric', '2 2 3|1 2 4|1 2 1|1 1 0', [2, 2], [0, 5, -5, 0]],
    [ARRAY, '2 1|0.1000000-100|-.25+101', [2, 1], [1e-101, -2.5e100]],
    ['array integer general', '1 1|9007199254740994', [1, 1], [2 ** 53 + 2]],
  ])('reads %s: %s', async (kind, body, shape, values) => {
    expect(await readMatrix(save(mtx(kind, body)))).toEqual({
      data: Float64Array.from(values),
      shape,
      dtype: 'float64',
    });
  });

  it('reads numbers as C and Fortran print them', async () => {
    const body = '10 1|+1.|-.5|1E+02|1.5D-1|2d3|-0|NaN|-inf|Infinity|5e-324';
    const values = [1, -0.5, 100, 0.15, 2000, -0, NaN, -Infinity, Infinity, 5e-324];
    expect(await valuesOf(mtx(ARRAY, body))).toEqual(values);
  });

  it('adds repeated entries', async () => {
    expect(await valuesOf(mtx(GENERAL, '1 2 3|1 1 1|1 2 5|1 1 2'))).toEqual([3, 5]);
    expect(await valuesOf(mtx(SYMMETRIC, '2 2 4|2 1 1|2 1 2|1 1 4|1 1 4'))).toEqual([8, 3, 3, 0]);
    expect(await valuesOf(mtx(SYMMETRIC, '2 2 2|1 2 1|1 2 2'))).toEqual([0, 3, 3, 0]);
  });

  it('mirrors entries from either triangle of a symmetric file', async () => {
    const values = await valuesOf(mtx(SYMMETRIC, '3 3 3|1 2 1|3 1 2|2 3 3'));
    expect(values).toEqual([0, 1, 2, 1, 0, 3, 2, 3, 0]);
  });

  it('gives the type asked for', async () => {
    const path = save(mtx(ARRAY, '2 1|16777217|-3'));
    expect((await readMatrix(path, { dtype: 'float32' })).data).toEqual(
      Float32Array.of(2 ** 24, -3),
    );
    expect((await readMatrix(path, { dtype: 'int32' })).data).toEqual(Int32Array.of(16777217, -3));
  });

  it('takes a file URL', async () => {
    expect((await readMatrix(pathToFileURL(save(mtx(ARRAY, '1 1|4'))))).data[0]).toBe(4);
  });

  const tidy = mtx(SYMMETRIC, '% Größe|2 2 2|1 1 4|2 1 1e1');
  it.each([
    ['a byte-order mark', `\ufeff${tidy}`],
    ['UTF-16LE', Buffer.from(`\ufeff${tidy}`, 'utf16le')],
    ['UTF-16BE', Buffer.from(`\ufeff${tidy}`, 'utf16le').swap16()],
    ['Latin-1 comments', Buffer.from(tidy, 'latin1')],
    ['CRLF', tidy.replaceAll('\n', '\r\n')],
    ['CR', tidy.replaceAll('\n', '\r')],
    ['blank lines', `\n${tidy.replaceAll('\n', '\n \n')}`],
    ['comments between entries', tidy.replaceAll('\n', '\n% note\n')],
    ['tabs and indents', tidy.replaceAll(' ', ' \t').replaceAll('\n', ' \n  ')],
    ['capitals', tidy.toUpperCase()],
    ['no last line break', tidy.trimEnd()],
  ])('is not troubled by %s', async (_, content) => {
    expect(await valuesOf(content)).toEqual([4, 10, 10, 0]);
  });

  it('counts lines rightly wherever a chunk ends', async () => {
    for (const padding of ['', ' ', '  ']) {
      const text = mtx(ARRAY, `${padding}30001 1|${'1|'.repeat(30000)}x`).replaceAll('\n', '\r\n');
      await expectRejection(readMatrix(save(text)), 'ERR_FORMAT', 'line 30003:');
    }
  });

  it('lets the event loop turn all through a large file', async () => {
    const values = Float64Array.from({ length: 300_000 }, (_, at) => Math.sin(at));
    const path = save(mtx(ARRAY, `${values.length} 1|${values.join('|')}`));
    let last = performance.now();
    let longestStall = 0;
    const tick = (): void => {
      longestStall = Math.max(longestStall, performance.now() - last);
      last = performance.now();
    };
    const start = last;
    const timer = setInterval(tick, 1);
    const { data } = await readMatrix(path).finally(() => clearInterval(timer));
    tick();
    expect(longestStall).toBeLessThan((last - start) / 2);
    expect(values.every((value, at) => value === data[at])).toBe(true);
  });
});

describe('readMatrix refuses', () => {
  it.each([
    ['coordinate complex general', "field 'complex'"],
    ['coordinate pattern symmetric', "field 'pattern'"],

    ['array real hermitian', "symmetry 'hermitian'"],
    ['dense real general', "format 'dense'"],
    ['array real', 'expected a banner'],
  ])('the kind %s', async (kind, text) => {
    await expectRejection(readMatrix(save(mtx(kind, '1 1|1'))), 'ERR_FORMAT', text);
  });

  it.each([
    [GENERAL, '% only a comment', 'line 2: the file ends before its size line'],
    [GENERAL, '2 2', "line 2: expected the size as 'rows columns entries'"],
    [ARRAY, '-2 2', "line 2: expected the size as 'rows columns'"],
    [SYMMETRIC, '2 3 0', 'line 2: a symmetric matrix must be square'],
    [ARRAY, '100000 100000|1', 'line 2: the size calls for 10000000000 entries'],
    [GENERAL, '2 2 999999|1 1 1', 'line 2: the size calls for 999999 entries'],
    [GENERAL, '2 2 2|1 1 1', 'line 3: the file ends after 1 of its 2 entries'],
    [GENERAL, '2 2 1|1 1 1|2 2 1', 'line 4: expected the end of the file after 1 entries'],
    ['array real symmetric', '2 2|1|2|2|3', 'line 6: expected the end of the file'],
    [GENERAL, '2 2 1|1 1', "line 3: expected an entry as 'row column value'"],
    [GENERAL, '2 2 1|1 1 1 0', "line 3: expected an entry as 'row column value'"],
    [ARRAY, '2 2|1 2|3 4', 'line 3: expected one value on the line'],
    [GENERAL, '2 3 1|0 1 1', "line 3: expected a row from 1 to 2, but found '0'"],
    [GENERAL, '2 3 1|3 1 1', "line 3: expected a row from 1 to 2, but found '3'"],
    [GENERAL, '2 3 1|1 4 1', "line 3: expected a column from 1 to 3, but found '4'"],
    [GENERAL, '2 3 1|1.5 1 1', "line 3: expected a row from 1 to 2, but found '1.5'"],
    ['coordinate real skew-symmetric', '2 2 1|1 1 3', 'line 3: expected 0 on the diagonal'],
    ['array integer general', '1 1|1.5', "line 3: expected an integer, but found '1.5'"],
    [SYMMETRIC, '2 2 2|2 1 5|1 2 5', 'line 4: both (2, 1) and (1, 2) are given'],
    [SYMMETRIC, '2 2 2|1 2 5|2 1 5', 'line 4: both (1, 2) and (2, 1) are given'],
  ])('%s: %s', async (kind, body, text) => {
    await expectRejection(readMatrix(save(mtx(kind, body))), 'ERR_FORMAT', text);
  });

  it.each(['1,5', '1.2.3', '0x10', '1e', '1.5abc', '-', '1e999', '−1', '****'])(
    'the value %s',
    async (word) => {
      const reading = readMatrix(save(mtx(ARRAY, `1 1|${word}`)));
      await expectRejection(reading, 'ERR_FORMAT', `line 3: expected a float64 number`);
    },
  );

  it.each([
    ['an empty file', '', 'the file is empty'],
    ['a table', '1,2\n3,4\n', 'line 1: expected a banner'],
    ['a compressed table', gzipSync('1,2\n3,4\n'), 'line 1: expected a banner'],
    ['a file with no line breaks', Buffer.alloc(2 ** 21, 'x'), 'line 1: the line is longer'],
  ])('%s', async (_, content, text) => {
    await expectRejection(readMatrix(save(content)), 'ERR_FORMAT', text);
  });

  it('a sparse matrix too large to be dense', async () => {
    const path = save(mtx(GENERAL, '90000000 90000000 1|1 1 1'));
    await expectRejection(readMatrix(path), 'ERR_OUT_OF_MEMORY', '90000000 × 90000000');
  });

  it.each([
    ['float32', '1e39'],
    ['int32', '0.5'],
    ['int32', '2147483648'],
  ] as const)('as %s, the value %s', async (dtype, word) => {
    const reading = readMatrix(save(mtx(ARRAY, `1 1|${word}`)), { dtype });
    await expectRejection(reading, 'ERR_DTYPE', 'line 3:');
  });

  it.each([
    ['array integer general', '1 1|9007199254740993'],
    ['array integer general', '1 1|-9007199254740993'],
    ['coordinate integer general', '1 1 2|1 1 9007199254740992|1 1 1'],
  ])('an integer that float64 would round: %s %s', async (kind, body) => {
    await expectRejection(readMatrix(save(mtx(kind, body))), 'ERR_DTYPE', '9007199254740993');
  });

  it('what it cannot open', async () => {
    await expectRejection(readMatrix(join(folder, 'absent.mtx')), 'ERR_IO', 'absent.mtx');
    await expectRejection(readMatrix(folder), 'ERR_IO', folder);
  });

  it('bad arguments', async () => {
    const path = save(mtx(ARRAY, '1 1|1'));
    await expectRejection(readMatrix(3 as never), 'ERR_OPTION', 'path');
    await expectRejection(readMatrix(path, 'float32' as never), 'ERR_OPTION', 'options');
    await expectRejection(readMatrix(path, { type: 'float32' } as never), 'ERR_OPTION', "'type'");
    await expectRejection(readMatrix(path, { dtype: 'double' } as never), 'ERR_DTYPE', "'double'");
  });
});

/** ln |det A| by Gaussian elimination with row exchanges, which overwrites A. */
function logDeterminant(a: Float64Array, n: number): number {
  const rows = Array.from({ length: n }, (_, i) => a.subarray(i * n, (i + 1) * n));
  let sum = 0;
  for (let k = 0; k < n; k++) {
    let best = k;
    for (let i = k; i < n; i++) if (Math.abs(rows[i][k]) > Math.abs(rows[best][k])) best = i;
    [rows[k], rows[best]] = [rows[best], rows[k]];
    const pivotRow = rows[k];
    sum += Math.log(Math.abs(pivotRow[k]));
    for (const row of rows.slice(k + 1)) {
      const multiple = row[k] / pivotRow[k];
      if (multiple !== 0) for (let j = k; j < n; j++) row[j] -= multiple * pivotRow[j];
    }
  }
  return sum;
}

const testData = process.env.BATCHLIN_TEST_DATA;

it.skipIf(!testData)('reads the collection matrices as SciPy does', async () => {
  const collection = join(String(testData), 'matrices');
  const { matrices } = JSON.parse(readFileSync(join(collection, 'expected.json'), 'utf8'));
  expect(matrices.length).toBeGreaterThan(0);
  for (const { file, n, symmetric, diag_min, diag_max, logdet } of matrices) {
    const { data, shape } = await readMatrix(join(collection, file));
    expect(shape, file).toEqual([n, n]);
    const diagonal = Array.from({ length: n }, (_, i) => data[i * (n + 1)]);
    expect([Math.min(...diagonal), Math.max(...diagonal)], file).toEqual([diag_min, diag_max]);
    const mirrored = data.every((value, at) => value === data[(at % n) * n + Math.floor(at / n)]);
    expect(mirrored, file).toBe(symmetric);
    expect(logDeterminant(data, n), file).toBeCloseTo(logdet, 5);
  }
});
