// Every operation with a ring as `out`, for each kind of ring and of input.
import { getEventListeners } from 'node:events';
import { afterEach, describe, expect, it } from 'vitest';

import { createRing, Tensor, type Dtype, type Ring } from '../../lib/index.js';
import { forbidExternalBuffers } from '../../lib/internal.js';
import { describeOperations } from '../operations.js';
import { failure, thrownBy } from '../support/samples.js';
import {
  expectSame,
  has,
  lentOf,
  mapValues,
  type Results,
  sampleOf,
  Trial,
} from '../support/trial.js';

afterEach(() => forbidExternalBuffers(false));

const KINDS = ['host', 'ordinary', 'device'].flatMap((kind) =>
  ['host', 'tensor'].map((from) => ({ kind, from })),
);

describeOperations('a ring as out of', ['function', 'ring'], (row, id) => {
  const lent = lentOf(sampleOf(row));
  const release = (results: Results): void =>
    (results[lent] as never as Disposable)[Symbol.dispose]();

  describe.each(KINDS)('of $kind memory, with $from input', ({ kind, from }) => {
    async function open(slots: number) {
      forbidExternalBuffers(kind === 'ordinary');
      const trial = await Trial.open(row, id, { variant: 1 });
      const { shape, dtype } = trial.sample.results[lent];
      const device = kind === 'device' ? id : undefined;
      const ringOf = async (changes: object): Promise<Ring> =>
        trial.own(await createRing({ shape, dtype: dtype as Dtype, slots, device, ...changes }));
      const operandsOf = (seed: number) => sampleOf(row, { variant: 1, seed }).operands;
      const input = async (seed = 1): Promise<Results> =>
        from === 'host' ? operandsOf(seed) : trial.upload(operandsOf(seed));
      const expected = (seed = 1): Promise<Results> => trial.plain(operandsOf(seed));
      return { trial, out: await ringOf({}), ringOf, input, expected };
    }

    it('lends one result, and decides where all are', async () => {
      const { trial, out, input, expected } = await open(2);
      const operands = await input();
      const found = [
        await trial.call({ ...operands, out, ...(kind === 'device' && { device: undefined }) }),
        trial.callSync({ ...operands, out: trial.out({ [lent]: out }) }),
      ];
      expect(out.available).toBe(0);
      for (const results of found) {
        mapValues(results, (result) => expect(result instanceof Tensor).toBe(kind === 'device'));
        expectSame(results, await expected());
        release(results);
      }
      expect(out.available).toBe(2);
      expectSame(operands, trial.sample.operands);
    });

    it('refuses a wrong call without waiting, and a Sync call when it is full', async () => {
      const { trial, out, ringOf, input, expected } = await open(1);
      const operands = await input();
      const held = trial.callSync({ ...operands, out });
      const larger = sampleOf(row, { variant: 1, batch: [4] }).operands;
      const refusals: [string, object][] = [
        ['ERR_SHAPE', from === 'host' ? larger : await trial.upload(larger)],
        ['ERR_DTYPE', { out: await ringOf({ dtype: 'float16' }) }],
        ['ERR_OPTION', { colour: 1 }],
        ['ERR_OPTION', { route: 'fast' }],
        ['ERR_OPTION', { onProgress: 1 }],
      ];
      for (const [code, changes] of refusals) {
        await expect(trial.call({ ...operands, out, ...changes })).rejects.toEqual(failure(code));
      }
      const full = thrownBy(() => trial.callSync({ ...operands, out }));
      expect(full).toEqual(failure('ERR_RING_FULL'));
      expectSame(held, await expected());
      release(held);
      expect(out.available).toBe(1);
    });

    it('serves waiters in order, and never overwrites a lease', async () => {
      const { trial, out, input, expected } = await open(1);
      const inputs = [await input(2), await input(3), await input(4)];
      let held = await trial.call({ ...(await input()), out });
      let served = 0;
      const waiting = inputs.map((own) => trial.call({ ...own, out }).finally(() => served++));
      for (const own of inputs) mapValues(own, (each) => each instanceof Tensor && each.dispose());
      for (const [turn, next] of waiting.entries()) {
        expectSame(held, await expected(turn + 1));
        expect(served).toBe(turn);
        release(held);
        expect(out.available).toBe(0);
        held = await next;
      }
      expectSame(held, await expected(4));
      release(held);
    });

    it("ends waits with their signal's reason, also as their turn comes", async () => {
      const { trial, out, input } = await open(1);
      const values = { ...(await input()), out };
      const held = await trial.call(values);
      const [early, late] = [new AbortController(), new AbortController()];
      const { signal } = early;
      const aborted = Array.from({ length: 20 }, () => trial.call({ ...values, signal }));
      const patient = trial.call(values);
      expect(getEventListeners(signal, 'abort')).toHaveLength(1);
      early.abort('enough');
      await Promise.all(aborted.map((call) => expect(call).rejects.toBe('enough')));
      await expect(trial.call({ ...values, signal })).rejects.toBe('enough');
      expect(getEventListeners(signal, 'abort')).toHaveLength(0);
      release(held);

      const second = await patient;
      const last = trial.call({ ...values, signal: late.signal });
      release(second);
      late.abort('late');
      await expect(last).rejects.toBe('late');
      expect(out.available).toBe(1);
    });
  });

  it.runIf(has(row, 'deviceList'))('takes the shards of one batch', async () => {
    const trial = await Trial.open(row, id);
    using out = await createRing({ ...(trial.sample.results[lent] as { shape: [] }), slots: 1 });
    const results = await trial.call({ device: [id, id], out });
    expectSame(results, await trial.plain());
    release(results);
  });
});

describeOperations(
  'a ring is refused by',
  (row) => has(row, 'tensors') && (has(row, 'method') || !has(row, 'ring')),
  (row, id) => {
    it('a method, and a function that takes none', async () => {
      const trial = await (await Trial.open(row, id)).uploadWeights();
      using out = await createRing({ shape: [4096], slots: 1, device: id });
      const values = { ...(await trial.upload()), out };
      const refusal = failure('ERR_OPTION');
      if (has(row, 'method')) expect(thrownBy(() => trial.queue(values))).toEqual(refusal);
      if (!has(row, 'ring')) await expect(trial.call(values)).rejects.toEqual(refusal);
      expect(out.available).toBe(1);
    });
  },
);
