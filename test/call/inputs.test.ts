// Host data in and out, with Cholesky as the work: layouts, verdicts, and the wording of refusals.
import { Matrix, MatrixTransposeView } from 'ml-matrix';
import ndarray from 'ndarray';
import { describe, expect, it } from 'vitest';

import {
  BatchlinError,
  cholesky,
  choleskyEx,
  choleskyExSync,
  choleskySync,
  NotPositiveDefiniteError,
  type HostInput,
} from '../../lib/index.js';
import { describeDevices, describeOn } from '../support/devices.js';
import { worstRho } from '../support/oracle.js';
import { failure, resizable, spdBatch, thrownBy } from '../support/samples.js';

const n = 5;
const batch = 3;
const shape = [batch, n, n];
const length = batch * n * n;
const sample = (): Float32Array => spdBatch(batch, n);
const filled = (count: number): Float32Array => new Float32Array(count).fill(7);

/** The sample with NaN above each diagonal, so that a layout read the wrong way round fails. */
function lowerOnly(): Float32Array {
  return sample().map((value, at) => (at % n > Math.floor(at / n) % n ? NaN : value));
}

function copiedInto(to: Float32Array): Float32Array {
  to.set(lowerOnly());
  return to;
}

/** The sample laid out with these strides, in memory that is otherwise NaN. */
function laidOut(stride: number[], offset: number): HostInput {
  const data = new Float32Array(4 * length).fill(NaN);
  lowerOnly().forEach((value, at) => {
    const index = [Math.floor(at / (n * n)), Math.floor(at / n) % n, at % n];
    data[index.reduce((sum, i, axis) => sum + i * stride[axis], offset)] = value;
  });
  return { data, shape, stride, offset };
}

const forms: Record<string, () => HostInput> = {
  'a bare typed array': lowerOnly,
  'a labelled array': () => ({ data: lowerOnly(), shape, dtype: 'float32' }),
  'an onnxruntime tensor': () => ({ data: lowerOnly(), dims: shape, type: 'float32' }),
  'subarray(1)': () => copiedInto(new Float32Array(length + 1).subarray(1)),
  'a SharedArrayBuffer': () => copiedInto(new Float32Array(new SharedArrayBuffer(4 * length))),
  'a resizable buffer': () => copiedInto(new Float32Array(resizable(4 * length))),
  'a view at an offset': () => laidOut([n * n, n, 1], 3),
  'a transposed view': () => laidOut([n * n, 1, n], 0),
  'a view with gaps': () => laidOut([3 * n * n, 3 * n, 2], 1),
  'a reversed view': () => laidOut([-n * n, -n, -1], length - 1),
};

describeDevices('input forms', (device) => {
  it('factors { data, shape } and leaves it as it was', async () => {
    const data = sample();
    const factor = await cholesky({ data, shape }, { device });
    expect(factor).toEqual({ data: expect.any(Float32Array), shape });
    expect(worstRho(data, factor.data, n)).toBeLessThanOrEqual(32);
    expect(data).toEqual(sample());
  });

  it.each(Object.keys(forms))('gives %s the result of the plain copy', async (form) => {
    const plain = await cholesky({ data: sample(), shape }, { device });
    expect(await cholesky(forms[form](), { device, n })).toEqual(plain);
    expect(choleskySync(forms[form](), { device, n })).toEqual(plain);
  });

  it('repeats a matrix along an axis of stride 0', async () => {
    const data = spdBatch(1, n);
    const view = await cholesky({ data, shape: [2, n, n], stride: [0, n, 1] }, { device });
    expect(view).toEqual(await cholesky(Float32Array.of(...data, ...data), { device, n }));
  });

  it.each([[[]], [[1]], [[2, 3]]])('gives info and jitter the batch shape %j', async (axes) => {
    const count = axes.reduce((product: number, size: number) => product * size, 1);
    const a = { data: spdBatch(count, n), shape: [...axes, n, n] };
    const result = await choleskyEx(a, { device });
    expect(result.factor.shape).toEqual(a.shape);
    expect(result.info).toEqual({ data: new Int32Array(count), shape: axes });
    expect(result.jitter).toEqual({ data: new Float64Array(count), shape: axes });
    expect(choleskyExSync(a, { device })).toEqual(result);
  });

  it.each([[[0, 4, 4]], [[3, 0, 0]], [[0, 0]], [[2, 0, 3, 3]]])('takes empty %j', async (empty) => {
    const a = { data: new Float32Array(0), shape: empty };
    const count = empty.slice(0, -2).reduce((product, size) => product * size, 1);
    expect(await cholesky(a, { device, checkSymmetric: true })).toEqual(a);
    const { info } = choleskyExSync(a, { device, out: { info: new Int32Array(count).fill(9) } });
    expect(info).toEqual({ data: new Int32Array(count), shape: empty.slice(0, -2) });
  });

  it('survives a resizable input that shrinks during the call', async () => {
    const plain = await cholesky(sample(), { device, n });
    const buffer = resizable(4 * length);
    const pending = cholesky(copiedInto(new Float32Array(buffer)), { device, n });
    buffer.resize(0);
    expect(await pending).toEqual(plain);
  });

  it('keeps concurrent calls apart', async () => {
    const inputs = Array.from({ length: 40 }, (_, at) => ({
      data: spdBatch(2, at + 1),
      n: at + 1,
    }));
    const factors = await Promise.all(inputs.map((a) => cholesky(a.data, { device, n: a.n })));
    expect(factors).toEqual(inputs.map((a) => choleskySync(a.data, { device, n: a.n })));
  });
});

