// A tensor beside plain JavaScript: slices, single values, operators, JSON and stray arguments.
import { inspect } from 'node:util';
import { beforeAll, expect, it } from 'vitest';

import { ArrayMethods } from '../../lib/array-methods.js';
import { Device, openDevice, Tensor } from '../../lib/index.js';
import { crossings } from '../../lib/internal.js';
import { expectRefusal, valuesOf } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';
import { failure } from '../support/samples.js';

describeDevices('a tensor', (id) => {
  let device: Device;
  let x: Tensor;
  beforeAll(async () => {
    device = await openDevice(id);
    x = await device.upload({
      data: Int32Array.from({ length: 24 }, (_, i) => i),
      shape: [2, 3, 4],
    });
  });

  it('is sliced along any axis, as a copy off the first', async () => {
    const middle = x.slice(1, 3, { axis: 1 });
    expect(middle.shape).toEqual([2, 2, 4]);
    expect(valuesOf(middle)).toEqual(valuesOf(x).filter((value) => value % 12 >= 4));
    expect(valuesOf(x.slice(-1, undefined, { axis: -1 }))).toEqual([3, 7, 11, 15, 19, 23]);
    expect(x.slice(4, 4, { axis: 2 }).shape).toEqual([2, 3, 0]);
    expect(x.slice(2).slice(1, 2, { axis: 1 }).shape).toEqual([0, 1, 4]);
    await middle.write(new Int32Array(16));
    expect(valuesOf(x)[4]).toBe(4);
    const own = device.zeros([2, 1]);
    await own.slice(1, 2, { axis: -2 }).write(Float32Array.of(7));
    expect(valuesOf(own)).toEqual([0, 7]);
    expectRefusal(() => x.slice(0, 4, { axis: 1 }), 'ERR_SHAPE', /end .*-3 to 3/);
    expectRefusal(() => x.slice(0, 1, { axis: 3 }), 'ERR_SHAPE', /axis/);
    expectRefusal(() => x.slice(0, 1, 1 as never), 'ERR_OPTION', /options of tensor.slice/);
  });

  it('gives its one value by item(), and by no operator', async () => {
    expect([await x.sum().item(), await x.max().astype('float16').item()]).toEqual([276, 23]);
    await expect(x.item()).rejects.toEqual(failure('ERR_SHAPE', /one element.*\[2, 3, 4\]/));
    const sum = x.sum() as never as number;
    for (const misuse of [() => sum > 0, () => sum + 1, () => Math.abs(sum)]) {
      expectRefusal(misuse, 'ERR_DTYPE', /item\(\)/);
    }
    expect(`${sum}`).toBe(`Tensor(int32 [] on ${device.id})`);
  });

  it('gives nested arrays by toArray()', async () => {
    expect(await x.slice(1).slice(1, 3, { axis: 1 }).toArray()).toEqual([
      [
        [16, 17, 18, 19],
        [20, 21, 22, 23],
      ],
    ]);
    expect(await x.max().astype('float16').div(2).toArray()).toBe(11.5);
    expect(await device.zeros([2, 0, 3]).toArray()).toEqual([[], []]);
    const many = device.zeros([2 ** 30, 0]);
    await expect(many.toArray()).rejects.toEqual(failure('ERR_OUT_OF_MEMORY', /too large/));
  });

  it('is logged with the way to its values, and without a wait', async () => {
    const [sum, gone] = [x.sum(), x.max()];
    gone.dispose();
    await device.synchronize();
    const before = crossings();
    expect([x, sum, gone].map((tensor) => inspect(tensor))).toEqual([
      `Tensor(int32 [2, 3, 4] on ${device.id}; await .toArray() gives its values)`,
      `Tensor(int32 [] on ${device.id}; await .item() gives its value)`,
      'Tensor(int32 [] disposed)',
    ]);
    expect(crossings()).toEqual(before);
  });

  it('is its shape, type and device in JSON', async () => {
    const parsed = (value: unknown): unknown => JSON.parse(JSON.stringify(value));
    expect(parsed(x)).toEqual({ shape: [2, 3, 4], dtype: 'int32', device: device.id });
    using weights = await device.uploadWeights([[1]]);
    const { kind, name } = device;
    expect(parsed(weights)).toHaveProperty('device', { id: device.id, kind, name });
  });

  it('has no method that ignores an argument, and nor has its device', async () => {
    const internal = ['storage', 'overlap', 'empty', 'tensorOver', 'refresh'];
    const spared = ['constructor', 'toJSON', 'dispose', ...internal];
    for (const [self, { prototype }] of [
      [x, Tensor],
      [x, ArrayMethods],
      [device, Device],
    ] as const) {
      for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
        if (typeof value !== 'function' || spared.includes(name)) continue;
        const call = async () => value.call(self, ...new Array(value.length), 1);
        await expect(call(), name).rejects.toEqual(failure('ERR_OPTION', /called with/));
      }
    }
    const kept = device.scope(() => {
      const made = [x.sum(), x.max()];
      made.forEach(device.keep, device);
      return () => made;
    });
    expect(kept().map(({ disposed }) => disposed)).toEqual([false, false]);
  });
});
