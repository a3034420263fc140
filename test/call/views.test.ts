// Arrays and views of other libraries, whose field is `strides`, as operands and as `out`.
import stdlib from '@stdlib/ndarray-base-ctor';
import * as np from 'numpy-ts';
import { describe, expect, it } from 'vitest';

import { matmul, matmulSync, openDevice, type HostArray } from '../../lib/index.js';
import { describeOperations } from '../operations.js';
import { collect } from '../support/collect.js';
import { describeDevices } from '../support/devices.js';
import { forms } from '../support/forms.js';
import { dtypeOf } from '../support/row.js';
import { failure } from '../support/samples.js';
import { expectSame, has, mapValues, Trial } from '../support/trial.js';
import { whileHeld } from '../support/watched.js';

const SQUARE = [
  [1, 2],
  [3, 4],
];

/** 0 to 23 in the shape [2, 3, 4]. */
const counted = () => np.arange(24).astype('float64').reshape(2, 3, 4);

async function asRead(value: unknown): Promise<{ shape: number[]; values: number[] }> {
  using tensor = await (await openDevice('cpu')).upload(value as HostArray);
  const { data, shape } = await tensor.read();
  return { shape, values: [...data] };
}

describe('a view of numpy-ts', () => {
  it.each<[string, (a: np.NDArray) => np.NDArray]>([
    ['whole', (a) => a],
    ['transposed', (a) => a.T],
    ['with two axes swapped', (a) => a.swapaxes(1, 2)],
    ['of the first member', (a) => a.slice('0:1')],
    ['of the last member', (a) => a.slice('1')],
    ['of an inner block', (a) => a.slice(':', '1:', '1:3')],
    ['with gaps', (a) => a.slice(':', '::2', '1::2')],
    ['reversed', (a) => a.slice('::-1', ':', '::-1')],
    ['flipped', (a) => np.flip(a, 1)],
    ['of a diagonal', (a) => np.diagonal(a.slice('1'))],
    ['broadcast to the size of its data', (a) => np.broadcast_to(a.slice('1', '2'), [6, 4])],
  ])('%s has the elements that numpy-ts sees', async (_, viewOf) => {
    const view = viewOf(counted());
    const values = (view.toArray() as number[]).flat(3);
    expect(await asRead(view)).toEqual({ shape: [...view.shape], values });
  });

  // numpy-ts reuses an array's memory once the array is garbage, even if its `data` is not.
  it('keeps its memory while a call waits, though nothing else holds it', async () => {
    const device = await openDevice('cpu');
    const filled = (value: number) => np.full([64], value, 'float64');
    let call: Promise<HostArray> | undefined;
    await whileHeld(device, async () => {
      call = matmul(filled(1), filled(2), { device });
      await collect();
      for (let turn = 0; turn < 5000; turn++) filled(7);
    });
    expect((await call)?.data).toEqual(Float64Array.of(128));
  });
});

describe('an ndarray of stdlib', () => {
  const numbers = Array.from({ length: 12 }, (_, at) => at);

  it.each<[string, number[], number[], number, 'row-major' | 'column-major']>([
    ['row-major', [3, 4], [4, 1], 0, 'row-major'],
    ['column-major', [3, 4], [1, 3], 0, 'column-major'],
    ['transposed', [4, 3], [1, 4], 0, 'row-major'],
    ['flipped', [3, 4], [-4, -1], 11, 'row-major'],
    ['of the first rows', [2, 4], [4, 1], 0, 'row-major'],
    ['of an inner block', [2, 2], [1, 3], 4, 'column-major'],
    ['of the first element', [], [0], 0, 'row-major'],
    ['of a later element', [], [0], 5, 'row-major'],
    ['of nothing', [0, 4], [4, 1], 12, 'row-major'],
  ])('%s has the elements that stdlib sees', async (_, shape, strides, offset, order) => {
    const buffers = [
      ['float32', Float32Array.from(numbers)],
      ['generic', numbers],
    ] as const;
    for (const [dtype, data] of buffers) {
      const view = stdlib(dtype, data, shape, strides, offset, order);
      const [rows, columns] = shape.length > 0 ? shape : [1, 1];
      const values = Array.from({ length: rows * columns }, (_, at) =>
        shape.length > 0 ? view.get(Math.floor(at / columns), at % columns) : view.get(),
      );
      expect(await asRead(view)).toEqual({ shape, values });
    }
  });
});