describeOn('cpu', 'float64 input forms', () => {
  const rows = [
    [4, NaN],
    [2, 10],
  ];
  const expected = { data: Float64Array.of(2, 0, 1, 3), shape: [2, 2] };

  it('reads JavaScript numbers as float64', async () => {
    expect(await cholesky(rows)).toEqual(expected);
    expect(await cholesky([rows])).toEqual({ ...expected, shape: [1, 2, 2] });
    expect(await cholesky(rows.map((row) => Float32Array.from(row)))).toEqual(expected);
    expect(await cholesky({ data: rows.flat(), shape: [2, 2] })).toEqual(expected);
    expect(await cholesky({ to2DArray: () => rows })).toEqual(expected);
  });

  it('takes an ndarray and its transposed view', async () => {
    expect(await cholesky(ndarray(rows.flat(), [2, 2]))).toEqual(expected);
    const transposed = ndarray(Float64Array.of(4, 2, NaN, 10), [2, 2]).transpose(1, 0);
    expect(await cholesky(transposed)).toEqual(expected);
  });

  it('takes an ml-matrix and its transposed view', async () => {
    const matrix = new Matrix(rows);
    expect(await cholesky(matrix)).toEqual(expected);
    expect(await cholesky(new MatrixTransposeView(matrix.transpose()))).toEqual(expected);
  });
});

describeDevices('out', (device) => {
  it('writes beside the input in one buffer, and nowhere else', async () => {
    const all = filled(2 * length + 1);
    const a = copiedInto(all.subarray(0, length));
    await cholesky(a, { device, n, out: all.subarray(length, 2 * length) });
    const plain = await cholesky(sample(), { device, n });
    expect(all).toEqual(Float32Array.of(...lowerOnly(), ...plain.data, 7));
  });

  it.each([
    ['too short', 'ERR_SHAPE', (all: Float32Array) => all.subarray(length + 1)],
    ['too long', 'ERR_SHAPE', (all: Float32Array) => all.subarray(length - 1)],
    ['overlapping in part', 'ERR_OPTION', (all: Float32Array) => all.subarray(1, length + 1)],
    ['of another type', 'ERR_DTYPE', () => new Float64Array(length)],
    ['of another shape', 'ERR_SHAPE', () => ({ data: filled(length), shape: [length] })],
    ['strided', 'ERR_OPTION', () => ({ data: filled(length), shape, stride: [n * n, 1, n] })],
  ])('refuses one that is %s, and writes nothing', async (_, code, placeIn) => {
    const all = copiedInto(filled(2 * length));
    const before = all.slice();
    const call = cholesky(all.subarray(0, length), { device, n, out: placeIn(all) });
    await expect(call).rejects.toEqual(failure(code, /\bout\b/));
    expect(all).toEqual(before);
  });

  it('refuses info that overlaps the input', async () => {
    const a = sample();
    const call = choleskyEx(a, { device, n, out: { info: new Int32Array(a.buffer, 0, batch) } });
    await expect(call).rejects.toEqual(failure('ERR_OPTION', /out\.info/));
    expect(a).toEqual(sample());
  });
});

