// readMatrix on tables that can be read in two ways: its warnings, and the options that settle them.
import { describe, expect, it } from 'vitest';

import { readMatrix, type ReadOptions } from '../../lib/io/index.js';
import { expectRejection } from '../support/files.js';
import { muteWarnings } from '../support/warnings.js';

const warnings = muteWarnings();
const bytesOf = (text: string): Buffer => Buffer.from(text.replaceAll('|', '\n'));

/** The table as `columns / rows / values`, with `|` between the rows. */
async function read(text: string, options?: ReadOptions): Promise<string> {
  const { data, shape, labels } = await readMatrix(bytesOf(text), options);
  const rows = Array.from({ length: shape[0] }, (_, i) =>
    data.slice(i * shape[1], (i + 1) * shape[1]).join(),
  );
  return `${labels?.columns ?? ''}/${labels?.rows ?? ''}/${rows.join('|')}`;
}

describe('an ambiguous table', () => {
  it.each<[string, string, string, ReadOptions, string]>([
    ['1,5|2,25', '//1,5|2,25', 'line 1, column 1', { decimal: ',' }, '//1.5|2.25'],
    [
      '1,5 200,5|2,5 100,5',
      '//1,5200,5|2,5100,5',
      'line 1, column 1',
      { decimal: ',' },
      '//1.5,200.5|2.5,100.5',
    ],
    ['1,234;2,500', '//1.234,2.5', 'line 1, column 1', { decimal: '.' }, '//1234,2500'],
    ['10 200|20 150', '//10,200|20,150', 'line 1, column 1', { delimiter: ';' }, '//10200|20150'],
    ['1 000|2 500', '//1000|2500', 'line 1, column 1', { delimiter: ' ' }, '//1,0|2,500'],
    ['950|1 200|300', '//950|1200|300', 'line 2, column 1', { delimiter: ';' }, '//950|1200|300'],
    ['0|1|2', '//0|1|2', 'line 1, column 1', { header: true }, '0//1|2'],
    ['n,0|a,1|b,2', '/n,a,b/0|1|2', 'line 1, column 1', { header: true }, '0/a,b/1|2'],
    ['n,0|a,1.5|b,2.5', '0/a,b/1.5|2.5', 'line 1, column 1', { header: false }, '/n,a,b/0|1.5|2.5'],
    [
      'n,2020,2021|a,1,2',
      '/n,a/2020,2021|1,2',
      'line 1, column 1',
      { header: true },
      '2020,2021/a/1,2',
    ],
    ['id,y|72,1|67,2', 'id,y//72,1|67,2', 'line 2, column 1', { labels: true }, 'y/72,67/1|2'],
    [
      '0,1.5|1,2.5|2,3.5',
      '//0,1.5|1,2.5|2,3.5',
      'line 1, column 1',
      { labels: true },
      '/0,1,2/1.5|2.5|3.5',
    ],
    [
      ',2,3|2,5,1|3,1,6',
      '2,3/2,3/5,1|1,6',
      'line 1, column 1',
      { header: false, missing: 'nan' },
      '//NaN,2,3|2,5,1|3,1,6',
    ],
    ['1.5,NA|2,3', '//1.5,2|2,3', 'line 1, column 2', { missing: 'nan' }, '//1.5,NaN|2,3'],
    [
      'x,y|1.5,2|,|3,4',
      'x,y//1.5,2|3,4',
      'line 3, column 1',
      { missing: 'nan' },
      'x,y//1.5,2|NaN,NaN|3,4',
    ],
    ['x,y|,|3.5,4|,', 'x,y//3.5,4', 'line 2, column 1', { missing: 'nan' }, 'x,y//NaN,NaN|3.5,4'],
    ['y|1|""|3|4', 'y//1|3|4', 'line 3, column 1', { missing: 'nan' }, 'y//1|NaN|3|4'],
    ['y|oops|2', 'oops//2', 'line 2, column 1', { header: 2 }, 'oops//2'],
    [
      'a,1|b,2|Total,3',
      '/a,b,Total/1|2|3',
      'line 3, column 1',
      { labels: true },
      '/a,b,Total/1|2|3',
    ],
    ['a,1|#b,2|c,3', '/a,#b,c/1|2|3', 'line 2, column 1', { labels: true }, '/a,#b,c/1|2|3'],
  ])(
    '%j is read with a warning that names the option',
    async (text, usual, cell, options, settled) => {
      expect(await read(text)).toBe(usual);
      expect(warnings).toEqual([expect.stringContaining(`${cell}: `)]);
      expect(warnings[0]).toContain(`{ ${Object.keys(options)[0]}: `);
      expect(await read(text, options)).toBe(settled);
      expect(warnings).toHaveLength(1);
    },
  );

  it.each([
    '4,2|2,10',
    '1,2,3|4,5,6',
    '0.0|1|2',
    '1|2||3|4',
    ',a,b|a,4,|b,2,10',
    'id,72,67|72,4.5,2|67,2,10',
    'n,0|a,1.0|b,2.5',
    '1,25;2,500',
    'x,y|1.5,2|3,4|,|,',
  ])('%j is not one', async (text) => {
    await read(text);
    expect(warnings).toEqual([]);
  });
});

