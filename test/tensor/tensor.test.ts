// Tensors: transfers, views, lifetime, the order of queued work and the path of its errors.
import { beforeAll, expect, it } from 'vitest';

import { cholesky, choleskyEx, choleskySync, openDevice } from '../../lib/index.js';
import type { Device, Tensor } from '../../lib/index.js';
import { describeDevices, describeGpu, type DeviceId } from '../support/devices.js';
import { failure, spdBatch, thrownBy } from '../support/samples.js';

let device: Device;

function describeTensors(title: string, body: (id: DeviceId) => void): void {
  describeDevices(title, (id) => {
    beforeAll(async () => {
      device = await openDevice(id);
    });
    body(id);
  });
}

const valuesOf = async (tensor: Tensor): Promise<number[]> => [...(await tensor.read()).data];
const counting = (length: number): Float32Array => Float32Array.from({ length }, (_, at) => at);

async function liveBytes(): Promise<number> {
  await device.synchronize();
  return device.memory().live;
}

describeTensors('transfers', () => {
  it.each([
    ['float32', { data: Float32Array.of(1, -0, NaN, 1e-40), shape: [2, 2] }],
    ['float64', { data: Float64Array.of(Math.PI, 1e300), shape: [2] }],
    ['int32', { data: Int32Array.of(-(2 ** 31)), shape: [] }],
    ['float16', { data: Uint16Array.of(0x3c00, 1, 0xfc00), shape: [3], dtype: 'float16' }],
    ['float32', { data: new Float32Array(0), shape: [0, 3] }],
  ])('reads back the %s that it uploaded', async (dtype, host) => {
    const tensor = await device.upload(host);
    expect([tensor.dtype, tensor.shape]).toEqual([dtype, host.shape]);
    expect(tensor.device).toBe(device);
    expect(await tensor.read()).toEqual(host);
    expect(tensor.readSync()).toEqual(host);
  });

  it('copies, so that neither side sees later changes', async () => {
    const host = counting(3);
    const tensor = await device.upload(host);
    host.fill(9);
    (await tensor.read()).data.fill(8);
    expect(await valuesOf(tensor)).toEqual([0, 1, 2]);
  });

  it('converts to dtype and shapes by n', async () => {
    const single = await device.upload([0.1], { dtype: 'float32' });
    expect(await valuesOf(single)).toEqual([Math.fround(0.1)]);
    const half = await device.upload([1, -2, 65504, 1e6, 2 ** -24], { dtype: 'float16' });
    expect(await valuesOf(half)).toEqual([0x3c00, 0xc000, 0x7bff, 0x7c00, 1]);
    const widened = await device.upload(await half.read(), { dtype: 'float32' });
    expect(await valuesOf(widened)).toEqual([1, -2, 65504, Infinity, 2 ** -24]);
    expect((await device.upload(counting(8), { n: 2 })).shape).toEqual([2, 2, 2]);
    await expect(device.upload([1.5], { dtype: 'int32' })).rejects.toEqual(failure('ERR_DTYPE'));
  });

  it('makes zeros out of memory that was used before', async () => {
    (await device.upload(counting(6))).dispose();
    expect(await device.zeros([2, 3]).read()).toEqual({ data: new Float32Array(6), shape: [2, 3] });
    expect(device.zeros([2], { dtype: 'int32' }).readSync().data).toEqual(new Int32Array(2));
  });

  it('writes what fits and refuses the rest', async () => {
    const tensor = device.zeros([1, 2]);
    await tensor.write([[3, 4]]);
    await expect(tensor.write(counting(3))).rejects.toEqual(failure('ERR_SHAPE'));
    await expect(tensor.write([5, 6])).rejects.toEqual(failure('ERR_SHAPE'));
    await expect(tensor.write(new Int32Array(2))).rejects.toEqual(failure('ERR_DTYPE'));
    await expect(tensor.write([[5, 'x' as never]])).rejects.toEqual(failure('ERR_DTYPE'));
    expect(await valuesOf(tensor)).toEqual([3, 4]);
  });

  it('copies between tensors of one shape and type', async () => {
    const source = await device.upload(counting(4));
    const target = device.zeros([4]);
    expect(target.copyFrom(source).copyFrom(target)).toBe(target);
    expect(thrownBy(() => target.copyFrom(device.zeros([2, 2])))).toEqual(failure('ERR_SHAPE'));
    const integers = device.zeros([4], { dtype: 'int32' });
    expect(thrownBy(() => target.copyFrom(integers))).toEqual(failure('ERR_DTYPE'));
    const shifted = (): Tensor => target.slice(1).copyFrom(target.slice(0, 3));
    expect(thrownBy(shifted)).toEqual(failure('ERR_OPTION', /overlaps/));
    expect(await valuesOf(target)).toEqual([0, 1, 2, 3]);
  });
});

