// The router against float64, and what it takes and refuses.
import { expect, test } from 'vitest';

import { explain, moeRoute, moeRouteSync, openDevice } from '../../lib/index.js';
import type { HostArray, MoeRouteOptions } from '../../lib/index.js';
import { randomBlocks } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import { disposeAll, routerScores, uploadUnaligned } from '../support/layer-oracle.js';
import { randomArray } from '../support/linear-oracle.js';
import { failure, thrownBy } from '../support/samples.js';
import { expectRouting } from './rows.js';

function column(...values: number[]): HostArray<Float32Array> {
  return { data: Float32Array.from(values), shape: [values.length, 1] };
}

describeDevices('moeRoute', (id) => {
  test.for([
    [1, 2816, 128, 8],
    [1, 1, 1, 1],
    [3, 37, 5, 5],
    [4, 3101, 256, 32],
    [2, 67, 201, 7],
    [70, 100, 33, 32],
    [9, 64, 1027, 32],
    [2, 24, 4096, 3],
    [1100, 16, 9, 2],
  ])('%i tokens of %i, %i experts, top %i', async ([tokens, d, experts, topK]) => {
    const device = await openDevice(id);
    for (const [xType, routerType, scaleType] of [
      ['float32', 'float32', undefined],
      ['float16', 'float32', 'float32'],
      ['float32', 'float16', 'float16'],
    ] as const) {
      const x = randomArray([tokens, d], 1, xType, (row) => 10 ** ((row % 5) - 2));
      const router = randomArray([experts, d], 2, routerType, () => 2);
      const scale = scaleType && randomArray([d], 3, scaleType, () => 2);
      const eps = scale && 0.01;
      const scores = routerScores(x, router, eps, scale);
      const found = await moeRoute(x, router, { topK, eps, scale, device });
      expect(found.ids.shape).toEqual([tokens, topK]);
      expectRouting(found.ids, found.weights, scores, topK);

      const views = {
        x: await uploadUnaligned(device, x),
        router: await uploadUnaligned(device, router),
        scale: scale && (await uploadUnaligned(device, scale)),
      };
      const queued = views.x.moeRoute(views.router, { topK, eps, scale: views.scale });
      expectRouting(await queued.ids.read(), await queued.weights.read(), scores, topK);
      [views, queued].forEach(disposeAll);
    }
  });

  test.for([1, 70])(
    'without normalize takes the scores of %i tokens as they are',
    async (tokens) => {
      const [d, experts] = [100, 33];
      const x = randomArray([tokens, d], 1, 'float32', (row) => 1 + (row % 3));
      const router = randomArray([experts, d], 2, 'float32', () => 0.1);
      for (const scale of [undefined, randomArray([d], 3)]) {
        const scores = Array.from({ length: tokens }, (_, token) =>
          Array.from({ length: experts }, (_, expert) =>
            [...x.data.subarray(token * d, (token + 1) * d)].reduce(
              (sum, value, i) => sum + value * (scale?.data[i] ?? 1) * router.data[expert * d + i],
              0,
            ),
          ),
        );
        const found = await moeRoute(x, router, { topK: 4, normalize: false, scale, device: id });
        expectRouting(found.ids, found.weights, scores, 4);
      }
    },
  );

  test.for([40, 400])('ties %i experts apart go to the lower index', (apart) => {
    const length = 2.5 * apart + 30;
    const best = [7, apart + 7, 2 * apart + 7];
    const router = column(...Array.from({ length }, (_, at) => (best.includes(at) ? 2 : 1)));
    const { ids, weights } = moeRouteSync([[1], [0]], router, { topK: 5, device: id });
    expect([...ids.data]).toEqual([...best, 0, 1, 0, 1, 2, 3, 4]);
    for (const weight of weights.data.subarray(5)) expect(weight).toBeCloseTo(0.2, 6);
  });

  test.for([
    [[NaN, 1, NaN, -Infinity, 2], [4, 1, 3, 0], false],
    [[NaN, NaN, NaN, NaN, NaN], [0, 1, 2, 3], false],
    [[1, 2, 3, 4, NaN], [3, 2, 1, 0], false],
    [[0, Infinity, 1, Infinity, 2], [1, 3, 4, 2], false],
    [Array<number>(5).fill(-Infinity), [0, 1, 2, 3], false],
    [[-Infinity, 3e38, -Infinity, -3e38, -Infinity], [1, 3, 0, 2], true],
  ] as const)('scores %s give distinct ids', ([scores, expected, finite]) => {
    const { ids, weights } = moeRouteSync([1], column(...scores), { topK: 4, device: id });
    expect([...ids.data]).toEqual(expected);
    expect([...weights.data]).toEqual(finite ? [1, 0, 0, 0] : [NaN, NaN, NaN, NaN]);
  });

  test('takes any mix of operands, leading axes and `out`', async () => {
    const device = await openDevice(id);
    const [x, router] = [randomArray([2, 3, 20], 1), randomArray([6, 20], 2)];
    const expected = await moeRoute(x, router, { topK: 2, device });
    expect(expected.weights.shape).toEqual([2, 3, 2]);
    const out = { ids: new Int32Array(12), weights: new Float32Array(12) };
    const wide = { data: Float64Array.from(x.data), shape: x.shape };
    expect((await moeRoute(wide, router, { topK: 2, device, out })).ids.data).toBe(out.ids);
    expect(out).toEqual({ ids: expected.ids.data, weights: expected.weights.data });

    using tensor = await device.upload(x);
    for (const resident of [true, false]) {
      using uploaded = await device.uploadWeights(router, { resident });
      using ids = device.zeros([2, 3, 2], { dtype: 'int32' });
      expect(await moeRoute(x, uploaded, { topK: 2 })).toEqual(expected);
      const options = { topK: 2, out: { ids } };
      for (const found of [
        tensor.moeRoute(uploaded, options),
        await moeRoute(tensor, uploaded, options),
      ]) {
        expect(found.ids).toBe(ids);
        expect({ ids: await ids.read(), weights: await found.weights.read() }).toEqual(expected);
        found.weights.dispose();
      }
    }
    const none = await moeRoute(randomArray([0, 20], 1), router, { topK: 2, device });
    expect([none.ids.shape, none.weights.shape]).toEqual([
      [0, 2],
      [0, 2],
    ]);
    const explained = await explain('moeRoute', {
      shape: x.shape,
      router: tensor.reshape([6, 20]),
      topK: 2,
    });
    expect(explained).toMatchObject({ device: device.id, route: id === 'cpu' ? 'rows' : 'fused' });
  });

  test('refuses bad arguments by name', async () => {
    const device = await openDevice(id);
    const x = randomArray([2, 32], 1);
    const refusal = (options: object, router: unknown = randomArray([40, 32], 2)): unknown =>
      thrownBy(() =>
        moeRouteSync(x, router as HostArray, { topK: 2, device, ...options } as MoeRouteOptions),
      );
    for (const topK of [0, 33, 1.5, undefined]) {
      expect(refusal({ topK })).toEqual(failure('ERR_OPTION', /topK.*1 to 32/));
    }
    expect(refusal({ normalize: 0 })).toEqual(failure('ERR_OPTION', /normalize/));
    expect(refusal({ normalize: false, eps: 0 })).toEqual(failure('ERR_OPTION', /eps/));
    expect(refusal({ topK: 4 }, randomArray([3, 32], 2))).toEqual(failure('ERR_OPTION', /1 to 3,/));
    expect(refusal({}, randomArray([4097, 32], 2))).toEqual(failure('ERR_SHAPE', /at most 4096/));
    expect(refusal({}, randomArray([4, 31], 2))).toEqual(failure('ERR_SHAPE', /x.*31/));
    expect(refusal({}, randomArray([0, 32], 2))).toEqual(failure('ERR_SHAPE', /router/));
    expect(refusal({}, randomBlocks('Q8_0', [4, 32]))).toEqual(failure('ERR_DTYPE', /router/));
    expect(refusal({ eps: -1 })).toEqual(failure('ERR_OPTION', /eps/));
    expect(refusal({ scale: [1, 2] })).toEqual(failure('ERR_SHAPE', /scale/));
    expect(refusal({ k: 2 })).toEqual(failure('ERR_OPTION', /'k'/));
    expect(refusal({ route: id === 'cpu' ? 'fused' : 'rows' })).toEqual(
      failure('ERR_OPTION', /route/),
    );
    const weights = (x.data as Float32Array).subarray(0, 4);
    expect(refusal({ out: { weights } })).toEqual(failure('ERR_OPTION', /disjoint from x/));
    using wide = device.zeros([4, 32], { dtype: 'float64' });
    expect(refusal({}, wide)).toEqual(failure('ERR_DTYPE', /router.*float64/));
  });
});
