// upload of typed arrays of integers that are not a tensor's type.
import ndarray from 'ndarray';
import { expect, it } from 'vitest';

import { openDevice, type Dtype, type IntegerInput } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { failure } from '../support/samples.js';

describeDevices('upload of integers', (id) => {
  async function uploaded(host: IntegerInput, dtype: Dtype, n?: number): Promise<unknown> {
    using tensor = await (await openDevice(id)).upload(host, { dtype, n });
    expect(tensor.dtype).toBe(dtype);
    return await tensor.toArray();
  }

  it.each([
    [Int8Array.of(-128, 127)],
    [Uint8Array.of(0, 255)],
    [Uint8ClampedArray.of(1, 255)],
    [Buffer.from([3, 200])],
    [Int16Array.of(-32768, 32767)],
    [Uint16Array.of(15360, 65535)],
    [Uint32Array.of(0, 2 ** 24)],
    [BigInt64Array.of(-(2n ** 31n), 2n ** 24n)],
    [BigUint64Array.of(0n, 2n ** 24n - 1n)],
    [new BigInt64Array(0)],
  ])('converts %o', async (data) => {
    const values = Array.from(data as ArrayLike<unknown>, Number);
    for (const dtype of ['int32', 'float32', 'float64'] as const) {
      expect(await uploaded(data, dtype)).toEqual(values);
      expect(await uploaded({ data, shape: [1, data.length] }, dtype)).toEqual([values]);
    }
  });

  it('takes them with n, strides and labels', async () => {
    const data = Int16Array.of(1, 2, 3, 4);
    expect(await uploaded(data, 'float16', 2)).toEqual([
      [
        [1, 2],
        [3, 4],
      ],
    ]);
    expect(await uploaded(ndarray(data, [2, 2]).pick(null, 1), 'int32')).toEqual([2, 4]);
    const ids = { data: BigInt64Array.of(5n), dims: [1], type: 'int64' };
    expect(await uploaded(ids, 'int32')).toEqual([5]);
    const mislabelled = uploaded({ data, shape: [4], dtype: 'bfloat16' }, 'float32');
    await expect(mislabelled).rejects.toEqual(failure('ERR_DTYPE', /Int16Array/));
  });

  it('takes a Uint16Array for float16 as its label says, and a bare one as bits', async () => {
    const data = Uint16Array.of(0x3c00);
    expect(await uploaded(data, 'float16')).toEqual([1]);
    expect(await uploaded({ data, shape: [], dtype: 'float16' }, 'float32')).toBe(1);
    expect(await uploaded({ data, shape: [], dtype: 'uint16' }, 'float16')).toBe(0x3c00);
    const unlabelled = uploaded({ data, shape: [] }, 'float16');
    await expect(unlabelled).rejects.toEqual(failure('ERR_DTYPE', /Uint16Array/));
  });

  it.each([
    ['float64', 2n ** 60n, 2n ** 53n + 1n],
    ['float32', 2n ** 40n, 2n ** 24n + 1n],
    ['float16', 65504n, 65536n],
    ['int32', 2n ** 31n - 1n, 2n ** 31n],
  ] as const)('takes into %s only 64-bit values that fit exactly', async (dtype, fits, other) => {
    expect(await uploaded(BigInt64Array.of(-fits), dtype)).toEqual([-Number(fits)]);
    await expect(uploaded(BigUint64Array.of(fits, other), dtype)).rejects.toEqual(
      failure('ERR_DTYPE', new RegExp(`element \\[1\\] of host.+${other}n`)),
    );
  });

  it('refuses what int32 cannot hold, and any of them without a dtype', async () => {
    await expect(uploaded(Uint32Array.of(2 ** 31), 'int32')).rejects.toEqual(
      failure('ERR_DTYPE', /32-bit integer.+2147483648/),
    );
    await expect((await openDevice(id)).upload(Int8Array.of(1) as never)).rejects.toEqual(
      failure('ERR_DTYPE', /Int8Array.+with a dtype/),
    );
  });
});
