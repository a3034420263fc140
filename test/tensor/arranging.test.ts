// Picking, permuting and joining on the shapes that reach each path, and what they refuse.
import { beforeAll, expect, test } from 'vitest';

import { openDevice, type Device, type Shape, type Tensor } from '../../lib/index.js';
import { element, expectClose, expectRefusal, put, putShifted } from '../support/arrays.js';
import { sample, tabulate, valuesOf, vector } from '../support/arrays.js';
import { describeDevices, describeGpu } from '../support/devices.js';
import { failure } from '../support/samples.js';

const SIZES = ['float16', 'float32', 'float64'] as const;

describeDevices('picking and arranging', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  const indicesBelow = (length: number, shape: Shape) =>
    tabulate(shape, (_, index) => ((index * 7919) % (2 * length)) - length);
  const ints = (...values: number[]) => put(device, vector(...values), 'int32');

  test.each([
    [1, 50, 64, 300],
    [3, 9, 6, 401],
    [5, 11, 7, 30],
    [40, 33, 1, 77],
    [1, 1, 20000, 2],
  ])('take from %i x %i x %i', async (before, length, after, count) => {
    const [a, picks] = [sample([before, length, after]), indicesBelow(length, [count])];
    const expected = tabulate([before, count, after], ([i, j, k]) =>
      element(a, [i, (picks.values[j] + length) % length, k]),
    );
    const indices = await put(device, picks, 'int32');
    for (const dtype of SIZES) {
      for (const shift of [0, 1]) {
        const x = await putShifted(device, a, dtype, shift);
        expectClose(x.take(indices, { axis: 1 }), expected);
      }
    }
  });

  test.each([
    [[30, 9, 20], [30, 40, 20], 1],
    [[30, 9, 8], [1, 70, 1], 1],
    [[1, 5, 300], [40, 5, 3], 2],
  ])('takeAlong from %j by %j', async (shape, own, axis) => {
    const [a, picks] = [sample(shape), indicesBelow(shape[axis], own)];
    const result = shape.map((size, at) => (at === axis ? own[at] : Math.max(size, own[at])));
    const expected = tabulate(result, (at) =>
      element(a, at.with(axis, element(picks, at) + shape[axis])),
    );
    const [x, indices] = [await put(device, a, 'float32'), await put(device, picks, 'int32')];
    expectClose(x.takeAlong(indices, { axis }), expected);
  });

  test('takeAlong takes the indices of topK, from either end', async () => {
    for (const dtype of SIZES) {
      const x = await put(device, vector(3, NaN, -Infinity, 3, 0, Infinity, -1), dtype);
      const { values, indices } = x.topK(7, { largest: false });
      expect(valuesOf(indices)).toEqual([2, 6, 4, 0, 3, 5, 1]);
      expect(valuesOf(x.takeAlong(indices))).toEqual(valuesOf(values));
    }
    const long = device.arange(3000, 0, { step: -1, dtype: 'int32' });
    expect(valuesOf(long.topK(2, { largest: false }).indices)).toEqual([2999, 2998]);
    const most = await ints(2 ** 31 - 1, -(2 ** 31), 2 ** 31 - 1);
    expect(valuesOf(most.topK(3, { largest: false }).indices)).toEqual([1, 0, 2]);
  });

  test('an index out of range fails the read of all that depends on it, and no more', async () => {
    const x = await put(device, sample([4, 8]), 'float32');
    const outOfRange = failure('ERR_SHAPE', /indices to be from -4 to 3/);
    for (const bad of [4, -5, 2 ** 31 - 1, -(2 ** 31)]) {
      const indices = await ints(0, bad, 1);
      await expect(x.take(indices).sum().read()).rejects.toEqual(outOfRange);
      const along = x.takeAlong(indices.reshape([3, 1]), { axis: 0 });
      await expect(along.read()).rejects.toEqual(outOfRange);
    }
    const indices = await ints(9);
    using graph = device.capture(() => x.take(indices));
    await graph.replay();
    await expect(graph.outputs.read()).rejects.toEqual(outOfRange);
    // Of many pieces, which take several launches, the first one's failure stays.
    const pieces = [graph.outputs, ...new Array<Tensor>(20).fill(x)];
    await expect(device.concat(pieces).read()).rejects.toEqual(outOfRange);
    await indices.write(Int32Array.of(-1));
    await graph.replay();
    expect(valuesOf(graph.outputs)).toEqual(valuesOf(x).slice(24));
  });

  test.each([
    [
      [70, 3, 67],
      [2, 1, 0],
    ],
    [
      [130, 2, 200],
      [2, 1, 0],
    ],
    [
      [40, 50, 3],
      [1, 0, 2],
    ],
    [
      [9, 20, 32],
      [1, 0, 2],
    ],
    [
      [2, 3, 4101],
      [1, 0, 2],
    ],
    [
      [300, 3, 5, 7],
      [0, 3, 2, 1],
    ],
    [
      [5, 4, 3, 7, 6, 2, 3, 2],
      [7, 5, 3, 1, 6, 4, 2, 0],
    ],
  ])('permute of %j by %j', async (shape, axes) => {
    const a = sample(shape);
    const expected = tabulate(
      axes.map((axis) => shape[axis]),
      (at) =>
        element(
          a,
          shape.map((_, axis) => at[axes.indexOf(axis)]),
        ),
    );
    for (const dtype of SIZES)
      expectClose((await putShifted(device, a, dtype, 1)).permute(axes), expected);
  });

  test('moving int32 keeps the bits that would be NaNs and subnormals in a float', async () => {
    const values = [-1, 1, 0x7f800001, -(2 ** 31), 2 ** 24 + 1, 0x7fffffff];
    const x = (await ints(...values)).reshape([2, 1, 3]);
    expect(valuesOf(x.permute([2, 1, 0]).permute([2, 1, 0]))).toEqual(values);
    expect(valuesOf(x.windows(3, { axis: 2 }).triu())).toEqual(values);
  });

  test.each([
    [1, [20000, 8, 4096]],
    [700, [3, 1]],
    [33, [8, 0, 24, 16]],
    [9, [2, 1, 5, 1, 1, 7, 3, 2, 2, 40, 1, 0, 6, 1, 1, 9]],
  ])('concat of %i rows of %j', async (rows, widths) => {
    const pieces = widths.map((width, at) => sample([rows, width], at + 1));
    const columns = widths.flatMap((width, at) => Array.from({ length: width }, (_, j) => [at, j]));
    const expected = tabulate([rows, columns.length], ([i, j]) =>
      element(pieces[columns[j][0]], [i, columns[j][1]]),
    );
    for (const dtype of SIZES) {
      for (const shift of [0, 1]) {
        const tensors = await Promise.all(
          pieces.map((one) => putShifted(device, one, dtype, shift)),
        );
        expectClose(device.concat(tensors, { axis: 1 }), expected);
      }
    }
  });

  test('joined floats take the widest type, and fill an out', () => {
    const out = device.zeros([2, 2], { dtype: 'float64' });
    const pieces = [
      device.full([2], 0.5, { dtype: 'float16' }),
      device.full([2], 0.1, { dtype: 'float64' }),
    ];
    expect(device.stack<'float16' | 'float64'>(pieces, { axis: 1, out })).toBe(out);
    expect(valuesOf(out)).toEqual([0.5, 0.1, 0.5, 0.1]);
  });

  test('tril works in place', () => {
    const x = device.ones([3, 3]);
    expect(valuesOf(x.tril(0, { out: x }))).toEqual([1, 0, 0, 1, 1, 0, 1, 1, 1]);
  });

  test('what does not fit is refused at once', async () => {
    const [x, indices] = [device.zeros([2, 3]), await ints(0, 1)];
    const refusals: [() => unknown, string, RegExp][] = [
      [() => x.take([0] as never), 'ERR_OPTION', /int32 tensor .*upload/],
      [() => x.take(x), 'ERR_DTYPE', /indices.*int32.*astype/],
      [() => x.take(indices, { axis: 2 }), 'ERR_SHAPE', /axis.*-2 to 1/],
      [() => x.sum().take(indices), 'ERR_SHAPE', /rank 0/],
      [() => x.slice(0, 0).take(indices), 'ERR_SHAPE', /axis 0.*empty/],
      [() => x.take(indices, { out: x }), 'ERR_OPTION', /out/],
      [() => x.takeAlong(indices), 'ERR_SHAPE', /indices.*rank 2/],
      [() => x.takeAlong(indices.reshape([1, 2]), { axis: 0 }), 'ERR_SHAPE', /broadcast/],
      [() => x.tril(0.5), 'ERR_OPTION', /k to be an integer/],
      [() => indices.triu(), 'ERR_SHAPE', /rank 2/],
      [() => x.permute([0]), 'ERR_SHAPE', /all 2 axes/],
      [() => x.permute([1, -1]), 'ERR_SHAPE', /all 2 axes/],
      [() => x.windows(3), 'ERR_SHAPE', /size.*0 to 2/],
      [() => x.windows(1, { step: 0 }), 'ERR_OPTION', /step/],
      [() => device.concat([]), 'ERR_OPTION', /one tensor or more/],
      [() => device.concat([x, 1 as never]), 'ERR_OPTION', /tensors\[1\]/],
      [() => device.concat([x, x.transpose()]), 'ERR_SHAPE', /tensors\[1\].*except on axis 0/],
      [() => device.concat([x, x.reshape([2, 3, 1])]), 'ERR_SHAPE', /tensors\[1\]/],
      [() => device.concat<'float32' | 'int32'>([x, x.astype('int32')]), 'ERR_DTYPE', /astype/],
      [() => device.concat([x], { out: x }), 'ERR_OPTION', /out/],
      [() => device.stack([x, x.slice(1)]), 'ERR_SHAPE', /tensors\[1\]/],
      [() => device.stack([x], { axis: 3 }), 'ERR_SHAPE', /-3 to 2/],
    ];
    for (const [call, code, message] of refusals) expectRefusal(call, code, message);
  });
});

