// A single row that takes long to sort.
import { expect, test } from 'vitest';

import { topK, topKSync } from '../../lib/index.js';
import { describeDevices, describeOn } from '../support/devices.js';

/** The numbers below n, which must not be a multiple of 7919, in a scrambled order. */
function scrambled(n: number): Float32Array {
  return new Float32Array(n).map((_, at) => (at * 7919) % n);
}

describeDevices('topK of a long row', (device) => {
  test.for([1, 70_000, 200_000])('gives the greatest %i while it is watched', async (k) => {
    const x = scrambled(200_000);
    const { values, indices } = await topK(x, k, { device, onProgress: () => undefined });
    expect(values.data).toHaveLength(k);
    expect(values.data.every((value, at) => value === x.length - 1 - at)).toBe(true);
    expect(indices.data.every((index, at) => x[index] === values.data[at])).toBe(true);
  });
});

describeOn('cpu', 'topK of a long row', () => {
  test('can be stopped in the middle of its sort', () => {
    const n = 6_000_000;
    const indices = new Int32Array(n).fill(-1);
    const stop = new Error('stop');
    // By a quarter of the work, the row has been read.
    const onProgress = (fraction: number): void => {
      if (fraction > 0.25) throw stop;
    };
    expect(() =>
      topKSync(scrambled(n), n, { device: 'cpu', out: { indices }, onProgress }),
    ).toThrow(stop);
    expect(indices[n - 1]).toBe(-1);
  });
});
