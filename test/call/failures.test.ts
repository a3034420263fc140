// Every operation that judges its members: a bad one is named, is NaN, and changes no other.
import { expect, it } from 'vitest';

import { createRing, type HostArray } from '../../lib/index.js';
import { describeOperations } from '../operations.js';
import { thrownBy } from '../support/samples.js';
import { type Changes, has, onHost, type Results, Trial } from '../support/trial.js';
import { firstDifference } from '../support/weight-samples.js';

const MEMBERS = 10;
const indices = [1, 8];
const info = new Int32Array(MEMBERS).map((_, member) => +indices.includes(member));

describeOperations(
  'bad members in',
  (row) => row.failure !== undefined,
  (row, id) => {
    const { element, code } = row.failure ?? { element: NaN };

    async function open(n: number) {
      const trial = await Trial.open(row, id, { batch: [2, MEMBERS / 2], n });
      const [name] = trial.names;
      const { data: expected } = (await trial.plain())[name];
      const { data } = trial.sample.operands[trial.first];
      const size = expected.length / MEMBERS;
      for (const member of indices) {
        data[(member * data.length) / MEMBERS] = element;
        expected.fill(NaN, member * size, (member + 1) * size);
      }
      const expectWritten = (results: Results): void =>
        expect(firstDifference(onHost(results[name]).data, expected)).toBe(-1);

      /** An Ex form reports them. Any other rejects, once it has written the places. */
      async function expectVerdict(call: Promise<Results>, places?: Results): Promise<void> {
        if (trial.names.includes('info')) {
          expectWritten(await call);
          expect(onHost((await call).info).data).toEqual(info);
        } else {
          await expect(call).rejects.toMatchObject({ code, info, indices });
        }
        if (places) expectWritten(places);
      }
      return { trial, expectVerdict };
    }

    it.each([3, 50, 140])('are named by their place in the whole batch: n %i', async (n) => {
      const { trial, expectVerdict } = await open(n);
      const [tensors, upload] = [await trial.upload(), () => trial.upload(trial.places())];
      if (has(row, 'method')) await expectVerdict(Promise.resolve(trial.queue(tensors)));
      if (!has(row, 'function')) return;
      const ways: [Changes, Results][] = [
        [{}, trial.places()],
        [tensors, await upload()],
      ];
      if (has(row, 'deviceList')) ways.push([{ device: [id, id, id] }, trial.places()]);
      for (const [changes, places] of ways) {
        await expectVerdict(trial.call({ ...changes, out: trial.out(places) }), places);
        await expectVerdict((async () => trial.callSync(changes))());
      }
    });

    if (!has(row, 'function', 'ring')) return;
    it.each([undefined, id])('cost a ring no slot, on the device %s', async (device) => {
      const { trial, expectVerdict } = await open(4);
      const [name] = trial.names;
      using out = await createRing({ ...trial.sample.results[name], slots: 1, device } as never);
      for (const operands of [{}, await trial.upload()]) {
        const call = trial.call({ ...operands, out });
        await expectVerdict(call);
        if (trial.names.includes('info')) {
          ((await call)[name] as HostArray & Disposable)[Symbol.dispose]();
        } else {
          expect(thrownBy(() => trial.callSync({ ...operands, out }))).toMatchObject({ code });
        }
        expect(out.available).toBe(1);
      }
    });
  },
);
