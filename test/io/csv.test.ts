// readMatrix on CSV and TSV: files as programs save them, untidy ones, and ambiguous ones.
import { describe, expect, it } from 'vitest';

import { cholesky } from '../../lib/index.js';
import { readMatrix, type FileArray, type Labels } from '../../lib/io/index.js';
import { muteWarnings } from '../support/warnings.js';
import { expectRejection, scratch } from '../support/files.js';

muteWarnings();
const { save } = scratch('.csv');
/** `|` stands for a line break. */
const read = (text: string): Promise<FileArray> => readMatrix(save(text.replaceAll('|', '\n')));

const COVARIANCE = [4, 0.5, -1.25, 0.5, 3, 2e-5, -1.25, 2e-5, 9.5];
const [ABC, FROM_0, FROM_1] = [[...'abc'], [...'012'], [...'123']];
const BOTH = { rows: ABC, columns: ABC };
const OF_R = { rows: FROM_1, columns: ['V1', 'V2', 'V3'] };
const PLAIN = '4.0,0.5,-1.25|0.5,3.0,2e-05|-1.25,2e-05,9.5|';
const ROWS = 'a,4.0,0.5,-1.25|b,0.5,3.0,2e-05|c,-1.25,2e-05,9.5|';
const INDEXED = '0,4.0,0.5,-1.25|1,0.5,3.0,2e-05|2,-1.25,2e-05,9.5|';
const R_NAMED = '"a",4,0.5,-1.25|"b",0.5,3,2e-05|"c",-1.25,2e-05,9.5|';
const R_COUNTED = '"1",4,0.5,-1.25|"2",0.5,3,2e-05|"3",-1.25,2e-05,9.5|';
const CLEAN = `,a,b,c|${ROWS}`;

const tabbed = (text: string): string => text.replaceAll(',', '\t');
const spaced = (text: string): string => text.replaceAll(',', ' ');
const german = (text: string): string => text.replaceAll(',', ';').replaceAll('.', ',');

type Case = [name: string, text: string, labels?: Labels];

/** Byte for byte what pandas 3.0 and R 4.6 write. */
const SAVED: Case[] = [
  ['to_csv()', CLEAN, BOTH],
  ['to_csv(index=False)', `a,b,c|${PLAIN}`, { columns: ABC }],
  ['to_csv(header=False)', ROWS, { rows: ABC }],
  ["to_csv(index_label='name')", `name${CLEAN}`, BOTH],
  ['to_csv(index_label=False)', `a,b,c|${ROWS}`, BOTH],
  ["to_csv(sep=';', decimal=',')", german(CLEAN), BOTH],
  ["to_csv(decimal=',')", CLEAN.replace(/(-?\d)\.(\d+)/g, '"$1,$2"'), BOTH],
  ["to_csv(sep='\\t')", tabbed(CLEAN), BOTH],
  ['to_csv(quoting=QUOTE_ALL)', `""${CLEAN.replace(/[^,|]+/g, '"$&"')}`, BOTH],
  ['to_csv() of a triangle', ',a,b,c|a,4.0,,|b,0.5,3.0,|c,-1.25,2e-05,9.5|', BOTH],
  ['to_csv() with no names', `,0,1,2|${INDEXED}`, { rows: FROM_0, columns: FROM_0 }],
  ['to_csv(index=False) with no names', `0,1,2|${PLAIN}`, { columns: FROM_0 }],
  ['to_csv(header=False) with no names', INDEXED, { rows: FROM_0 }],
  ['write.csv', `"","a","b","c"|${R_NAMED}`, BOTH],
  ['write.csv2', german(`"","a","b","c"|${R_NAMED}`), BOTH],
  ['write.table', tabbed(`"a","b","c"|${R_NAMED}`), BOTH],
  ['write.csv with no names', `"","V1","V2","V3"|${R_COUNTED}`, OF_R],
  ['write.table with no names', `"V1","V2","V3"|${R_COUNTED}`, OF_R],
  ['write.csv of a triangle', '"","a","b","c"|"a",4,0.5,-1.25|"b",NA,3,2e-05|"c",NA,NA,9.5|', BOTH],
];

const OCTAVE =
  '# Created by Octave 8.4.0, Mon Jan 01 2024|# name: A|# type: matrix|# rows: 3|# columns: 3';

