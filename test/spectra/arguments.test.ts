// What eigh, svd, lstsq and pinv refuse, warn of, and make of empty operands.
import { expect, it, vi } from 'vitest';

import { eigh, explain, lstsq, pinv, svd } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';

const zeros = (...shape: number[]) => ({
  data: new Float64Array(shape.reduce((product, size) => product * size)),
  shape,
});
const named = (...rows: string[]) => ({ ...zeros(2, 1), labels: { rows } });

it.each([
  ['ERR_SHAPE', /\[\.\.\., n, n\]/, () => eigh(zeros(2, 3))],
  ['ERR_SHAPE', /\[\.\.\., m, n\]/, () => svd([1, 2, 3])],
  ['ERR_SHAPE', /Expected u /, () => svd(zeros(2 ** 31, 0), { full: true })],
  ['ERR_SHAPE', /Expected b .*\[2\]/, () => lstsq(zeros(2, 3), [1, 2, 3])],
  ['ERR_SHAPE', /same labels/, () => lstsq(named('x', 'y'), named('y', 'x'))],
  ['ERR_DTYPE', /int32/, () => pinv({ data: new Int32Array(4), shape: [2, 2] })],
  ['ERR_OPTION', /rcond/, () => pinv([[1]], { rcond: -1 })],
  ['ERR_OPTION', /ridge/, () => lstsq([[1]], [1], { ridge: NaN })],
  ['ERR_OPTION', /4096 elements/, () => svd(zeros(65, 1), { full: true, route: 'interleaved' })],
] as const)('refuses with %s: %s', async (code, message, call) => {
  await expect(call()).rejects.toMatchObject({ code, message: expect.stringMatching(message) });
});

it('warns once of a default rcond that would cut most singular values', async () => {
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => undefined);
  const long = { shape: [2_000_000, 3], dtype: 'float32', device: 'cpu' } as const;
  await explain('lstsq', { ...long, dtype: 'float64' });
  await explain('lstsq', { ...long, rcond: 1e-5 });
  expect(warn).not.toHaveBeenCalled();
  await explain('lstsq', long);
  await explain('pinv', long);
  expect(warn.mock.calls).toEqual([[expect.stringContaining('up to 0.24 '), 'BatchlinWarning']]);
  warn.mockRestore();
});

describeDevices('lstsq of empty operands', (device) => {
  it('gives zeros where there are no rows', async () => {
    const out = { solution: Float64Array.of(7, 7), rank: Int32Array.of(7) };
    await lstsq(zeros(0, 2), zeros(0), { device, out });
    expect([...out.solution, ...out.rank]).toEqual([0, 0, 0]);
  });

  it('finds the rank for an empty batch of right-hand sides', async () => {
    const { solution, rank } = await lstsq(
      [
        [1, 2],
        [2, 4],
      ],
      zeros(0, 2, 1),
      { device },
    );
    expect([solution.shape, rank.data[0]]).toEqual([[0, 2, 1], 1]);
  });
});