describe('the options of a table', () => {
  const PRICES = 'day,kind,x,y|mon,ok,1,2|tue,"a, b",3,4';

  it.each<[string, ReadOptions, string]>([
    [PRICES, { columns: ['y', 'x'] }, 'y,x/mon,tue/2,1|4,3'],
    ['x,X,Y|1,2,3', { columns: ['X', 'y'] }, 'X,Y//2,3'],
    [PRICES, { columns: [3] }, 'x/mon,tue/1|3'],
    [PRICES, { columns: ['x'], labels: false }, 'x//1|3'],
    [PRICES, { labels: 'kind' }, 'x,y/ok,a, b/1,2|3,4'],
    [PRICES, { labels: 3, columns: [4] }, 'y/1,3/2|4'],
    ['x,n,y|1.5,a,2|3.5,b,4', { labels: 'n' }, 'x,y/a,b/1.5,2|3.5,4'],
    ['"x" "y"|"a" 1 2|"b" 3 4', { columns: ['y'] }, 'y/a,b/2|4'],
    ['# x y|1 2|3 4', { columns: ['y'] }, 'y//2|4'],
    ['1,ok,2|3,no,4', { columns: [3, 1] }, '//2,1|4,3'],
    ['0,1|2,3|4,5', { header: true, delimiter: ',' }, '0,1//2,3|4,5'],
    ['0,1|2,3|4,5', { header: false, delimiter: ',' }, '//0,1|2,3|4,5'],
    ['y,z|7,1,2|9,3,4', { labels: true }, 'y,z/7,9/1,2|3,4'],
    ['by,me|n,y|a,1', { header: 2 }, 'y/a/1'],
    ['y|4,5|2,25', { decimal: ',' }, 'y//4.5|2.25'],
    ['"4,5","1"|"2,25","2"', { decimal: ',' }, '//4.5,1|2.25,2'],
    ['1\t2|3\t1,234', { decimal: ',' }, '//1,2|3,1.234'],
    ['1:2|3:4', { delimiter: ':' }, '//1,2|3,4'],
    [',0|0,4|1,5', { labels: false }, ',0//0,4|1,5'],
    ['day,y,z|mon,,|tue,1,null', { missing: 'nan' }, 'y,z/mon,tue/NaN,NaN|1,NaN'],
    ['NA,1,2|1,8,2|2,2,12', { missing: 'nan' }, '//NaN,1,2|1,8,2|2,2,12'],
  ])('%j with %j', async (text, options, expected) => {
    expect(await read(text, options)).toBe(expected);
    expect(warnings).toEqual([]);
  });

  it.each<[string, unknown, string, string]>([
    [PRICES, { columns: ['z'] }, 'ERR_OPTION', "no column is named 'z'. The header has 'day'"],
    [PRICES, { columns: [5] }, 'ERR_OPTION', 'no column 5'],
    ['x,x|1,2', { columns: ['x'] }, 'ERR_OPTION', 'more than one column'],
    [PRICES, { columns: ['kind'] }, 'ERR_FORMAT', 'line 2, column 2'],
    [`${PRICES}|wed,a,b,5,6`, { columns: ['y'] }, 'ERR_FORMAT', 'more cells'],
    [`${PRICES}|wed,5,6`, { columns: ['x'] }, 'ERR_FORMAT', 'fewer cells'],
    ['x,y|1,2', { header: false }, 'ERR_FORMAT', 'line 1, column 1'],
    ['1,2|3,x', { missing: 'nan' }, 'ERR_FORMAT', "'x'"],
    ['1,NA', { missing: 'nan', dtype: 'int32' }, 'ERR_DTYPE', 'NaN does not fit'],
    ['1', { columns: [0] }, 'ERR_OPTION', 'counting from 1'],
    ['1', { header: 0 }, 'ERR_OPTION', 'counting from 1'],
    ['1', { delimiter: '' }, 'ERR_OPTION', 'one character'],
    ['1', { decimal: ';' }, 'ERR_OPTION', 'decimal'],
    ['1', { missing: 0 }, 'ERR_OPTION', 'missing'],
    ['1', { member: 'a' }, 'ERR_OPTION', '.npz'],
    ['%%MatrixMarket matrix array real general|1 1|1', { columns: [1] }, 'ERR_OPTION', 'table'],
  ])('%j is refused with %j', async (text, options, code, words) => {
    await expectRejection(read(text, options as ReadOptions), code, words);
  });
});