describeTensors('views', () => {
  it('share the memory of their tensor', async () => {
    const tensor = await device.upload(counting(6));
    const rows = tensor.reshape([-1, 2]);
    expect(await rows.slice(1).slice(-1).read()).toEqual({
      data: Float32Array.of(4, 5),
      shape: [1, 2],
    });
    expect(await valuesOf(rows.slice(3))).toEqual([]);
    await rows.slice(1, 2).write([[8, 9]]);
    expect(await valuesOf(tensor)).toEqual([0, 1, 8, 9, 4, 5]);
  });

  it('refuse sizes and bounds that do not fit', () => {
    const tensor = device.zeros([6]);
    for (const shape of [[4], [-1, 4], [-1, -1], [-1, 0], [1.5, 4]]) {
      expect(
        thrownBy(() => tensor.reshape(shape)),
        String(shape),
      ).toEqual(failure('ERR_SHAPE'));
    }
    for (const [start, end] of [
      [0, 7],
      [-7, 6],
      [3, 2],
      [0.5, 2],
    ]) {
      expect(thrownBy(() => tensor.slice(start, end))).toEqual(failure('ERR_SHAPE'));
    }
  });

  it('outlive their tensor', async () => {
    const tensor = await device.upload(counting(4));
    const view = tensor.slice(2);
    tensor.dispose();
    tensor.dispose();
    device.zeros([4]);
    expect(await valuesOf(view)).toEqual([2, 3]);
  });
});

describeTensors('factoring a tensor', (id) => {
  const host = { data: spdBatch(4, 3), shape: [4, 3, 3] };

  it('gives the bits of the call on host data', async () => {
    const a = await device.upload(host);
    const expected = await choleskyEx(host, { device });
    for (const { factor, info, jitter } of [a.choleskyEx(), await choleskyEx(a)]) {
      const read = { factor: factor.readSync(), info: info.readSync(), jitter: jitter.readSync() };
      expect(read).toEqual(expected);
    }
    expect(await (await cholesky(a)).read()).toEqual(expected.factor);
    expect(await choleskySync(a).read()).toEqual(expected.factor);
    expect(await a.read()).toEqual(host);
  });

  it('works in place on a view, and leaves its neighbours', async () => {
    const a = await device.upload(host);
    const middle = a.slice(1, 3);
    const out = { factor: middle, info: device.zeros([2], { dtype: 'int32' }) };
    const { factor, info } = middle.choleskyEx({ out });
    expect(factor).toBe(middle);
    expect(info).toBe(out.info);
    const expected = host.data.slice();
    expected.set(choleskySync(host.data.subarray(9, 27), { device, n: 3 }).data, 9);
    expect((await a.read()).data).toEqual(expected);
  });

  it('takes empty batches', async () => {
    expect(await valuesOf(device.zeros([0, 3, 3]).choleskyEx().factor)).toEqual([]);
    expect(await valuesOf(device.zeros([2, 0, 0]).choleskyEx().info)).toEqual([0, 0]);
  });

  it('refuses a bad out or device, and writes nothing', async () => {
    const a = await device.upload(host);
    const into = (out: unknown): unknown =>
      thrownBy(() => a.slice(0, 2).choleskyEx({ out } as never));
    expect(into(a.slice(1, 3))).toEqual(failure('ERR_OPTION', /overlaps/));
    expect(into(a.slice(3))).toEqual(failure('ERR_SHAPE'));
    expect(into(new Float32Array(18))).toEqual(failure('ERR_OPTION', /a tensor/));
    const other = id === 'cpu' ? 'cuda' : 'cpu';
    await expect(cholesky(a, { device: other })).rejects.toEqual(
      failure('ERR_OPTION', /where a is/),
    );
    await expect(cholesky(host, { out: a as never })).rejects.toEqual(failure('ERR_OPTION'));
    expect(await a.read()).toEqual(host);
  });
});

