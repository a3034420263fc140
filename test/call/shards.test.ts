// Every function on host data that is cut up: over a list of devices, and to fit a device's memory.
//
// A list names one device several times, which gives further queues on it.
import { expect, it } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { limitMemory, resetPeak } from '../../lib/internal.js';
import { describeOperations } from '../operations.js';
import { forms } from '../support/forms.js';
import { failure } from '../support/samples.js';
import { expectSame, sampleOf, Trial } from '../support/trial.js';

const MIB = 2 ** 20;

describeOperations('a list of devices for', ['function', 'deviceList'], (row, id) => {
  const recipes = [...row.sizes, [[2], 5] as const].map(([batch, n], at) => ({
    batch: [...batch],
    n,
    dtype: row.dtypes[at % row.dtypes.length],
    variant: at,
  }));

  it.each(recipes)('gives the bits of one device: $dtype $batch, n $n', async (recipe) => {
    const trial = await Trial.open(row, id, recipe);
    const expected = await trial.plain();
    expectSame(await trial.call({ device: [id, trial.device] }), expected);
    const out = trial.out(trial.places());
    expectSame(trial.callSync({ device: [id, id, id], out }), expected);
  });

  it.runIf(row.inPlace)('works in place', async () => {
    const trial = await Trial.open(row, id, { batch: [7] });
    const name = row.inPlace as string;
    const own = forms.plain(trial.sample.operands[name] as never);
    const out = trial.out({ [trial.names[0]]: own });
    const results = await trial.call({ [name]: own, out, device: [id, id, id] });
    expectSame(results, await trial.plain());
  });

  it('is refused if it is empty, mixed or for a tensor', async () => {
    const trial = await Trial.open(row, id);
    const refusal = failure('ERR_OPTION', /Expected device/);
    for (const device of [[], ['cpu', 'cuda'], [id, 'auto'], [id, [id]], [id, 'gpu']]) {
      await expect(trial.call({ device })).rejects.toEqual(refusal);
    }
    const tensors = await trial.upload();
    await expect(trial.call({ ...tensors, device: [id, id] })).rejects.toEqual(refusal);
  });
});

// The CPU passes by working in the caller's memory, so only a GPU shows that a batch is cut.
describeOperations(
  'a batch beyond the memory of the device',
  ['function', 'streaming'],
  (row, id) => {
    it('streams through', async () => {
      const device = await openDevice(id);
      // The CPU needs only workspace, of which there is some for each thread.
      const room = Math.max(16, device.facts.threads * 2) * MIB;
      const bytesOf = (members: number): number =>
        Object.values(sampleOf(row, { batch: [members], n: 32 }).operands).reduce(
          (sum, { data }) => sum + data.byteLength,
          0,
        );
      const members = Math.ceil(Math.min(1.25 * room, 64 * MIB) / (bytesOf(2) - bytesOf(1)));
      const trial = await Trial.open(row, id, { batch: [members], n: 32 });
      const expected = await trial.plain();
      await resetPeak(device);
      const limit = device.memory().live + room;
      await limitMemory(device, limit);
      try {
        expectSame(await trial.call(), expected);
        expect(device.memory().peak).toBeLessThanOrEqual(limit);
      } finally {
        await limitMemory(device, 0);
      }
    });
  },
);