const SPACED: Case[] = [
  ['np.savetxt', spaced(PLAIN).replace(/[^ |]+/g, (cell) => Number(cell).toExponential(18))],
  ["np.savetxt(header='a b c')", `# a b c|${spaced(PLAIN)}# the end`, { columns: ABC }],
  ["np.savetxt(header='a,b,c', delimiter=',')", `# 2024|# a,b,c|${PLAIN}`, { columns: ABC }],
  ['a comment that is no header', `# daily returns, in 2024, of 3 funds|${spaced(PLAIN)}`],
  ['comments among the rows', spaced(PLAIN).replace('|', ' # first|# 1 2 3|#4 5 6|')],
  ['write.table with spaces', spaced(`"a","b","c"|${R_NAMED}`), BOTH],
  ['write.table with spaces and no names', spaced(`"V1","V2","V3"|${R_COUNTED}`), OF_R],
  ["write.table(dec=',')", spaced(`"a","b","c"|${R_NAMED}`).replaceAll('.', ','), BOTH],
  ['write.table(col.names=NA)', spaced(`"","a","b","c"|${R_NAMED}`), BOTH],
  ['a printed data frame', CLEAN.replaceAll(',', '    '), BOTH],
  [
    "MATLAB's save -ascii",
    `% made by hand: 3 x 3|   ${PLAIN.replace(/[,|]/g, (at) => (at === ',' ? '  ' : '|  '))}`,
  ],
  ["MATLAB's save -ascii -tabs", tabbed(PLAIN).replaceAll('|', '\t|')],
  ["Octave's save", `${OCTAVE}| ${spaced(PLAIN).replaceAll('|', '| ')}||`],
  ['a triangle with spaces', '4|0.5 3|-1.25 2e-5 9.5'],
];

const UNTIDY: Case[] = [
  [
    'an index and then labels',
    `,name,a,b,c|${ROWS.replace(/[abc],/g, (label) => `${'abc'.indexOf(label[0]) * 7},${label}`)}`,
    BOTH,
  ],
  ['groups and then labels', `group,name,a,b,c|${ROWS.replace(/[abc],/g, 'big,$&')}`, BOTH],
  ['labels and then groups', `name,group,a,b,c|${ROWS.replace(/[abc],/g, '$&big,')}`, BOTH],
  [
    'a note above a header of numbers',
    `Rows,3|id,1,2,3|${R_COUNTED}`,
    { rows: FROM_1, columns: FROM_1 },
  ],
  ['bare numbers', PLAIN],
  ['a code fence', `\`\`\`csv|${CLEAN}\`\`\`|`, BOTH],
  ['labels in the last column', `a,b,c,|${ROWS.replace(/([abc]),([^|]*)/g, '$2,$1')}`, BOTH],
  ['bare decimal commas', german(PLAIN)],
  ['tabs and decimal commas', tabbed(PLAIN).replaceAll('.', ',')],
  ['semicolons and decimal points', PLAIN.replaceAll(',', ';')],
  ['blank lines and rows', `||${CLEAN.replaceAll('|', '|,,,||')}`, BOTH],
  ['spaces', CLEAN.replaceAll(',', ' , '), BOTH],
  ['blank columns on both sides', `,${CLEAN.replaceAll('|', ',|,')}`, BOTH],
  ['a title', `Covariance||${CLEAN}`, BOTH],
  ['a title with commas', `Returns, daily, 2024|Observations,250|${CLEAN}`, BOTH],
  ['a padded title', `Covariance,,|a,b,c|${PLAIN}`, { columns: ABC }],
  ['a note above a header', `Observations,250|a,b,c|${PLAIN}`, { columns: ABC }],
  ['a title and no header', `Covariance|${PLAIN}`],
  ["Excel's sep line", `sep=;|${german(CLEAN)}`, BOTH],
  ['a ragged lower triangle', '4|0.5,3|-1.25,2e-5,9.5'],
  ['a labelled ragged triangle', 'a,4|b,0.5,3|c,-1.25,2e-5,9.5', { rows: ABC }],
  ['an upper triangle', '4,0.5,-1.25|,3,2e-5|,,9.5'],
  ['an upper triangle with NA', '4,0.5,-1.25|NA,3,2e-5|NA,NA,9.5'],
  ['a named corner of numbers', `id,1,2,3|${R_COUNTED}`, { rows: FROM_1, columns: FROM_1 }],
  ['a typographic minus', PLAIN.replaceAll('-1', '\u22121')],
];