describeTensors('lifetime', () => {
  it('refuses every use of a disposed tensor', async () => {
    const tensor = device.zeros([1, 1]);
    tensor[Symbol.dispose]();
    const disposed = failure('ERR_DISPOSED');
    for (const use of [() => tensor.read(), () => tensor.write([[1]]), () => cholesky(tensor)]) {
      await expect(use()).rejects.toEqual(disposed);
    }
    expect(thrownBy(() => tensor.choleskyEx())).toEqual(disposed);
    expect(thrownBy(() => tensor.reshape([1]))).toEqual(disposed);
    expect(thrownBy(() => device.zeros([1, 1]).copyFrom(tensor))).toEqual(disposed);
  });

  it('finishes queued work on a tensor that is then disposed', async () => {
    const host = { data: spdBatch(8, 96), shape: [8, 96, 96] };
    const a = await device.upload(host);
    const { factor } = a.choleskyEx();
    const read = factor.read();
    a.dispose();
    factor.dispose();
    const { data } = await read;
    expect(
      Buffer.from(data.buffer).equals(Buffer.from(choleskySync(host, { device }).data.buffer)),
    ).toBe(true);
  });

  it('spares what a scope returns, keeps or did not make', () => {
    const before = device.zeros([1]);
    const made = device.scope(() => {
      const [dropped, kept, returned] = [0, 1, 2].map(() => device.zeros([1]));
      device.keep({ kept });
      return { nested: [{ returned }], others: () => [before, kept, returned, dropped] };
    });
    expect(made.others().map(({ disposed }) => disposed)).toEqual([false, false, false, true]);
  });

  it('hands what an inner scope returns to the outer one', () => {
    const seen: Tensor[] = [];
    device.scope(() => {
      seen.push(device.scope(() => device.zeros([1])));
      device.scope(() => void seen.push(device.keep(device.zeros([1]))));
      expect(seen.map(({ disposed }) => disposed)).toEqual([false, false]);
    });
    expect(seen.map(({ disposed }) => disposed)).toEqual([true, false]);
  });

  it('cleans up after a scope that throws', () => {
    const seen: Tensor[] = [];
    const fail = (): never => {
      seen.push(device.zeros([1]));
      throw new RangeError('mine');
    };
    expect(() => device.scope(fail)).toThrow(RangeError);
    expect(seen[0].disposed).toBe(true);
  });

  it('refuses an asynchronous scope', () => {
    const refusal = failure('ERR_OPTION', /synchronous/);
    expect(thrownBy(() => device.scope(async () => 1))).toEqual(refusal);
    expect(thrownBy(() => device.scope(() => Promise.resolve()))).toEqual(refusal);
  });
});

// The collector may free tensors that other tests dropped, so `live` can fall at any moment.
describeTensors('memory and time', () => {
  const MIB = 2 ** 20;

  it('counts a tensor until its last view is disposed', async () => {
    const tensor = device.zeros([4 * MIB]);
    const view = tensor.slice(0, 1);
    tensor.dispose();
    const held = await liveBytes();
    expect(held).toBeGreaterThanOrEqual(16 * MIB);
    expect(device.memory().peak).toBeGreaterThanOrEqual(held);
    view.dispose();
    expect(await liveBytes()).toBeLessThanOrEqual(held - 16 * MIB);
  });

  it('stays flat over a synchronous loop of scopes, and over failed calls', async () => {
    const a = device.zeros([1024, 8, 8]);
    const before = await liveBytes();
    const { peak } = device.memory();
    for (let turn = 0; turn < 500; turn++) device.scope(() => void a.choleskyEx());
    await expect(cholesky(a)).rejects.toEqual(failure('ERR_NOT_POSITIVE_DEFINITE'));
    expect(await liveBytes()).toBeLessThanOrEqual(before);
    expect(device.memory().peak).toBeLessThanOrEqual(peak + 4 * MIB);
  });

  it('refuses a tensor larger than the device, and carries on', async () => {
    const tooLarge = (): Tensor => device.zeros([device.facts.totalMemory]);
    expect(thrownBy(tooLarge)).toEqual(failure('ERR_OUT_OF_MEMORY', /dispose.+scope/));
    expect(await valuesOf(device.zeros([1]))).toEqual([0]);
  });

  it('times queued and awaited work, the outer span covering the inner', async () => {
    const a = await device.upload(spdBatch(64, 16), { n: 16 });
    let inner = NaN;
    const outer = await device.time(async () => {
      inner = await device.time(() => a.choleskyEx());
      await cholesky(a);
    });
    expect(inner).toBeGreaterThan(0);
    expect(outer).toBeGreaterThan(inner);
  });

  it('lets timed work block or throw', async () => {
    const tensor = device.zeros([1]);
    await expect(device.time(() => tensor.reshape([2]))).rejects.toEqual(failure('ERR_SHAPE'));
    expect(await device.time(() => tensor.readSync())).toBeGreaterThanOrEqual(0);
  });
});