describeDevices('verdicts', (device) => {
  const skewed = (by: number): Float32Array => {
    const a = sample();
    a[n * n + 3 * n + 1] += by;
    return a;
  };

  it('lets checkSymmetric pass a difference at rounding level', async () => {
    const checked = await cholesky(skewed(1e-6), { device, n, checkSymmetric: true });
    expect(checked).toEqual(await cholesky(skewed(1e-6), { device, n }));
  });

  it.each([0.01, NaN])('names a pair that differs by %d, and writes nothing', async (by) => {
    const out = { factor: filled(length), info: new Int32Array(batch).fill(9) };
    const options = { device, n, checkSymmetric: true, out };
    const expected = failure('ERR_NOT_SYMMETRIC', /matrix 1 has .+ at \(3, 1\) and .+ at \(1, 3\)/);
    await expect(choleskyEx(skewed(by), options)).rejects.toEqual(expected);
    expect(thrownBy(() => choleskyExSync(skewed(by), options))).toEqual(expected);
    expect(out).toEqual({ factor: filled(length), info: new Int32Array(batch).fill(9) });
  });

  it('lists the matrices that are not positive definite', async function caller() {
    const a = Float32Array.of(4, 2, 2, 10, 1, 2, 2, 1, -1, 0, 0, 1);
    const rejected: unknown = await cholesky(a, { device, n: 2 }).catch((error: unknown) => error);
    for (const error of [rejected, thrownBy(() => choleskySync(a, { device, n: 2 }))]) {
      expect(error).toBeInstanceOf(NotPositiveDefiniteError);
      expect(error).toBeInstanceOf(BatchlinError);
      expect(error).toMatchObject({
        code: 'ERR_NOT_POSITIVE_DEFINITE',
        info: Int32Array.of(0, 2, 1),
        indices: [1, 2],
      });
    }
    expect((rejected as Error).stack).toContain('caller');
  });
});

describe('bad arguments', () => {
  const data = Float32Array.of(4, 2, 2, 10);
  const good = { data, shape: [2, 2] };
  const cases: [string, unknown, unknown, string, RegExp][] = [
    ['null', null, {}, 'ERR_DTYPE', /Expected a to be .+ received null/],
    ['a bare array without n', data, {}, 'ERR_SHAPE', /option n/],
    ['a length that n does not divide', data, { n: 3 }, 'ERR_SHAPE', /9.+length 4/],
    ['an n that contradicts the shape', good, { n: 1 }, 'ERR_SHAPE', /as n says/],
    ['a fractional n', data, { n: 1.5 }, 'ERR_OPTION', /n to be .+1\.5/],
    ['a vector', { data, shape: [4] }, {}, 'ERR_SHAPE', /\[4\]/],
    ['a rectangle', { data, shape: [1, 4] }, {}, 'ERR_SHAPE', /\[1, 4\]/],
    ['too little data', { data, shape: [3, 3] }, {}, 'ERR_SHAPE', /a\.data.+9.+4/],
    ['negative sizes', { data, shape: [-2, -2] }, {}, 'ERR_SHAPE', /a\.shape/],
    ['an enormous shape', { data, shape: [2 ** 32, 2 ** 32] }, {}, 'ERR_SHAPE', /a\.shape/],
    ['a view past the end', { ...good, stride: [2, 1], offset: 1 }, {}, 'ERR_SHAPE', /1 to 4/],
    ['a view before the start', { ...good, stride: [-2, 1] }, {}, 'ERR_SHAPE', /-2 to 1/],
    ['too few strides', { ...good, stride: [1] }, {}, 'ERR_SHAPE', /a\.stride/],
    ['ragged rows', [[4, 2], [2]], {}, 'ERR_SHAPE', /a\[1\].+length 2/],
    ['a string element', [['4']], {}, 'ERR_DTYPE', /element \[0, 0\]/],
    ['integers', new Int32Array(4), { n: 2 }, 'ERR_DTYPE', /int32/],
    ['bytes', new Uint8Array(4), { n: 2 }, 'ERR_DTYPE', /Uint8Array/],
    ['a wrong label', { ...good, dtype: 'float64' }, {}, 'ERR_DTYPE', /labelled 'float64'/],
    ['an unknown option', good, { lower: true }, 'ERR_OPTION', /Unknown option 'lower'.+upper/],
    ['options that are no object', good, 2, 'ERR_OPTION', /an object/],
    ['a flag that is no boolean', good, { upper: 1 }, 'ERR_OPTION', /upper.+true or false/],
    ['an unknown precision', good, { precision: 'half' }, 'ERR_OPTION', /precision.+'half'/],
    ['an unknown route', good, { route: 'fast' }, 'ERR_OPTION', /route.+'fast'/],
    ['a route of another device', good, { device: 'cpu', route: 'warp' }, 'ERR_OPTION', /'warp'/],
    ['an unknown device', good, { device: 'gpu' }, 'ERR_OPTION', /device.+'gpu'/],
  ];

  it.each(cases)('refuses %s', async (_, a, options, code, message) => {
    const args = [a, options] as [never, never];
    for (const call of [cholesky, choleskyEx]) {
      await expect(call(...args)).rejects.toEqual(failure(code, message));
    }
    for (const call of [choleskySync, choleskyExSync]) {
      expect(thrownBy(() => call(...args))).toEqual(failure(code, message));
    }
  });
});
