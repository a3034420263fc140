// Calls on arrays that readMatrix has labelled: they never pair by position in silence.
import { describe, expect, it } from 'vitest';

import { cholesky, choleskySolve, solveSpd, solveSpdSync } from '../../lib/index.js';
import { readMatrix, type FileArray } from '../../lib/io/index.js';
import { expectRejection } from '../support/files.js';
import { muteWarnings } from '../support/warnings.js';

const warnings = muteWarnings();
const read = (text: string): Promise<FileArray> =>
  readMatrix(Buffer.from(text.replaceAll('|', '\n')));
const A = ',oil,gas|oil,4,2|gas,2,5';
const CPU = { device: 'cpu' };

describe('labelled arrays', () => {
  it.each([
    [A, 'oil,8|gas,12', 0],
    [A, 'OIL,8|Gas,12', 0],
    [A, '8|12', 0],
    [',oil,gas|1,4,2|2,2,5', 'oil,8|gas,12', 0],
    [A, ',y|0,8|1,12', 1],
  ])('%j and %j are solved, with %i warnings', async (a, b, count) => {
    const { data } = await solveSpd(await read(a), await read(b), CPU);
    expect([[...data], warnings.length]).toEqual([[1, 2], count]);
  });

  it.each([
    [A, 'gas,12|oil,8', "the rows of b have 'gas' where the rows of a have 'oil'"],
    [A, 'oil,8|tin,12', "only the rows of b have 'tin'"],
    [',oil,gas|1,4,2|2,2,5', 'gas,12|oil,8', "the columns of a have 'oil'"],
    [',gas,oil|oil,4,2|gas,2,5', '8|12', "the columns of a have 'gas'"],
  ])('%j and %j are refused', async (matrix, side, words) => {
    const [a, b] = [await read(matrix), await read(side)];
    await expectRejection(solveSpd(a, b, CPU), 'ERR_SHAPE', words);
    await expectRejection(choleskySolve(a, b, CPU), 'ERR_SHAPE', words);
    expect(() => solveSpdSync(a, b, CPU)).toThrow(words);
  });

  it('are checked as vectors and in cholesky too', async () => {
    const solving = solveSpd(await read(A), await read('gas,oil|12,8'), { ...CPU, vector: true });
    await expectRejection(solving, 'ERR_SHAPE', 'the columns of b');
    const { data, shape, labels } = await read(',gas,oil|oil,4,2|gas,2,5');
    await expectRejection(cholesky({ data, shape, ...{ labels } }, CPU), 'ERR_SHAPE', 'same order');
    expect([...(await cholesky({ data, shape }, CPU)).data]).toEqual([2, 0, 1, 2]);
  });
});
