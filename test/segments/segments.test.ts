// segmentSum, segmentGram and segmentEquations: their sums, bits, types and refusals.
import { beforeAll, describe, expect, test } from 'vitest';

import { openDevice, type Device, type HostArray, type Tensor } from '../../lib/index.js';
import { resetPeak } from '../../lib/internal.js';
import { expectRefusal, put, putShifted, valuesOf, vector } from '../support/arrays.js';
import { describeDevices, describeGpu, floatTypes } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';
import { describeLevels, expectRight } from '../support/levels.js';
import { dtypeOf } from '../support/row.js';
import { failure } from '../support/samples.js';
import { under } from '../support/switched.js';
import { faultOf, nameOf, type Problem, problemOf, type Recipe, RECIPES } from './oracle.js';

/** Every operand lies `shift` elements past an aligned address. */
async function placed(device: Device, problem: Problem, shift: number) {
  const place = (host: HostArray) =>
    putShifted(device, { shape: host.shape, values: [...host.data] }, dtypeOf(host), shift);
  const options: Record<string, Tensor> = {};
  for (const [key, host] of Object.entries(problem.options)) options[key] = await place(host);
  return { x: await place(problem.x), offsets: await place(problem.offsets), options };
}

/** With a shift, so does `out`, which starts as NaN. */
async function resultOf(device: Device, problem: Problem, shift = 0): Promise<HostArray> {
  const { x, offsets, options } = await placed(device, problem, shift);
  if (shift === 0) return x[problem.method](offsets, options).read();
  const { shape, dtype } = x[problem.method](offsets, options);
  const whole = device.full([shape.reduce((a, b) => a * b) + 2], NaN, { dtype });
  const out = whole.slice(1, -1).reshape(shape);
  expect(x[problem.method](offsets, { ...options, out })).toBe(out);
  expect([valuesOf(whole.slice(0, 1)), valuesOf(whole.slice(-1))]).toEqual([[NaN], [NaN]]);
  return out.read();
}