describeTensors('queued work', () => {
  it('takes effect in call order, awaited or not', async () => {
    // Converting this many numbers takes several turns of the event loop.
    const length = 2 ** 21;
    const [tensor, copy] = [device.zeros([length]), device.zeros([length])];
    const last = tensor.slice(-1);
    const reads = [valuesOf(last)];
    const writes = [tensor.write(new Array<number>(length).fill(1))];
    reads.push(valuesOf(last));
    copy.copyFrom(tensor);
    writes.push(last.write(Float32Array.of(2)));
    reads.push(valuesOf(last), valuesOf(copy.slice(-1)));
    for (const done of [tensor, copy, last]) done.dispose();
    expect(await Promise.all(reads)).toEqual([[0], [1], [2], [1]]);
    await Promise.all(writes);
  });

  it('is finished by readSync', async () => {
    const tensor = device.zeros([2 ** 21]);
    const written = tensor.write(new Array<number>(2 ** 21).fill(3));
    expect([...tensor.slice(-1).readSync().data]).toEqual([3]);
    await written;
  });

  const skewed = { data: Float32Array.of(4, 1, 2, 10), shape: [1, 2, 2] };
  const notSymmetric = failure('ERR_NOT_SYMMETRIC');

  it('rejects the reads that depend on an error, and no others', async () => {
    const a = await device.upload(skewed);
    const failed = a.choleskyEx({ checkSymmetric: true });
    const derived = [
      failed.factor.choleskyEx().info,
      device.zeros(a.shape).copyFrom(failed.factor),
    ];
    const unrelated = a.choleskyEx();
    await device.synchronize();
    for (const tensor of [failed.factor, failed.info, ...derived]) {
      await expect(tensor.read()).rejects.toEqual(notSymmetric);
    }
    await expect(cholesky(failed.factor)).rejects.toEqual(notSymmetric);
    expect(await valuesOf(unrelated.info)).toEqual([0]);
    expect(await a.read()).toEqual(skewed);
  });

  it('confines an error to the view that was written, until it is written again', async () => {
    const all = device.zeros([2, 2, 2]);
    (await device.upload(skewed)).choleskyEx({ checkSymmetric: true, out: all.slice(1) });
    expect(await valuesOf(all.slice(0, 1))).toEqual([0, 0, 0, 0]);
    await expect(all.read()).rejects.toEqual(notSymmetric);
    await all.slice(1).write(skewed);
    expect(await valuesOf(all)).toEqual([0, 0, 0, 0, 4, 1, 2, 10]);
  });

  it('leaves out readable when the function itself reports the asymmetry', async () => {
    const a = await device.upload(skewed);
    await expect(cholesky(a, { checkSymmetric: true, out: a })).rejects.toEqual(notSymmetric);
    expect(await a.read()).toEqual(skewed);
  });
});

describeGpu('tensors of two devices', () => {
  it('do not mix', async () => {
    const [cpu, gpu] = await Promise.all([openDevice('cpu'), openDevice('cuda')]);
    const mixed = (): Tensor => gpu.zeros([1]).copyFrom(cpu.zeros([1]));
    expect(thrownBy(mixed)).toEqual(failure('ERR_OPTION', /on cuda:0.+on cpu/));
  });
});
