// The line in which calls wait before they allocate.
import { setImmediate } from 'node:timers/promises';
import { describe, expect, it } from 'vitest';

import { Admission } from '../../lib/runtime/admission.js';
import { runAsync } from '../../lib/runtime/steps.js';

const MIB = 2 ** 20;

describe('admission', () => {
  it('goes by bytes and in call order, and lets an oversized call run alone', async () => {
    const admission = new Admission();
    const leaves: (() => void)[] = [];
    for (const mib of [100, 100, 1000, 1, 1]) {
      void runAsync(admission.enter(mib * MIB)).then((leave) => leaves.push(leave));
    }
    const admitted: number[] = [];
    for (let at = 0; at < 4; at++) {
      await setImmediate();
      admitted.push(leaves.length);
      leaves[at]();
    }
    expect(admitted).toEqual([2, 2, 3, 5]);
  });

  it('starts 64 small calls at once, and those that waited only beside 15 others', async () => {
    const admission = new Admission();
    const leaves: (() => void)[] = [];
    for (let i = 0; i < 100; i++) void runAsync(admission.enter(1)).then((one) => leaves.push(one));
    const inFlight: number[] = [];
    for (let ended = 0; ended < 100; ended++) {
      await setImmediate();
      inFlight.push(leaves.length - ended);
      leaves[ended]();
    }
    expect([0, 47, 48, 49, 84, 85, 99].map((at) => inFlight[at])).toEqual([
      64, 17, 16, 16, 16, 15, 1,
    ]);
  });

  it('lets the next call in when the one before it is aborted', async () => {
    const admission = new Admission();
    const controller = new AbortController();
    await runAsync(admission.enter(MIB));
    const large = runAsync(admission.enter(1000 * MIB, controller.signal));
    const small = runAsync(admission.enter(MIB));
    controller.abort('enough');
    await expect(large).rejects.toBe('enough');
    await expect(small).resolves.toBeTypeOf('function');
  });
});