describeDevices('sums over groups', (id) => {
  let device: Device;
  beforeAll(async () => void (device = await openDevice(id)));

  const ints = (...values: number[]) => put(device, vector(...values), 'int32');
  const expectSums = async (problem: Problem) =>
    expect(faultOf(problem, await resultOf(device, problem))).toBeUndefined();

  test('gives the sums worked by hand', async () => {
    const x = await device.upload({ data: [1, 2, 3, 4, 5, 6], shape: [3, 2] });
    const offsets = await ints(0, 2, 2, 3);
    const [weights, other] = [await device.upload([2, -1, 10]), await device.upload([1, 1, 3])];
    const indices = await ints(2, 0, -2);
    expect(valuesOf(x.segmentSum(offsets))).toEqual([4, 6, 0, 0, 5, 6]);
    expect(valuesOf(x.segmentSum(offsets, { weights, indices }))).toEqual([9, 10, 0, 0, 30, 40]);
    expect(valuesOf(x.segmentGram(offsets))).toEqual([10, 14, 14, 20, 0, 0, 0, 0, 25, 30, 30, 36]);
    const out = { b: device.full([3, 2], NaN, { dtype: 'float64' }) };
    const { a, b } = x.segmentEquations(offsets, other, { ridge: 0.5, out });
    expect(valuesOf(a)).toEqual([10.5, 14, 14, 20.5, 0.5, 0, 0, 0.5, 25.5, 30, 30, 36.5]);
    expect([b === out.b, b.shape, valuesOf(b)]).toEqual([true, [3, 2], [4, 6, 0, 0, 15, 18]]);
    const all = x.segmentGram(offsets, { other, weights, indices });
    expect([all.shape, valuesOf(all)]).toEqual([
      [3, 2],
      [9, 10, 0, 0, 90, 120],
    ]);
  });

  describe.each(floatTypes)('in %s', (dtype) => {
    test.each(RECIPES.map((recipe) => [nameOf(recipe), recipe] as const))(
      '%s is right, with the same bits at any address',
      async (_, recipe) => {
        const problem = problemOf(recipe, dtype);
        const result = await resultOf(device, problem);
        expect(faultOf(problem, result)).toBeUndefined();
        expect(bytesOf(await resultOf(device, problem, 1)).equals(bytesOf(result))).toBe(true);
      },
    );

    test.each(id === 'cuda' ? [true, false] : [true])(
      'segmentEquations has the bits of segmentGram, but for the ridge (tensor cores: %s)',
      async (tensorCores) => {
        for (const recipe of RECIPES) {
          if (recipe.method !== 'segmentGram' || recipe.other) continue;
          const problem = problemOf({ ...recipe, other: 1 }, dtype);
          const { x, offsets, options } = await placed(device, problem, recipe.width % 2);
          const { other, ...rest } = options;
          const y = other.reshape([-1]);
          const [plain, ridged, gram] = await under({ tensorCores }, () => [
            x.segmentEquations(offsets, y, rest),
            x.segmentEquations(offsets, y, { ...rest, ridge: 3 }),
            x.segmentGram(offsets, rest),
          ]);
          expect(faultOf(problem, await ridged.b.read()), nameOf(recipe)).toBeUndefined();
          expect(await plain.a.ne(gram).sum().item(), nameOf(recipe)).toBe(0);
          const miss = ridged.a.sub(gram.addDiagonal(3)).abs();
          expect(await miss.tril(-1).add(miss.triu(1)).max().item()).toBe(0);
          expect(await miss.max().item(), nameOf(recipe)).toBeLessThan(1e-3);
        }
      },
    );

    test.each<Recipe>([
      { method: 'segmentGram', lengths: [20, 700, 9, 40], width: 20 },
      { method: 'segmentGram', lengths: [20, 700, 9, 40], width: 5, other: 3, weights: true },
      { method: 'segmentSum', lengths: [20, 700, 9, 40], width: 8 },
    ])('keeps NaN and Inf to their own elements: $method of width $width', async (recipe) => {
      const problem = problemOf(recipe, dtype);
      const { data } = problem.x;
      data.fill(NaN, 0, 3 * recipe.width).fill(NaN, -3 * recipe.width); // They are in no group.
      data[650 * recipe.width + 1] = Infinity;
      data[725 * recipe.width + 4] = NaN;
      await expectSums(problem);
    });

    test('keeps its bound where entries differ widely in scale', async () => {
      const far = dtype === 'float32' ? 1e36 : 1e300;
      const recipe: Recipe = { method: 'segmentGram', lengths: [40, 3], width: 6, other: 6 };
      const problem = problemOf(recipe, dtype);
      problem.x.data.forEach((value, at, data) => (data[at] = (value / far) * 10 ** (at % 6)));
      problem.options.other?.data.forEach((value, at, data) => (data[at] = value * far));
      await expectSums(problem);
    });

    test.each(['segmentGram', 'segmentSum'] as const)(
      '%s of many equal terms does not drift',
      async (method) => {
        const problem = problemOf({ method, lengths: [255, 1000, 70_000], width: 2 }, dtype);
        problem.x.data.fill(0.7);
        await expectSums(problem);
      },
    );
  });

  test('takes vectors, further axes, and nothing at all', async () => {
    const offsets = await ints(0, 1, 4);
    const line = device.arange(4);
    expect(await line.segmentGram(offsets).toArray()).toEqual([0, 14]);
    expect(line.segmentGram(offsets, { other: device.ones([4, 3]) }).shape).toEqual([2, 3]);
    const summed = device.ones([4, 2, 3]).segmentSum(offsets);
    expect([summed.shape, valuesOf(summed).at(-1)]).toEqual([[2, 2, 3], 3]);
    expect((await line.segmentSum(await ints(2)).read()).shape).toEqual([0]);
    expect((await device.ones([4, 0]).segmentGram(offsets).read()).shape).toEqual([2, 0, 0]);
    const [none, empty] = [device.ones([0, 2]), await ints(0, 0)];
    expect(valuesOf(none.segmentGram(empty))).toEqual([0, 0, 0, 0]);
    expect(valuesOf(none.segmentGram(empty, { other: none }))).toEqual([0, 0, 0, 0]);
    expect(valuesOf(none.segmentEquations(empty, device.ones([0])).b)).toEqual([0, 0]);
    expect(valuesOf(none.segmentSum(empty, { indices: await ints() }))).toEqual([0, 0]);
  });

  test('sums in the widest type, float16 in float32', async () => {
    const offsets = await ints(0, 3000);
    const halves = device.full([3000], 100, { dtype: 'float16' });
    expect(await halves.segmentSum(offsets).read()).toMatchObject({ data: Float32Array.of(3e5) });
    const weights = device.full([3000], 1 + 2 ** -30, { dtype: 'float64' });
    expect(await halves.segmentGram(offsets, { weights }).item()).toBe(3e7 * (1 + 2 ** -30));
  });

  test('sums int32 exactly, and saturates as sum does', async () => {
    const most = 2 ** 31 - 1;
    const x = await ints(most, most, -most, 5, most, 1, -most, -most);
    const sums = x.segmentSum(await ints(0, 3, 4, 6, 8));
    expect([sums.dtype, valuesOf(sums)]).toEqual(['int32', [most, 5, most, -most - 1]]);
  });

  test('fails the read for a bad offset or index, and no other', async () => {
    const x = device.ones([3000, 9]);
    const refused = failure('ERR_SHAPE', /offsets to lie from 0 to 3000/);
    for (const bad of [
      [0, 2000, 1000, 3000],
      [0, 3001],
      [-1, 5],
      [0, 3000, 0, 3000],
      [0, 2 ** 31 - 1, -(2 ** 31), 7],
    ]) {
      const offsets = await ints(...bad);
      await expect(x.segmentSum(offsets).read()).rejects.toEqual(refused);
      await expect(x.segmentGram(offsets).sum().read()).rejects.toEqual(refused);
      await expect(x.segmentEquations(offsets, x.sum(1)).b.read()).rejects.toEqual(refused);
    }
    const offsets = await ints(0, 1, 3);
    for (const bad of [3000, -3001, 2 ** 31 - 1, -(2 ** 31)]) {
      const indices = await ints(0, bad, 1);
      const stray = failure('ERR_SHAPE', /indices to be in range for the 3000 rows/);
      await expect(x.segmentSum(offsets, { indices }).read()).rejects.toEqual(stray);
      await expect(x.segmentGram(offsets, { indices }).read()).rejects.toEqual(stray);
    }
    expect(await x.segmentSum(offsets).sum().item()).toBe(27);
  });

  test('a graph follows the offsets of each replay', async () => {
    const [x, offsets] = [device.ones([5000, 2]), await ints(0, 1, 5000)];
    using graph = device.capture(() => [x.segmentGram(offsets), x.segmentSum(offsets)]);
    const firsts = () => graph.outputs.map((sums) => valuesOf(sums)[0]);
    await graph.replay();
    expect(firsts()).toEqual([1, 1]);
    await offsets.write(Int32Array.of(0, 5001, 5000));
    await graph.replay();
    await expect(graph.outputs[0].read()).rejects.toEqual(failure('ERR_SHAPE'));
    await offsets.write(Int32Array.of(3, 4500, 4500));
    await graph.replay();
    expect(firsts()).toEqual([4497, 4497]);
  });

  test('neither pads nor gathers', async () => {
    const [rows, width] = [60_000, 32];
    const [x, indices] = [device.ones([10, width]), device.zeros([rows], { dtype: 'int32' })];
    const offsets = await ints(0, 1, 2, 3, rows);
    await resetPeak(device);
    const before = device.memory().live;
    expect(await x.segmentGram(offsets, { indices }).max().item()).toBe(rows - 3);
    const ofThreads = device.facts.threads * 2 ** 17;
    expect(device.memory().peak - before).toBeLessThan((rows * width * 4) / 8 + ofThreads);
  });

  test('refuses operands that do not fit', async () => {
    const [x, offsets] = [device.ones([4, 2]), await ints(0, 4)];
    const three = device.ones([3]);
    const refusals: [() => unknown, string, RegExp][] = [
      [() => x.segmentSum(three), 'ERR_DTYPE', /offsets/],
      [() => x.segmentSum([0, 4]), 'ERR_OPTION', /offsets/],
      [() => x.segmentSum(offsets.slice(0, 0)), 'ERR_SHAPE', /at least one element/],
      [() => x.segmentSum(offsets.reshape([1, 2])), 'ERR_SHAPE', /offsets/],
      [() => x.segmentSum(offsets, { other: x }), 'ERR_OPTION', /other/],
      [() => x.segmentSum(offsets, { weights: three }), 'ERR_SHAPE', /weights.* 4 rows/],
      [() => x.segmentSum(offsets, { indices: three }), 'ERR_DTYPE', /indices/],
      [() => x.segmentGram(offsets, { indices: offsets, other: x }), 'ERR_SHAPE', /each index/],
      [() => x.reshape([4, 1, 2]).segmentGram(offsets), 'ERR_SHAPE', /\[rows, d\]/],
      [() => x.segmentEquations(offsets, three), 'ERR_SHAPE', /y.* 4 rows/],
      [() => x.segmentEquations(offsets, x), 'ERR_SHAPE', /y.*\[rows\]/],
      [() => three.segmentEquations(offsets, three), 'ERR_SHAPE', /\[rows, d\]/],
      [() => x.segmentEquations(offsets, x.sum(1), { ridge: -1 }), 'ERR_OPTION', /ridge/],
      [() => x.sum().segmentSum(offsets), 'ERR_SHAPE', /\[rows, \.\.\.\]/],
      [() => offsets.segmentGram(offsets), 'ERR_DTYPE', /int32/],
      [() => x.segmentSum(offsets, { out: x.slice(0, 1) }), 'ERR_OPTION', /out/],
    ];
    for (const refusal of refusals) expectRefusal(...refusal);
  });
});

