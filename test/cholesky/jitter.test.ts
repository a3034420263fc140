// The `jitter` option: which matrices are retried, with how much, and that nothing else changes.
import { describe, expect, it } from 'vitest';

import { cholesky, choleskyEx, choleskyExSync, choleskySync, createRing } from '../../lib/index.js';
import {
  explain,
  openDevice,
  Tensor,
  type HostArray,
  type JitterOptions,
} from '../../lib/index.js';
import { bigBatch, expectSameBits } from '../support/batches.js';
import { describeDevices } from '../support/devices.js';
import { epsilon, worstRho, type FloatArray, type FloatType } from '../support/oracle.js';
import { failure } from '../support/samples.js';

type Matrices = HostArray<FloatArray>;
type Report = Record<'factor' | 'info' | 'jitter', HostArray | Tensor>;

const LADDER = { start: 1e-4, factor: 10, tries: 3 };
/** By a matrix's index: the share of its mean diagonal that LADDER ends on. The last is too little. */
const SHARES = [0, 1e-4, 0, 1e-3, 1e-2, 1e-2];
const LAST_PIVOTS = [1, -0.3e-4, 1, -0.3e-3, -0.3e-2, -0.3];

function meanDiagonal({ data, shape: [, n] }: Matrices, matrix: number): number {
  let sum = 0;
  for (let i = 0; i < n; i++) sum += data[matrix * n * n + i * (n + 1)];
  return sum / n;
}

/** Matrices of various scales whose last row is zero but for its pivot. The other triangle is NaN. */
function flawed(batch: number, n: number, dtype: FloatType, upper = false): Matrices {
  const { data: values, shape } = bigBatch(batch, n);
  const a = { data: dtype === 'float32' ? values : new Float64Array(values), shape };
  for (let matrix = 0; matrix < batch; matrix++) {
    const start = matrix * n * n;
    const scale = 1000 ** ((matrix % 5) - 2);
    for (let i = 0; i < n; i++) {
      for (let j = 0; j < n; j++) {
        const unread = upper ? j < i : j > i;
        a.data[start + i * n + j] *= unread ? NaN : Math.max(i, j) === n - 1 ? 0 : scale;
      }
    }
    a.data[start + n * n - 1] = LAST_PIVOTS[matrix % 6] * meanDiagonal(a, matrix);
  }
  return a;
}

function shifted({ data, shape }: Matrices, amounts: ArrayLike<number>): Matrices {
  const [batch, n] = shape;
  const sum = data.slice();
  for (let row = 0; row < batch * n; row++)
    sum[row * n + (row % n)] += amounts[Math.floor(row / n)];
  return { data: sum, shape };
}

function expectSameReport(actual: Report, expected: Record<keyof Report, HostArray>): void {
  for (const name of ['factor', 'info', 'jitter'] as const) {
    const part = actual[name];
    expectSameBits(part instanceof Tensor ? part.readSync() : part, expected[name]);
    if (part instanceof Tensor) part.dispose();
  }
}