describe('readMatrix of CSV', () => {
  it.each([...SAVED, ...SPACED, ...UNTIDY])('reads %s', async (...[, text, labels]) => {
    const data = Float64Array.from(COVARIANCE);
    expect(await read(text)).toEqual({ data, shape: [3, 3], dtype: 'float64', labels });
  });

  it('reads every encoding and line end alike', async () => {
    const text = CLEAN.replaceAll('a', 'é');
    const expected = await read(text);
    expect(expected.labels?.rows).toEqual([...'ébc']);
    for (const end of ['\n', '\r\n', '\r']) {
      const marked = `\ufeff${text.replaceAll('|', end)}`;
      const wide = (): Buffer => Buffer.from(tabbed(marked), 'utf16le');
      for (const content of [marked, wide(), wide().swap16()]) {
        expect(await readMatrix(save(content))).toEqual(expected);
      }
    }
  });

  it.each<[string, number[], number[], Labels?]>([
    ['7', [1, 1], [7]],
    ['name,0|a,1.0|b,2.5', [2, 1], [1, 2.5], { rows: ['a', 'b'], columns: ['0'] }],
    ['Title||,2020|a,1|b,2', [2, 1], [1, 2], { rows: ['a', 'b'], columns: ['2020'] }],
    [',#1,#2|#1,4,2|#2,2,3', [2, 2], [4, 2, 2, 3], { rows: ['#1', '#2'], columns: ['#1', '#2'] }],
    ['"a b" "c"|"d e" 1 2', [1, 2], [1, 2], { rows: ['d e'], columns: ['a b', 'c'] }],
    ['Run 5|1|2', [2, 1], [1, 2], { columns: ['Run 5'] }],
    ['PAR1,GGUF|1,2', [1, 2], [1, 2], { columns: ['PAR1', 'GGUF'] }],
    ['1,2,3', [1, 3], [1, 2, 3]],
    ['0|1|2', [3, 1], [0, 1, 2]],
    ['0,1|1,0', [2, 2], [0, 1, 1, 0]],
    ['1,2|3,4|5,6', [3, 2], [1, 2, 3, 4, 5, 6]],
    ['y|1.5|NaN|-Inf', [3, 1], [1.5, NaN, -Infinity], { columns: ['y'] }],
    ['"","x"|"1",4|"2",0.5|', [2, 1], [4, 0.5], { rows: ['1', '2'], columns: ['x'] }],
    ['"x"|"1",4|"2",0.5|"3",-1.25|', [3, 1], [4, 0.5, -1.25], { rows: FROM_1, columns: ['x'] }],
    [',0|0,4.0|1,0.5', [2, 1], [4, 0.5], { rows: ['0', '1'], columns: ['0'] }],
    ['id,y,z|a,1,2', [1, 2], [1, 2], { rows: ['a'], columns: ['y', 'z'] }],
    [
      ',2020,2021|NA,1,2|EU,3,4',
      [2, 2],
      [1, 2, 3, 4],
      { rows: ['NA', 'EU'], columns: ['2020', '2021'] },
    ],
    ['"1,234.5","2,000"', [1, 2], [1234.5, 2000]],
    ['1.234;1 000,5', [1, 2], [1234, 1000.5]],
    ['1,234;2,500', [1, 2], [1.234, 2.5]],
  ])('reads %j', async (text, shape, values, labels) => {
    expect(await read(text)).toEqual({
      data: Float64Array.from(values),
      shape,
      dtype: 'float64',
      labels,
    });
  });

  it.each([
    ['', 1, 1, 'empty'],
    ['a,b', 1, 1, 'no row so far has numbers'],
    ['1:2|3:4', 2, 1, 'the option delimiter'],
    ['y,note|1,ok|2,ok', 2, 2, "'ok'"],
    ['1,x,3|4,5,6', 1, 2, "'x'"],
    ['1,2|x,4', 2, 1, "'x'"],
    ['1.5x|2', 1, 1, "'1.5x'"],
    ['1|x|2', 2, 1, "'x'"],
    [',2|3,4', 1, 1, 'no value'],
    ['1,2|3', 2, 2, 'no value'],
    ['1,2|3,4,5', 2, 3, 'should be empty'],
    ['1,2,3|4,,6|7,8,9', 2, 2, 'no value'],
    ['1,,|2,3,4|5,6,7', 1, 2, 'no value'],
    ['1,,,|2,3,,|5,6,7,8|1,2,3,4', 3, 4, 'should be empty'],
    ['1,2|3,1e999', 2, 2, "'1e999'"],
    [',a,b|a,1,#DIV/0!|b,2,3', 2, 3, "'#DIV/0!'"],
    [',y,z|a,1,x|b,2,3', 2, 3, "'x'"],
    [',y|a,x|b,2', 2, 2, "'x'"],
    [',y,z|a,1,2|,3,4', 3, 1, 'no label'],
    ['"two|lines"||1,2,3|4,5,x', 5, 3, "'x'"],
    ['1,2|3,"4', 2, 2, 'never closed'],
    ['0,5;1,5|2,5;3.5', 2, 2, "like -1,5e3, but found '3.5'"],
    ['1\t2|3\t1,234', 2, 2, 'thousands separator'],
    ['0,1|2,3|4,5', 1, 1, 'default labels of pandas'],
    ['0|1.5|2.5', 1, 1, 'default labels of pandas'],
    ['y,z|7,1,2|9,3,4', 1, 3, 'one cell short'],
    ['y|4,5|2,25|7,5', 1, 2, 'decimal commas'],
    [`${CLEAN}Source: ours`, 5, 1, "'Source: ours'"],
    [`${CLEAN}|${CLEAN}`, 6, 2, 'second table'],
    ['NA,2.5,-1|2.5,8,2|-1,2,12', 1, 1, "'NA'"],
    ['NA,1,2|1,8,2|2,2,12', 1, 1, "'NA'"],
    [',2.5,-1|2.5,8,2|-1,2,12', 1, 1, 'no value'],
    ['x,2.5,-1|2.5,8,2|-1,2,12', 1, 1, "'x'"],
    ['#DIV/0!,1,2|1,8,2|2,2,12', 1, 1, "'#DIV/0!'"],
    ['null,1,2|1,8,2|2,2,12', 1, 1, "'null'"],
    ['a,NA|b,2|c,3', 1, 2, "'NA'"],
    ['a,#REF!|b,2|c,3', 1, 2, "'#REF!'"],
    ['name,y|a,1|b,NA|c,3', 3, 2, "{ missing: 'nan' }"],
    ['name,y|a,1|b,?|c,3', 3, 2, "'?'"],
    ['day,y,z|mon,,|tue,0.1,0.2|wed,0.3,0.4', 2, 2, 'no value'],
    [',y,z|0,,|1,0.1,0.2|2,0.3,0.4', 2, 2, 'no value'],
    [`x,kind,y|${'0.5,ok,2|'.repeat(99)}`, 2, 2, 'the option columns'],
    [`,a,b,c|,kg,kg,kg|${ROWS}`, 2, 2, "'kg'"],
    ['name;y|a;2,5 %|b;3 %', 2, 2, 'percentages'],
    ['5%|2%', 1, 1, 'percentages'],
    ['name,y|a,$5|b,(3)', 2, 2, 'plain numbers'],
    [',y,z|a,1,NA|b,2,3', 2, 3, "'NA'"],
    [',x,y,z|a,1,,|b,2,3,|c,4,5,6', 2, 3, 'no value'],
    ['1,NA,NA|2,3,NA', 1, 2, "'NA'"],
    ['1,2|3,\x1b[1m', 2, 2, "'\\x1b[1m'"],
    ['# name: A|# type: diagonal matrix|# rows: 2|# columns: 2|1|1', 2, 1, 'diagonal matrix'],
    ['# type: matrix| 1 2||# type: matrix| 3 4', 4, 1, 'second variable'],
    [`${'1,2|'.repeat(99)}1,x`, 100, 2, "'x'"],
  ])('refuses %j at line %i, column %i', async (text, line, column, why) => {
    await expectRejection(read(text), 'ERR_FORMAT', `line ${line}, column ${column}: `);
    await expectRejection(read(text), 'ERR_FORMAT', why);
  });

  it.each([
    ['Zürich', 'Z\xfcrich'],
    ['€', '\x80'],
    ['Côte d’Ivoire', 'C\xf4te d\x92Ivoire'],
    ['µm', '\xb5m'],
  ])('reads %s and a no-break space from Windows-1252 as from UTF-8', async (label, bytes) => {
    const text = (name: string): string => `BMW;y\r\n${name};4\xa0000,5\r\nb;2,5\r\n`;
    const expected = { data: Float64Array.of(4000.5, 2.5), labels: { rows: [label, 'b'] } };
    expect(await readMatrix(Buffer.from(text(bytes), 'latin1'))).toMatchObject(expected);
    expect(await readMatrix(Buffer.from(text(label)))).toMatchObject(expected);
  });

  it.each(['utf8', 'latin1'] as const)(
    'reads a first accent far into a file in %s',
    async (encoding) => {
      for (const at of [65_534, 65_535, 65_536, 400_000]) {
        const text = `${'a'.repeat(at - 3)},1\né,2\n`;
        expect((await readMatrix(Buffer.from(text, encoding))).labels?.rows?.[1]).toBe('é');
      }
    },
  );

  it('gives the type that is asked for, if it holds the values', async () => {
    expect((await readMatrix(save('1,-2'), { dtype: 'int32' })).data).toEqual(Int32Array.of(1, -2));
    await expectRejection(
      readMatrix(save('1,1e39'), { dtype: 'float32' }),
      'ERR_DTYPE',
      'column 2',
    );
  });

  it('gives what cholesky takes', async () => {
    const factor = await cholesky(await read(',a,b|a,4,2|b,2,10'), { device: 'cpu' });
    expect([...factor.data]).toEqual([2, 0, 1, 3]);
  });
});
