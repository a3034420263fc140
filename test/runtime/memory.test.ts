// Memory over time: tensors that are dropped, long loops, and caches under pressure.
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { limitMemory } from '../../lib/internal.js';
import { describeDevices, describeGpu } from '../support/devices.js';
import { run } from '../support/program.js';
import { sanitized } from '../support/sanitizer.js';

const MIB = 2 ** 20;
const LIMIT = 64 * MIB;

describeDevices("twice the device's memory in dropped tensors", (id) => {
  /** Filling the host's memory for real would summon the kernel's killer. */
  const whole = id === 'cpu' ? LIMIT : 0;
  const advice = /^ERR_OUT_OF_MEMORY: (?=.*dispose\(\))(?=.*scope\(\))/s;

  /** The refusals among the 32 turns, after which the device has been found usable. */
  function refusals(loop: string, limit: number): string[] {
    const report = run('dropped', [id, loop, String(limit)]) as Record<string, string[]>;
    expect(report.outcomes).toHaveLength(32);
    expect(report.after).toEqual([0, 2]);
    return report.outcomes.filter((outcome) => outcome !== 'done');
  }

  it('is reclaimed in time for each upload', () => {
    expect(refusals('uploading', LIMIT)).toEqual([]);
  });

  it('is reclaimed in a loop that awaits, at the latest after a refusal', () => {
    const refused = refusals('awaiting', whole);
    expect(refused.length).toBeLessThanOrEqual(2);
    for (const message of refused) expect(message).toMatch(advice);
  });

  it('is refused in a synchronous loop, with the remedy', () => {
    const refused = refusals('synchronous', whole);
    expect(refused.length).toBeGreaterThanOrEqual(16);
    for (const message of refused) expect(message).toMatch(advice);
  });
});

describeDevices('a long synchronous loop', (id) => {
  const TURNS = 10_000;

  // A sanitizer holds freed memory back and adds its own, so the process grows without any leak.
  describe.skipIf(sanitized)('keeps memory flat', () => {
    let growth: Record<string, { heap: number; native: number; device: number }>;
    beforeAll(() => {
      // V8 would otherwise grow its young generation during the loop.
      const env = { NODE_OPTIONS: '--max-semi-space-size=1' };
      growth = run('long-loop', [id, String(TURNS)], env) as typeof growth;
    });

    it.each(['a plain out', 'a tensor as out', 'scopes'])('with %s', (loop) => {
      const { heap, native, device } = growth[loop];
      expect(device).toBe(0);
      // In bytes a turn: less than one small object, and less than one queued task.
      expect(heap / TURNS).toBeLessThan(16);
      expect(native / TURNS).toBeLessThan(128);
    });
  });
});

describeDevices('a pool under pressure', (id) => {
  it('gives its cache back for a block of another size', async () => {
    const device = await openDevice(id);
    await limitMemory(device, LIMIT);
    onTestFinished(() => limitMemory(device, 0));

    device.scope(() => [8, 16, 24].forEach((size) => device.zeros([(size * MIB) / 4])));
    await device.synchronize();
    expect(device.memory()).toMatchObject({ live: 0, cached: 48 * MIB });

    const last = device.scope(() => device.zeros([(60 * MIB) / 4]).slice(-1));
    expect((await last.read()).data).toEqual(Float32Array.of(0));
    expect(device.memory()).toMatchObject({ live: 60 * MIB, cached: 0 });
    last.dispose();
  });
});

describeGpu('a full card', () => {
  it("takes back the cache of another worker's pool", () => {
    expect(run('rival-cache', [])).toEqual({ before: expect.closeTo(0.2, 2), after: 0 });
  });
});
