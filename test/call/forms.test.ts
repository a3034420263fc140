// Every function on each form of host data: the bits are those of the plain copy.
import { expect, it } from 'vitest';

import { describeOperations } from '../operations.js';
import { forms } from '../support/forms.js';
import { failure } from '../support/samples.js';
import { expectSame, mapValues, sampleOf, Trial } from '../support/trial.js';

describeOperations(
  'host data for',
  (row) => !row.lacks?.includes('function') && Object.keys(sampleOf(row).operands).length > 0,
  (row, id) => {
    const dtype = row.dtypes[row.dtypes.length - 1];
    const names = Object.keys(forms).filter((name) => name !== 'bare') as (keyof typeof forms)[];

    it.each(names)('may be %s', async (name) => {
      for (const batch of [[], [2], [2, 3]]) {
        const trial = await Trial.open(row, id, { batch, n: 5, dtype, variant: 3 });
        const { operands } = trial.sample;
        const given = mapValues(operands, (array) => forms[name](array as never) ?? array);
        const expected = await trial.plain();
        expectSame(await trial.call(given), expected);
        expectSame(trial.callSync(given), expected);
      }
    });

    it.runIf(row.square)('may be a bare typed array, with n', async () => {
      const trial = await Trial.open(row, id, { n: 5 });
      const bare = { [trial.first]: trial.sample.operands[trial.first].data };
      expectSame(await trial.call({ ...bare, n: 5 }), await trial.plain());
      await expect(trial.call(bare)).rejects.toEqual(failure('ERR_SHAPE'));
      await expect(trial.call({ n: 4 })).rejects.toEqual(failure('ERR_SHAPE', /as n says/));
    });

    it('is refused if it is no array, or shorter than its shape', async () => {
      const trial = await Trial.open(row, id);
      for (const [name, { data, shape }] of Object.entries(trial.sample.operands)) {
        await expect(trial.call({ [name]: 'text' })).rejects.toEqual(failure('ERR_DTYPE'));
        const short = { [name]: { data: data.subarray(1), shape } };
        await expect(trial.call(short)).rejects.toEqual(failure('ERR_SHAPE', /\.data/));
      }
    });
  },
);