describeGpu('very many elements', () => {
  test('of tril have columns that float32 cannot tell apart', async () => {
    const row = (await openDevice('cuda')).ones([1, 2 ** 24 + 4]);
    expect(
      valuesOf(
        row
          .triu(2 ** 24 + 1)
          .reshape([-1])
          .slice(-5),
      ),
    ).toEqual([0, 0, 1, 1, 1]);
  });

  test('are picked and joined', async ({ skip }) => {
    const device = await openDevice('cuda');
    skip(device.facts.totalMemory < 10 * 2 ** 30);
    const [width, dtype] = [2 ** 15 + 1, 'float16'] as const;
    const sums = device.scope(() => {
      const x = device.rand([5, width], { dtype, seed: 1 });
      const indices = device.rand([width], { seed: 2 }).mul(5).astype('int32');
      const taken = x.take(indices);
      const ends = (all: Tensor) => all.reshape([-1]).slice(-2 * width);
      const expected = ends(x.take(indices.slice(-2)));
      const flat = taken.reshape([-1]);
      const joined = device.concat([flat.slice(0, 1), flat]);
      const wide = device.concat([taken, taken.slice(0, 2, { axis: 1 })], { axis: 1 });
      const results = [taken, joined, wide.slice(-2).slice(0, width, { axis: 1 })];
      return device.stack(results.map((all) => ends(all).ne(expected).sum()));
    });
    expect(valuesOf(sums)).toEqual([0, 0, 0]);
  });
});