describe('an object with strides', () => {
  const data = Float64Array.of(1, 2, 3, 4, 5, 6);
  const [byRows, byColumns] = [[...data], [1, 3, 5, 2, 4, 6]];

  it.each<[string, object, number[]]>([
    ['in elements', { strides: [1, 2] }, byColumns],
    ['in bytes', { strides: [24, 8] }, byRows],
    ['in bytes, column-major', { strides: [8, 16], offset: 0 }, byColumns],
    ['of all axes but the last', { strides: [3] }, byRows],
    ['of null', { strides: null }, byRows],
    ['that only its order gives', { order: 'column-major' }, byColumns],
    ['and an object as its label', { strides: [3, 1], dtype: new String('float64') }, byRows],
  ])('%s is read so', async (_, fields, values) => {
    expect(await asRead({ data, shape: [2, 3], ...fields })).toEqual({ shape: [2, 3], values });
  });

  it.each<[string, object, RegExp]>([
    ['a part of its data, but has no offset', { strides: [3, 1] }, /with an offset/],
    ['a flipped view, but has no offset', { strides: [-3, 1] }, /indices -3 to 1/],
    ['a part of its data in bytes', { strides: [24, 8], offset: 1 }, /strides in elements/],
    ['too few axes', { strides: [1] }, /\.strides to be 2 integers/],
    ['fractions', { strides: [1.5, 1] }, /\.strides to be 2 integers/],
    ['a negative offset', { strides: [2, 1], storage: { offset: -1 } }, /\.offset/],
  ])('that describes %s is refused', async (_, fields, message) => {
    const call = asRead({ data, shape: [2, 2], ...fields });
    await expect(call).rejects.toEqual(failure('ERR_SHAPE', message));
  });

  it('that has very many rows of nothing is read at once', async () => {
    const shape = [2 ** 40, 0];
    for (const fields of [{}, { strides: [1, 1] }]) {
      expect(await asRead({ data: [], shape, ...fields })).toEqual({ shape, values: [] });
    }
    await expect(asRead([[], [1]])).rejects.toEqual(failure('ERR_SHAPE', /\[1\]/));
  });
});

describeDevices('views in a product', (device) => {
  it('give AᵀA for a.T and a', async () => {
    const a = np.array(SQUARE);
    expect([...(await matmul(a.T, a, { device })).data]).toEqual([10, 14, 14, 20]);
  });

  it('may be out where they are contiguous, which leaves the rest of their array alone', () => {
    const whole = np.zeros([3, 2, 2]);
    matmulSync(SQUARE, SQUARE, { device, out: whole.slice('1') });
    const out = stdlib('float64', whole.data, [2, 2], [2, 1], 8, 'row-major');
    matmulSync(SQUARE, SQUARE, { device, out, alpha: 2 });
    expect([...whole.data]).toEqual([0, 0, 0, 0, 7, 10, 15, 22, 14, 20, 30, 44]);
  });

  it('are refused as out where they are not, and nothing is written', async () => {
    const [square, wide] = [np.zeros([2, 2]), np.zeros([2, 3])];
    const columnMajor = stdlib('float64', square.data, [2, 2], [1, 2], 0, 'column-major');
    for (const out of [square.T, np.flip(square, 0), wide.slice(':', '1:'), columnMajor]) {
      const call = matmul(SQUARE, SQUARE, { device, out });
      await expect(call).rejects.toEqual(failure('ERR_OPTION', /contiguous/));
    }
    expect(new Set([...square.data, ...wide.data])).toEqual(new Set([0]));
  });

  it('are read before an out that shares their memory is written', async () => {
    const a = np.array(SQUARE);
    await matmul(a.T, SQUARE, { device, out: a });
    expect([...a.data]).toEqual([10, 14, 14, 20]);
  });
});

/** The same elements, behind a reversed and transposed view of each library. */
const disguises = {
  'numpy-ts'(array: HostArray): unknown {
    const plain = np.zeros(array.shape, dtypeOf(array) as 'float32');
    (plain.data as Float32Array).set(array.data);
    return np.flip(np.flip(plain.T, 0).copy(), 0).T;
  },
  stdlib(array: HostArray): unknown {
    const { data, shape, stride, offset } = forms.scattered(array as never) as never;
    return stdlib(dtypeOf(array) as 'float32', data, shape, stride, offset, 'column-major');
  },
};

describeOperations('views as operands of', ['function'], (row, id) => {
  it.each(['numpy-ts', 'stdlib'] as const)('give the bits of plain copies: %s', async (library) => {
    const trial = await Trial.open(row, id, { batch: [2, 3], n: 5, variant: 1 });
    const { operands, weights = {} } = trial.sample;
    const views = mapValues({ ...operands, ...weights }, (array) =>
      'bytes' in array ? array : disguises[library](array),
    );
    expectSame(await trial.call(views), await trial.plain());
    if (has(row, 'tensors')) {
      const uploaded = await trial.upload(mapValues(operands, disguises[library]) as never);
      expectSame(uploaded, operands);
    }
  });
});
