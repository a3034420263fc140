// The library among Node's own machinery: the event loop, process exit and worker threads.
// Each case is a program of test/programs in a fresh process, which uses the built package.
import { describe, expect, it } from 'vitest';

import { describeDevices, describeGpu } from '../support/devices.js';
import { run } from '../support/program.js';
import { sanitized } from '../support/sanitizer.js';

describeDevices('the event loop', (id) => {
  it('fires a 10 ms timer during the first call and during a long one', () => {
    // One thread makes the calls long on any CPU. A blocked loop would count one tick at most.
    const n = sanitized ? '1536' : '4096';
    const ticks = run('ticks', [id, n], { BATCHLIN_THREADS: '1' }) as Record<string, number>;
    expect(ticks.first).toBeGreaterThanOrEqual(3);
    expect(ticks.long).toBeGreaterThanOrEqual(3);
  });
});

describe("a small call on 'auto'", () => {
  it('opens the CPU alone', () => {
    expect(run('small-call', [])).toEqual({ factor: 2, ordinals: [-1] });
  });
});

describeDevices('a process', (id) => {
  it.each([
    ['ends by itself, with tensors still live', 'idle'],
    ['stays for a call that nobody awaits', 'unawaited'],
    ['ends without running queued work that nobody reads', 'unread'],
    ['obeys process.exit(0) with work pending', 'exit'],
    ['obeys process.exit(0) amid a long call', 'long'],
    ['obeys process.exit(0) while the device opens', 'opening'],
  ])('%s', (_, ending) => {
    expect(run('endings', [id, ending])).toBe(ending);
  });
});

describeDevices('live rings and pinned arrays', (id) => {
  it.each([
    ['let a process end by itself', 'idle'],
    ['obey process.exit(0) with work pending', 'exit'],
    ['are freed when workers end or are terminated', 'workers'],
  ])('%s', (_, name) => {
    expect(run('rings', [id, name])).toBe('done');
  });

  it('provoke no full collection for each burst of leases', () => {
    // Of 12 bursts. Making the input and the ring may cause a few.
    expect(run('rings', [id, 'collections'])).toBeLessThan(6);
  });
});

describeDevices('worker threads', (id) => {
  it('work 20 in turn, then 8 at once', () => {
    expect(run('workers', [id, 'many'])).toEqual(new Array(28).fill(2));
  });

  it('are terminated without their long call being finished', () => {
    expect(run('unfinished', [id], { BATCHLIN_THREADS: '1' })).toEqual({ first: 2, last: 4 });
  });

  it.each(['async', 'sync', 'tensor'])('can be terminated amid %s calls', (kind) => {
    expect(run('workers', [id, kind])).toEqual([2, 2]);
  });
});

describeDevices('a fatal error', (id) => {
  it('rejects every pending and later call, and the process lives on', () => {
    const lost = 'ERR_DEVICE_LOST';
    // With a GPU in sight, 'auto' would outlive the CPU.
    const env = id === 'cpu' ? { CUDA_VISIBLE_DEVICES: '' } : {};
    expect(run('crash', [id], env)).toEqual({
      before: false,
      pending: new Array(104).fill(lost),
      after: true,
      later: new Array(7).fill(lost),
      auto: id === 'cpu' ? [lost, lost, lost] : ['cpu', 'cpu', 2],
    });
  });
});

describeGpu('a hidden GPU', () => {
  it("is refused with the reason, while 'auto' falls back", () => {
    expect(run('no-gpu', [], { CUDA_VISIBLE_DEVICES: '' })).toEqual({
      code: 'ERR_NO_DEVICE',
      message: expect.stringContaining('CUDA_VISIBLE_DEVICES'),
      auto: 'cpu',
    });
  });
});
