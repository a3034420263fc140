// What eigh, svd, lstsq and pinv all promise beside their ratios.
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { EPSILON } from '../support/general-judges.js';
import type { Floats } from '../support/row.js';

/** Of five members, two get a NaN or an Inf: all their results are NaN, and no other bit changes. */
export async function expectIsolated(
  a: Floats,
  call: (a: Floats) => Promise<object>,
): Promise<void> {
  const [, m, n] = a.shape;
  const data = a.data.slice();
  data[m * n + (m - 1) * n] = NaN;
  data[4 * m * n - 1] = -Infinity;
  const sound = (await call(a)) as Record<string, HostArray>;
  const spoilt = (await call({ data, shape: a.shape })) as Record<string, HostArray>;
  for (const [name, { data: found }] of Object.entries(spoilt)) {
    const each = found.length / 5;
    const expected = sound[name].data.slice();
    for (const bad of [1, 3])
      expected.fill(name === 'rank' ? -1 : NaN, bad * each, (bad + 1) * each);
    const wrong = found.findIndex((value, at) => !Object.is(value, expected[at]));
    expect(wrong, `the first wrong element of ${name}`).toBe(-1);
  }
}

/** `valuesOf` follows the scale of its input down among the subnormal numbers, and up to overflow. */
export async function expectScaleFree(
  a: Floats,
  valuesOf: (a: Floats) => Promise<HostArray>,
): Promise<void> {
  const single = a.data instanceof Float32Array;
  const order = Math.max(...a.shape.slice(-2));
  // Few bits, so that both scalings are exact.
  const coarse = a.data.map((value) => Math.round(value * 64) / 64);
  const plain = Array.from((await valuesOf({ data: coarse, shape: a.shape })).data);
  const largest = Math.max(...plain.map(Math.abs));
  const [least, most] = single ? [-149, 127] : [-1074, 1023];
  for (const power of [least + 12, most - Math.ceil(Math.log2(largest))]) {
    const factor = 2 ** Math.min(power, most);
    const { data } = await valuesOf({ data: coarse.map((v) => v * factor), shape: a.shape });
    const error = Math.max(...plain.map((value, at) => Math.abs(data[at] / factor - value)));
    const rounding = 10 * order * EPSILON[single ? 'float32' : 'float64'] * largest;
    expect(error, `times 2^${power}`).toBeLessThanOrEqual(rounding + 2 ** least / factor);
  }
}
