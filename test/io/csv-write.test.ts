// writeMatrix to CSV and TSV, the way back, and the reader on seeded damage to such files.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';

import { csvText } from '../../lib/io/csv-write.js';
import { readMatrix, writeMatrix } from '../../lib/io/index.js';
import { expectRejection, scratch } from '../support/files.js';
import { holds } from '../support/property.js';
import { muteWarnings } from '../support/warnings.js';

const { folder, save } = scratch('.csv');
muteWarnings();
const path = join(folder, 'out.csv');
const textOf = (...call: Parameters<typeof csvText>): string => [...csvText(...call)].join('');

describe('writing CSV', () => {
  it.each([
    [[], '1\n'],
    [[2], '1\n2\n'],
    [[2, 2], '1,2\n3,4\n'],
    [[2, 1, 2], '1,2\n\n3,4\n'],
  ])('lays out shape %j', (shape: number[], text) => {
    const data = [1, 2, 3, 4].slice(
      0,
      shape.reduce((a, b) => a * b, 1),
    );
    expect(textOf({ data, shape })).toBe(text);
  });

  it('marks the labels that a spreadsheet would change, and no others', () => {
    const cell = (label: string): string =>
      textOf({ data: [1], shape: [1], labels: { columns: [label] } }).slice(0, -3);
    for (const label of [
      '=1+1',
      '+A1',
      '-x',
      '@SUM(1)',
      '007',
      '1E5',
      '2024-01-02',
      'SEPT2',
      'Mar-24',
      'TRUE',
    ]) {
      expect(cell(label)).toBe(`'${label}`);
    }
    for (const label of ['AAPL', 'Market', 'Größe', 'x 1']) expect(cell(label)).toBe(label);
  });

  it('keeps the default labels of pandas, and marks UTF-8 only where it matters', async () => {
    await writeMatrix(path, { data: [1], shape: [1, 1], labels: { rows: ['0'], columns: ['0'] } });
    expect(readFileSync(path, 'utf8')).toBe(',0\n0,1\n');
    await writeMatrix(path, { data: [1], shape: [1, 1], labels: { rows: ['é'] } });
    expect(readFileSync(path, 'utf8')).toBe('\ufeffé,1\n');
  });

  it('refuses wrong labels and an empty array, and leaves the file whole', async () => {
    const old = save('7\n');
    const write = (labels: unknown): Promise<void> =>
      writeMatrix(old, { data: [1, 2], shape: [2], labels } as never);
    await expectRejection(write({ rows: ['a'] }), 'ERR_SHAPE', 'labels.rows to be an array of 2');
    await expectRejection(write({ columns: [1] }), 'ERR_OPTION', 'labels.columns');
    await expectRejection(write(['a', 'b']), 'ERR_OPTION', '{ rows, columns }');
    await expectRejection(writeMatrix(old, { data: [], shape: [0, 2] }), 'ERR_SHAPE', 'empty');
    expect(readFileSync(old, 'utf8')).toBe('7\n');
  });

  it('reads back any numbers and labels', async () => {
    const label = fc.oneof(
      fc.string({ unit: fc.constantFrom(...'aé01 ,;.\t\r\n"\'=-#'), maxLength: 4 }),
      fc.constantFrom('0', '1', 'NA', 'nan', 'Unnamed: 0', 'a', 'b'),
    );
    const number = fc.oneof(fc.double(), fc.constantFrom(0, -0, 1, 2, 1.234, NaN, -Infinity));
    const extent = fc.integer({ min: 1, max: 4 });
    const names = (length: number) =>
      fc.option(fc.array(label, { minLength: length, maxLength: length }), {
        nil: undefined,
        freq: 2,
      });
    const table = fc.tuple(extent, extent).chain(([m, n]) =>
      fc.record({
        values: fc.array(number, { minLength: m * n, maxLength: m * n }),
        shape: fc.constant([m, n]),
        rows: names(m),
        columns: names(n),
        dtype: fc.constantFrom('float32', 'float64'),
        delimiter: fc.constantFrom(',', '\t'),
      }),
    );
    await holds(
      500,
      fc.asyncProperty(table, async ({ values, shape, rows, columns, dtype, delimiter }) => {
        const data = dtype === 'float32' ? Float32Array.from(values) : Float64Array.from(values);
        const array = { data, shape, dtype, labels: (rows ?? columns) && { rows, columns } };
        expect(await readMatrix(save(textOf(array, delimiter)), { dtype })).toEqual(array);
      }),
    );
  });

  it.each(['csv', 'tsv'])('reads back a %s file of many chunks', async (extension) => {
    const names = Array.from({ length: 130 }, (_, at) => `é${at}`);
    const data = Float64Array.from({ length: 130 * 130 }, (_, at) => Math.sin(at));
    const array = { data, shape: [130, 130], labels: { rows: names, columns: names } };
    const file = join(folder, `large.${extension}`);
    await writeMatrix(file, array);
    expect(readFileSync(file, 'utf8')[1]).toBe(extension === 'csv' ? ',' : '\t');
    expect(await readMatrix(file)).toEqual({ ...array, dtype: 'float64' });
  });
});

it('reads a damaged file as a whole matrix, or names a line and a column', async () => {
  const file = fc.constantFrom(
    'Title\n,a,b\na,4,0.5\nb,0.5,3\n',
    '"x";"y"\r\n"1";4,5;NA\r\n"2";1e-3;2\r\n',
    '0\t1\n4\t2\n2\t3\n',
    '4\n1,2\n3,4,5\n',
    '# a b\n 4  0.5 # x\n 0.5  3\n',
    '"a" "b"\n"a" 4 0,5\n"b" 0,5 3\n',
    ',n,a,b\n0,a,4,2\n1,b,2,3\n',
    'n,0\na,1.0\n,\nb,5%\n',
  );
  const edit = fc.tuple(fc.nat(40), fc.nat(3), fc.constantFrom('', ...',;\t\n\r"\' .-01ex#%é'));
  const options = fc.oneof(
    fc.constant({}),
    fc.record(
      {
        header: fc.constantFrom(true, false, 1, 2),
        labels: fc.constantFrom(true, false, 2, 'n'),
        delimiter: fc.constantFrom(',', ' ', ';'),
        decimal: fc.constantFrom('.', ','),
        columns: fc.constantFrom([1], [3, 2], ['a']),
        missing: fc.constant('nan'),
      },
      { requiredKeys: [] },
    ),
  );
  await holds(
    3000,
    fc.asyncProperty(
      file,
      fc.array(edit, { minLength: 1, maxLength: 4 }),
      options,
      async (text, edits, said) => {
        for (const [at, cut, put] of edits) text = text.slice(0, at) + put + text.slice(at + cut);
        await readMatrix(Buffer.from(text), said).then(
          ({ data, shape: [m, n], labels }) => {
            expect(data.length).toBeGreaterThan(0);
            expect([data.length, labels?.rows?.length ?? m, labels?.columns?.length ?? n]).toEqual([
              m * n,
              m,
              n,
            ]);
          },
          (error: unknown) => {
            const message = expect.stringMatching(/, line [1-9]\d*, column [1-9]\d*: /);
            expect(error).toMatchObject({
              code: expect.stringMatching(/^ERR_(FORMAT|OPTION)$/),
              message,
            });
          },
        );
      },
    ),
  );
});
