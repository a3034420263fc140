// The options `signal` and `onProgress` of every function.
import { getEventListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, it, vi } from 'vitest';

import { describeOperations } from '../operations.js';
import { failure, thrownBy } from '../support/samples.js';
import { type Changes, expectSame, has, type Results, Trial } from '../support/trial.js';
import { expectRisingToOne, whileHeld } from '../support/watched.js';

const reason = new Error('enough');
/** Only ends a hang. */
const PATIENCE = { interval: 1, timeout: 10_000 };

describeOperations('a watched call of', ['function'], (row, id) => {
  describe.each(has(row, 'tensors') ? ['host data', 'tensors'] : ['host data'])('on %s', (from) => {
    /** Operands, and an `out` of the same kind. */
    async function valuesOf(trial: Trial): Promise<[values: Changes, places: Results]> {
      const places = from === 'tensors' ? await trial.upload(trial.places()) : trial.places();
      const operands = from === 'tensors' ? await trial.upload() : {};
      return [{ ...operands, out: trial.out(places) }, places];
    }

    const [batch, n] = row.sizes[row.sizes.length - 1];
    it.each([
      { batch: [3], n: 8 },
      { batch, n },
      { batch: [0], n: 4 },
    ])('has the usual bits, and progress that ends at 1: $batch, n $n', async (size) => {
      const trial = await Trial.open(row, id, size);
      const [[values], expected] = [await valuesOf(trial), await trial.plain()];
      const calls = [
        (watch: Changes) => trial.call({ ...values, ...watch }),
        (watch: Changes) => trial.callSync({ ...values, ...watch, out: undefined }),
      ];
      if (from === 'host data' && has(row, 'deviceList')) {
        calls.push((watch: Changes) => trial.call({ ...watch, device: [id, id] }));
      }
      const { signal } = new AbortController();
      for (const call of calls) {
        const fractions: number[] = [];
        const onProgress = (fraction: number): void => void fractions.push(fraction);
        expectSame(await call({ signal, onProgress }), expected);
        expectRisingToOne(fractions);
        expect(getEventListeners(signal, 'abort')).toEqual([]);
      }
    });

    it('does nothing if its signal is already aborted', async () => {
      const trial = await Trial.open(row, id);
      const [values, places] = await valuesOf(trial);
      const signal = AbortSignal.abort(reason);
      await expect(trial.call({ ...values, signal })).rejects.toBe(reason);
      expect(thrownBy(() => trial.callSync({ ...values, signal }))).toBe(reason);
      expectSame(places, trial.places());
    });

    it('rejects while it is queued, and never touches its memory', async () => {
      const trial = await Trial.open(row, id);
      const [values, places] = await valuesOf(trial);
      const expected = await trial.call({ ...values, out: undefined });
      await trial.device.synchronize();
      const { live } = trial.device.memory();
      const controller = new AbortController();
      const { signal } = controller;
      const errors: unknown[] = [];
      const allRejected = (): Promise<void> =>
        vi.waitFor(() => expect(errors).toEqual([reason, reason, reason]), PATIENCE);
      await whileHeld(trial.device, async () => {
        for (const out of [values.out, undefined, values.out]) {
          trial.call({ ...values, out, signal }).catch((error: unknown) => errors.push(error));
        }
        await setTimeout(1);
        expect(getEventListeners(signal, 'abort')).toHaveLength(1);
        controller.abort(reason);
        await allRejected();
      });
      await trial.device.synchronize();
      expect(getEventListeners(signal, 'abort')).toEqual([]);
      expectSame(places, trial.places());
      expect(trial.device.memory().live).toBeLessThanOrEqual(live);
      expectSame(await trial.call(values), expected);
    });

    it('rejects with what onProgress throws, and the device stays usable', async () => {
      const trial = await Trial.open(row, id);
      const [[values], expected] = [await valuesOf(trial), await trial.plain()];
      const onProgress = (): never => {
        throw reason;
      };
      await expect(trial.call({ ...values, onProgress })).rejects.toBe(reason);
      expect(thrownBy(() => trial.callSync({ ...values, onProgress }))).toBe(reason);
      expectSame(await trial.call(values), expected);
    });

    it('refuses options of the wrong type, and unknown ones', async () => {
      const trial = await Trial.open(row, id);
      const [values, places] = await valuesOf(trial);
      const refusals: [Changes, RegExp][] = [
        [{ signal: {} }, /signal.+AbortSignal/],
        [{ onProgress: 1 }, /onProgress.+function/],
        [{ onprogress: () => {} }, /Unknown option 'onprogress'/],
      ];
      for (const [changes, message] of refusals) {
        const refusal = failure('ERR_OPTION', message);
        await expect(trial.start({ ...values, ...changes })).rejects.toEqual(refusal);
      }
      expectSame(places, trial.places());
    });
  });
});
