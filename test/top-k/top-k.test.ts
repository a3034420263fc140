// topK on each back end, against a stable sort.
import { expect, it } from 'vitest';

import { explain, openDevice, topK, topKSync, type Dtype, type Tensor } from '../../lib/index.js';
import { expectRefusal, put, sample, valuesOf, vector, type Plain } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';

const DTYPES: Dtype[] = ['float32', 'float64', 'float16', 'int32'];

function falling(a: number, b: number): number {
  return Number(Number.isNaN(b)) - Number(Number.isNaN(a)) || Number(b > a) - Number(b < a);
}

function expectWinners(x: Tensor, ks: number[]): void {
  const all = valuesOf(x);
  const width = x.shape[x.shape.length - 1];
  const orders = Array.from({ length: all.length / width }, (_, row) =>
    Array.from({ length: width }, (_, i) => row * width + i).sort((a, b) =>
      falling(all[a], all[b]),
    ),
  );
  for (const k of ks) {
    const result = x.topK(k);
    const [values, indices] = [valuesOf(result.values), valuesOf(result.indices)];
    const shape = [...x.shape.slice(0, -1), k];
    expect([result.values.shape, result.indices.shape]).toEqual([shape, shape]);
    expect([result.values.dtype, result.indices.dtype]).toEqual([x.dtype, 'int32']);
    const wrong = orders
      .flatMap((order) => order.slice(0, k))
      .findIndex((at, i) => indices[i] !== at % width || !Object.is(values[i], all[at]));
    expect(wrong, `${k} of ${x.dtype} [${x.shape}]`).toBe(-1);
  }
}

describeDevices('topK', (id) => {
  it.each(DTYPES)('ranks %s with ties, from short rows to several merges', async (dtype) => {
    const device = await openDevice(id);
    const shapes = [
      [1],
      [1031, 1],
      [301, 5],
      [3, 7, 128],
      [5, 513],
      [2, 1024],
      [3, 1025],
      [2, 17411],
    ];
    for (const shape of shapes) {
      const width = shape[shape.length - 1];
      const ks = [0, 1, 3, 100, 1500, width - 1, width].filter((k) => k <= width);
      const x = await put(device, sample(shape), dtype);
      device.scope(() => expectWinners(x, ks));
    }
  });

  it('takes the winners of logits, in any order and off alignment', async () => {
    const device = await openDevice(id);
    device.scope(() => {
      const logits = device.randn([262146], { seed: 1 });
      expectWinners(logits.slice(2), [1, 40, 300]);
      expectWinners(logits.astype('float16').slice(1), [257]);
      const sorted = logits.slice(0, 40000).topK(40000).values;
      for (const x of [sorted, sorted.mul(-1), sorted.mul(0)]) expectWinners(x, [70]);
    });
  });

  it('puts every NaN first, keeps the sign of a zero, and tells extremes apart', async () => {
    const device = await openDevice(id);
    const floats = vector(-0, 1, NaN, -Infinity, 0, Infinity, -0, -(2 ** -24), NaN, 2 ** -24);
    const cases: [Plain, Dtype][] = [
      [floats, 'float32'],
      [floats, 'float16'],
      [vector(...floats.values, 1 + 2 ** -52, 5e-324, 1e308, -1e308), 'float64'],
      [vector(-(2 ** 31), 2 ** 31 - 2, 0, 2 ** 31 - 1, -1, -(2 ** 31)), 'int32'],
    ];
    for (const [row, dtype] of cases)
      expectWinners(await put(device, row, dtype), [2, ...row.shape]);
    const signed = new Float32Array(Uint32Array.of(0x7f800000, 0xffc00000, 0x7fc00001).buffer);
    expect([...topKSync(signed, 3, { device }).indices.data]).toEqual([1, 2, 0]);
  });

  it('takes host data or a tensor, fills out, and leaks nothing', async () => {
    const device = await openDevice(id);
    const rows = [
      [1, 3, 2],
      [6, 5, 6],
    ];
    const expected = {
      values: { data: Float64Array.of(3, 2, 6, 6), shape: [2, 2] },
      indices: { data: Int32Array.of(1, 2, 0, 2), shape: [2, 2] },
    };
    const x = await device.upload(rows);
    await device.synchronize();
    const { live } = device.memory();
    const out = { values: new Float64Array(4), indices: new Int32Array(4) };
    expect(await topK(rows, 2, { device })).toEqual(expected);
    expect(topKSync(rows, 2, { device, out }).indices.data).toBe(out.indices);
    expect(out.values).toEqual(expected.values.data);
    expect((await topK(rows, 0, { device })).values.shape).toEqual([2, 0]);
    await expect(topK(rows, 2, { device, signal: AbortSignal.abort('no') })).rejects.toBe('no');

    const { values, indices } = await topK(x, 2);
    expect({ values: await values.read(), indices: await indices.read() }).toEqual(expected);
    device.scope(() => expect(x.mul(-1).topK(2, { out: { indices } }).indices).toBe(indices));
    expect(valuesOf(indices)).toEqual([0, 2, 1, 0]);
    device.scope(() => expect(valuesOf(device.zeros([0, 4]).topK(2).values)).toEqual([]));
    values.dispose();
    indices.dispose();
    await device.synchronize();
    expect(device.memory().live).toBeLessThanOrEqual(live);
  });

  it('refuses what it cannot do, and explains what it can', async () => {
    const device = await openDevice(id);
    const x = device.zeros([4], { dtype: 'int32' });
    const two = device.zeros([2], { dtype: 'int32' });
    for (const k of [-1, 5, 1.5, NaN, undefined]) {
      expectRefusal(() => x.topK(k as number), 'ERR_SHAPE', /k .*from 0 to 4/);
    }
    expectRefusal(() => device.zeros([]).topK(0), 'ERR_SHAPE', /rank 1/);
    expectRefusal(() => x.topK(2, { out: two as never }), 'ERR_OPTION', /values, indices/);
    expectRefusal(() => x.topK(3, { out: { values: two } }), 'ERR_SHAPE', /out.values/);
    expectRefusal(() => x.topK(2, { out: { values: x.slice(2) } }), 'ERR_OPTION', /from x/);
    const shared = { out: { values: two, indices: two } };
    expectRefusal(() => x.topK(2, shared), 'ERR_OPTION', /from out.values/);
    const [route, other] = id === 'cpu' ? ['select', 'merge'] : ['merge', 'select'];
    expectRefusal(() => x.topK(2, { route: other as never }), 'ERR_OPTION', /route/);

    expect(await explain('topK', { shape: [9], k: 2, device })).toMatchObject({ route });
    expect(await explain('topK', { shape: [9], k: 2 })).toMatchObject({ device: 'cpu' });
    await expect(explain('topK', { shape: [9], k: 10 })).rejects.toThrow(/from 0 to 9/);
  });
});