describeGpu('sums over groups', () => {
  test.each(floatTypes)('are right without tensor cores, in %s', async (dtype) => {
    const device = await openDevice('cuda');
    for (const recipe of RECIPES.filter(({ method }) => method === 'segmentGram')) {
      const problem = problemOf(recipe, dtype);
      const result = await under({ tensorCores: false }, () => resultOf(device, problem));
      expect(faultOf(problem, result), nameOf(recipe)).toBeUndefined();
    }
  });

  test('count every row of a group of millions once', async () => {
    const device = await openDevice('cuda');
    const rows = 12_000_003;
    const offsets = await device.upload(Int32Array.of(0, 5, rows - 1, rows));
    using indices = device.zeros([rows], { dtype: 'int32' });
    using weights = device.arange(rows, undefined, { dtype: 'float64' });
    for (const [method, width] of [
      ['segmentGram', 24],
      ['segmentSum', 128],
    ] as const) {
      const sums = device.ones([1, width])[method](offsets, { indices, weights }).reshape([3, -1]);
      const exact = [10, ((rows - 1) * (rows - 2)) / 2 - 10, rows - 1];
      expect([valuesOf(sums.min(1)), valuesOf(sums.max(1))]).toEqual([exact, exact]);
    }
  });
});

describeLevels('sums over groups', (simd) => {
  test('are right, with the same bits on any number of threads', () => {
    const calls = RECIPES.map((recipe, at) => {
      const problem = problemOf(recipe, floatTypes[(at + simd.length) % 2]);
      const { method, x, offsets, options } = problem;
      const judge = (result: HostArray) => faultOf(problem, result);
      return { name: nameOf(recipe), self: x, method, args: [offsets, options], judge };
    });
    expectRight(simd, calls);
  });
});