describeDevices('jitter', (id) => {
  async function verify(a: Matrices, upper: boolean, out?: FloatArray): Promise<FloatArray> {
    const [batch, n] = a.shape;
    const input = out ? { data: out, shape: a.shape } : a;
    const options = { device: id, upper };
    const { factor, info, jitter } = await choleskyEx(input, { ...options, jitter: LADDER, out });
    const wrong = jitter.data.findIndex((amount, matrix) => {
      const expected = SHARES[matrix % 6] * meanDiagonal(a, matrix);
      const verdict = matrix % 6 === 5 ? n : 0;
      return info.data[matrix] !== verdict || !(Math.abs(amount - expected) <= 1e-7 * expected);
    });
    expect([jitter.shape, wrong]).toEqual([[batch], -1]);
    const sum = shifted(a, jitter.data);
    expectSameBits(factor, (await choleskyEx(sum, options)).factor);
    const [some, theirs] = [sum.data, factor.data].map((data) => data.subarray(0, 2 * n * n));
    if (n <= 300) expect(worstRho(some, theirs, n, upper)).toBeLessThanOrEqual(32);
    return factor.data;
  }

  describe.each(['float32', 'float64'] as const)('in %s', (dtype) => {
    it.each([
      [600, 2],
      [50, 7],
      [20, 33],
      [13, 100],
      [7, 300],
      [2, 1100],
    ])('gives %i of order %i the factor of A + jitter · I', async (batch, n) => {
      await verify(flawed(batch, n, dtype), false);
      const a = flawed(batch, n, dtype, true);
      const out = a.data.slice();
      expect((await verify(a, true, out)) === out).toBe(true);
    });

    it('starts at 10 ε and rises in tens, five times', async () => {
      const unit = epsilon[dtype];
      const pivots = [0, -20 * unit, -2e4 * unit, -2e5 * unit];
      const values = pivots.flatMap((pivot) => [2, 0, 0, pivot]);
      const data = dtype === 'float32' ? Float32Array.from(values) : Float64Array.from(values);
      const { info, jitter } = await choleskyEx(data, { n: 2, device: id, jitter: true });
      expect([...info.data]).toEqual([0, 0, 0, 2]);
      [10, 100, 1e5, 1e5].forEach((units, matrix) => {
        expect(jitter.data[matrix] / (units * unit * (1 + pivots[matrix] / 2))).toBeCloseTo(1, 6);
      });
    });

    it('has the same bits in every form of call', async () => {
      const a = flawed(40, 20, dtype);
      const options = { device: id, jitter: LADDER };
      const expected = await choleskyEx(a, options);
      expectSameReport(choleskyExSync(a, options), expected);
      expectSameReport(await choleskyEx(a, { ...options, device: [id, id, id] }), expected);
      const fractions: number[] = [];
      const onProgress = (fraction: number): void => void fractions.push(fraction);
      expectSameReport(await choleskyEx(a, { ...options, onProgress }), expected);
      expect(fractions.at(-1)).toBe(1);

      const tensor = await (await openDevice(id)).upload(a);
      expectSameReport(await choleskyEx(tensor, options), expected);
      expectSameReport(tensor.choleskyEx({ jitter: LADDER }), expected);
      for (const device of [undefined, id]) {
        const ring = await createRing({ shape: a.shape, dtype, slots: 2, device });
        for (const input of [a, tensor]) {
          expectSameReport(await choleskyEx(input, { ...options, out: ring }), expected);
        }
        ring.dispose();
      }
      expectSameReport(tensor.choleskyEx({ jitter: LADDER, out: tensor }), expected);
    });
  });

  it('works through a batch of several chunks and slices', async () => {
    await verify(flawed(2 ** 20 + 9, 2, 'float32'), false);
  });

  it('does not retry a matrix whose mean diagonal is not finite and positive', async () => {
    const a = [NaN, Infinity, -1, -3].map((last) => [
      [1, 0],
      [0, last],
    ]);
    const { factor, info, jitter } = await choleskyEx(a, { device: id, jitter: { start: 10 } });
    expect([...info.data, ...jitter.data]).toEqual([2, 2, 2, 2, 0, 0, 0, 0]);
    expect(factor.data.every(Number.isNaN)).toBe(true);
  });

  it('rejects only for the matrices that still fail, and is off by default', async () => {
    const a = flawed(6, 4, 'float32');
    const failing = (indices: number[]): unknown => expect.objectContaining({ indices });
    await expect(cholesky(a, { device: id, jitter: LADDER })).rejects.toEqual(failing([5]));
    for (const jitter of [undefined, false]) {
      await expect(cholesky(a, { device: id, jitter })).rejects.toEqual(failing([1, 3, 4, 5]));
    }
    const enough = { device: id, jitter: { ...LADDER, tries: 5 } };
    expectSameBits(choleskySync(a, enough), (await choleskyEx(a, enough)).factor);
  });

  it('reports zeros for matrices of order 0, and leaves no memory behind', async () => {
    const device = await openDevice(id);
    const empty = { data: new Float32Array(), shape: [2, 0, 0] };
    const expected = await choleskyEx(empty, { device, jitter: true });
    expect([...expected.jitter.data]).toEqual([0, 0]);
    expectSameReport(device.zeros(empty.shape).choleskyEx({ jitter: true }), expected);
    await device.synchronize();
    const { live } = device.memory();
    await choleskyEx(flawed(30, 9, 'float32'), { device, jitter: LADDER });
    expect(device.memory().live).toBeLessThanOrEqual(live);
  });
});

it.each([
  [1e-6, /jitter to be true, false or/],
  [null, /jitter/],
  [{ start: 0 }, /jitter\.start .*above 0/],
  [{ start: NaN }, /jitter\.start/],
  [{ factor: 1 }, /jitter\.factor .*above 1/],
  [{ factor: Infinity }, /jitter\.factor/],
  [{ tries: 0 }, /jitter\.tries .*1 to 100/],
  [{ tries: 1.5 }, /jitter\.tries/],
  [{ attempts: 2 }, /'attempts'/],
])('refuses the jitter %j', async (value, message) => {
  const [jitter, refusal] = [value as JitterOptions, failure('ERR_OPTION', message)];
  await expect(cholesky([[1]], { jitter })).rejects.toEqual(refusal);
  await expect(explain('cholesky', { shape: [1, 1], jitter })).rejects.toEqual(refusal);
});
