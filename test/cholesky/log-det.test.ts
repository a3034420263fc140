// choleskyLogDet: its value, the forms of call, and the collection's recorded values.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';

import { cholesky, choleskyEx, choleskyLogDet } from '../../lib/index.js';
import { explain, openDevice, type HostArray } from '../../lib/index.js';
import { readMatrix } from '../../lib/io/index.js';
import { expectSameBits } from '../support/batches.js';
import { describeDevices } from '../support/devices.js';
import type { FloatArray, FloatType } from '../support/oracle.js';
import { failure, thrownBy } from '../support/samples.js';

/** NaN off the diagonal, and on it values whose product leaves the range of any type. */
function diagonals(batch: number, n: number, dtype: FloatType): HostArray<FloatArray> {
  const data = new (dtype === 'float32' ? Float32Array : Float64Array)(batch * n * n).fill(NaN);
  for (let row = 0; row < batch * n; row++) data[row * n + (row % n)] = 1e20 * (2 + Math.sin(row));
  return { data, shape: [batch, n, n] };
}

describeDevices('choleskyLogDet', (id) => {
  describe.each(['float32', 'float64'] as const)('of %s', (dtype) => {
    it.each([
      [300_001, 1],
      [1000, 5],
      [70, 33],
      [3, 300],
      [2, 1100],
    ])('sums %i diagonals of order %i in float64', async (batch, n) => {
      const factor = diagonals(batch, n, dtype);
      const result = await choleskyLogDet(factor, { device: id });
      expect([result.data.constructor, result.shape]).toEqual([Float64Array, [batch]]);
      const wrong = result.data.findIndex((value, matrix) => {
        let sum = 0;
        for (let i = 0; i < n; i++) sum += Math.log(factor.data[matrix * n * n + i * (n + 1)]);
        return !(Math.abs(value / (2 * sum) - 1) < 1e-14);
      });
      expect(wrong).toBe(-1);
      const device = await openDevice(id);
      const tensor = await device.upload(factor);
      device.scope(() => expectSameBits(tensor.choleskyLogDet().readSync(), result));
      tensor.dispose();
    });
  });

  it('is NaN for a factor that failed, and for no other', async () => {
    const a = Float32Array.of(4, 2, 2, 10, 1, 2, 2, 1);
    const { factor } = await choleskyEx(a, { n: 2, device: id });
    const { data } = await choleskyLogDet(factor, { device: id });
    expect([...data]).toEqual([expect.closeTo(Math.log(36), 6), NaN]);
  });

  it('takes one matrix, no matrices, and matrices of order 0', async () => {
    const device = await openDevice(id);
    expect(await choleskyLogDet([[1]], { device })).toEqual({
      data: Float64Array.of(0),
      shape: [],
    });
    for (const [batch, n] of [
      [0, 3],
      [2, 0],
    ]) {
      const factor = { data: new Float32Array(), shape: [batch, n, n] };
      const expected = { data: new Float64Array(batch), shape: [batch] };
      const out = new Float64Array(batch).fill(1);
      expect(await choleskyLogDet(factor, { device, out })).toEqual(expected);
      expect(await device.zeros(factor.shape).choleskyLogDet().read()).toEqual(expected);
    }
  });

  it('refuses bad arguments, and an aborted signal', async () => {
    const device = await openDevice(id);
    const data = Float64Array.of(1, 2);
    const refusals: [unknown, object, unknown][] = [
      [[[1, 2]], {}, failure('ERR_SHAPE', /factor .*\[\.\.\., n, n\]/)],
      [[[1, 2], [3]], {}, failure('ERR_SHAPE', /factor\[1\]/)],
      [Int32Array.of(1), { n: 1 }, failure('ERR_DTYPE', /factor/)],
      [[[1]], { out: new Float32Array(1) }, failure('ERR_DTYPE', /out .*float64/)],
      [data, { n: 1, out: data }, failure('ERR_OPTION', /disjoint from factor/)],
      [[[1]], { route: 'warp' }, failure('ERR_OPTION', /'route'/)],
      [[[1]], { signal: AbortSignal.abort('stop') }, 'stop'],
    ];
    for (const [factor, options, refusal] of refusals) {
      await expect(choleskyLogDet(factor as never, { device, ...options })).rejects.toEqual(
        refusal,
      );
    }
    expect(thrownBy(() => device.zeros([3]).choleskyLogDet())).toEqual(failure('ERR_SHAPE'));
  });

  it('agrees in float64 with LAPACK on the collection, to 1e-9', async ({ skip }) => {
    const root = process.env.BATCHLIN_TEST_DATA ?? skip('BATCHLIN_TEST_DATA is not set');
    const listing = readFileSync(join(root, 'matrices', 'expected.json'), 'utf8');
    const { matrices } = JSON.parse(listing) as {
      matrices: { file: string; logdet: number; dpotrf_info: number }[];
    };
    const definite = matrices.filter((expected) => expected.dpotrf_info === 0);
    expect(definite.length).toBeGreaterThan(0);
    for (const { file, logdet } of definite) {
      const factor = await cholesky(await readMatrix(join(root, 'matrices', file)), { device: id });
      const { data } = await choleskyLogDet(factor, { device: id });
      expect(Math.abs(data[0] / logdet - 1), file).toBeLessThan(1e-9);
    }
  });
});

it("stays on the CPU for host data with 'auto', however large", async () => {
  expect(await explain('choleskyLogDet', { shape: [64, 16384, 16384] })).toMatchObject({
    device: 'cpu',
    route: 'diagonal',
  });
});
