// choleskyUpdate: accuracy and failure on every route, and the forms of call.
import { describe, expect, it } from 'vitest';

import { choleskyUpdate, choleskyUpdateSync, explain, openDevice } from '../../lib/index.js';
import { type UpdateSettings } from '../../lib/index.js';
import { planUpdate } from '../../lib/plan/factors.js';
import { expectSameBits } from '../support/batches.js';
import { cards } from '../support/cards.js';
import { describeDevices } from '../support/devices.js';
import type { FloatArray } from '../support/oracle.js';
import { failure, thrownBy } from '../support/samples.js';
import { changeError, columns, factors, noise, type Floats } from '../support/update-oracle.js';

const MODES = [false, true].flatMap((upper) =>
  [false, true].map((downdate) => ({ upper, downdate })),
);

function memberOf({ data, shape }: Floats, at: number): FloatArray {
  const size = shape[shape.length - 2] * shape[shape.length - 1];
  return data.subarray(at * size, (at + 1) * size);
}

/** For operands with one batch axis. */
function expectAccurate(old: Floats, x: Floats, result: Floats, settings: UpdateSettings): void {
  const [batch, n, k] = x.shape;
  const { upper = false, downdate = false } = settings;
  let worst = 0;
  for (let at = 0; at < batch; at++) {
    const [before, change, after] = [old, x, result].map((operand) => memberOf(operand, at));
    worst = Math.max(
      worst,
      changeError({ old: before, x: change, result: after, n, upper, downdate }),
    );
  }
  expect(worst, JSON.stringify(settings)).toBeLessThanOrEqual(16 + 4 * k);
}

describeDevices('choleskyUpdate', (id) => {
  /** Through the method, in place. */
  async function queued(
    old: Floats,
    x: Floats,
    settings: UpdateSettings,
  ): Promise<[Floats, number[]]> {
    const device = await openDevice(id);
    const [factor, change] = [await device.upload(old), await device.upload(x)];
    const { info } = factor.choleskyUpdateEx(change, { ...settings, out: factor });
    const read: [Floats, number[]] = [factor.readSync() as Floats, [...info.readSync().data]];
    for (const tensor of [factor, change, info]) tensor.dispose();
    return read;
  }

  describe.each(['float32', 'float64'] as const)('in %s', (dtype) => {
    it.each([
      [130, 1, 1],
      [70, 2, 3],
      [37, 6, 1],
      [9, 16, 9],
      [5, 17, 4],
      [5, 32, 20],
      [3, 33, 1],
      [3, 100, 0],
      [2, 128, 8],
      [2, 129, 2],
      [3, 300, 17],
      [1, 700, 11],
    ])('changes %i of order %i by rank %i', async (batch, n, k) => {
      for (const mode of MODES) {
        const [old, x] = [factors([batch], n, dtype, mode.upper), columns([batch], n, k, dtype)];
        const result = await choleskyUpdate(old, x, { ...mode, device: id });
        expectAccurate(old, x, result, mode);
        const [same, info] = await queued(old, x, mode);
        expectSameBits(same, result);
        expect(info).toEqual(new Array(batch).fill(0));
        if (id === 'cpu' || n > 32) continue;
        expectAccurate(old, x, (await queued(old, x, { ...mode, route: 'blocked' }))[0], mode);
      }
    });

    it('changes one large factor', async () => {
      const [old, x] = [factors([1], 2500, dtype), columns([1], 2500, 1, dtype)];
      expectAccurate(old, x, await choleskyUpdate(old, x, { device: id }), {});
    });

    it.each([5, 40, 300])('reports the first lost pivot at order %i, and no other', async (n) => {
      for (const mode of MODES) {
        const [old, x] = [factors([6], n, dtype, mode.upper), columns([6], n, 10, dtype)];
        const [clean] = await queued(old, x, mode);
        const row = n - 2;
        memberOf(old, 1)[mode.upper ? n + row : row * n + 1] = NaN;
        memberOf(old, 2)[0] = Infinity;
        memberOf(x, 3)[2 * 10 + 9] = -Infinity;
        // The earlier row loses its pivot to the later vector.
        if (mode.downdate) memberOf(x, 4)[(n - 1) * 10] = memberOf(x, 4)[row * 10 + 9] = 4;
        const [result, info] = await queued(old, x, mode);
        expect(info).toEqual([0, row + 1, 1, 3, mode.downdate ? row + 1 : 0, 0]);
        info.forEach((verdict, at) => {
          const [data, expected] = [result, clean].map((all) => memberOf(all, at));
          if (verdict === 0) expectSameBits({ data, shape: [] }, { data: expected, shape: [] });
          else expect(data.every(Number.isNaN)).toBe(true);
        });
        const out = old.data.map(() => 1);
        const refusal = failure('ERR_NOT_POSITIVE_DEFINITE');
        await expect(choleskyUpdate(old, x, { ...mode, device: id, out })).rejects.toEqual(refusal);
        expectSameBits({ data: out, shape: old.shape }, result);
      }
    });

    it.each([12, 150])('downdates order %i stably to the brink of failure', async (n) => {
      // x = L p leaves a matrix whose least eigenvalue is about 1 - |p|² times the others.
      const [old, x] = [factors([1], n, dtype), columns([1], n, 1, dtype)];
      const p = noise([n], 'float64', 1).data.map((value, i) => (i === 1 ? 1000 : value));
      const length = Math.hypot(...p) * (1 + (dtype === 'float32' ? 1e-5 : 1e-13));
      x.data.forEach((_, i) => {
        x.data[i] =
          p.subarray(0, i + 1).reduce((sum, pj, j) => sum + old.data[i * n + j] * pj, 0) / length;
      });
      const mode = { downdate: true };
      expectAccurate(old, x, await choleskyUpdate(old, x, { ...mode, device: id }), mode);
    });

    it('takes any scale, negative pivots, and zero pivots that an update fills', async () => {
      const far = dtype === 'float32' ? 2 ** 100 : 2 ** 800;
      const of = (scale: number, ...values: number[]): FloatArray =>
        noise([values.length], dtype, 0).data.map((_, at) => values[at] * scale);
      for (const scale of [1, far, 1 / far]) {
        const change = async (old: number[], x: number[], downdate: boolean): Promise<number[]> => {
          const sides = { data: of(scale, ...x), shape: [2, x.length / 2] };
          const result = await choleskyUpdate(of(scale, ...old), sides, {
            n: 2,
            downdate,
            device: id,
          });
          return Array.from(result.data, (value) => value / scale);
        };
        const near = (...values: number[]): unknown[] =>
          values.map((value): unknown => expect.closeTo(value, 5));
        expect(await change([-3, 0, -3, 2], [4, 4], false)).toEqual(near(5, 0, 5, 2));
        expect(await change([-5, 0, -5, 2], [4, 4], true)).toEqual(near(3, 0, 3, 2));
        expect(await change([0, 0, 0, 0], [0, 2, 3, 1], false)).toEqual(near(2, 0, 1, 3));
        await expect(change([2, 0, 0, 1], [0, 1], true)).rejects.toMatchObject({
          info: Int32Array.of(2),
        });
      }
    });
  });

  it.each([4, 140])('broadcasts batch axes at order %i', async (n) => {
    const pairs = [
      [[3, 1], [2]],
      [[2], [3, 1]],
      [[], [3, 2]],
      [[3, 2], []],
    ];
    for (const [own, other] of pairs) {
      const [old, x] = [factors(own, n, 'float32'), columns(other, n, 2, 'float32')];
      const result = await choleskyUpdate(old, x, { device: [id, id] });
      expect(result.shape).toEqual([3, 2, n, n]);
      for (let at = 0; at < 6; at++) {
        const [before, change] = [old, x].map((operand) => {
          const batch = operand.shape.slice(0, -2);
          const data = memberOf(operand, { '': 0, 2: at % 2, '3,1': at >> 1 }[batch.join()] ?? at);
          return { data, shape: operand.shape.slice(-2) };
        });
        const alone = await choleskyUpdate(before, change, { device: id });
        expectSameBits({ data: memberOf(result, at), shape: [n, n] }, alone);
      }
    }
  });

  it('takes bare typed arrays, with x as a batch of vectors', async () => {
    const [old, x] = [factors([90], 12, 'float32'), columns([90], 12, 1, 'float32')];
    const bare = choleskyUpdateSync(old.data, x.data, { n: 12, vector: true, device: id });
    expectSameBits(bare, await choleskyUpdate(old, x, { device: id }));
  });

  it('widens to float64 if either operand is, and takes empty operands', async () => {
    const device = await openDevice(id);
    const old = { data: Float32Array.of(3), shape: [1, 1] };
    const expected = { data: Float64Array.of(5), shape: [1, 1] };
    const [tensor, x] = [await device.upload(old), await device.upload([4])];
    expect(await choleskyUpdate(old, [4], { device })).toEqual(expected);
    expect((await choleskyUpdate(tensor, [4])).readSync()).toEqual(expected);
    expect(tensor.choleskyUpdateEx(x).factor.readSync()).toEqual(expected);
    for (const [batch, n] of [
      [0, 3],
      [2, 0],
    ]) {
      const [none, nothing] = [factors([batch], n, 'float32'), columns([], n, 2, 'float32')];
      expect(await choleskyUpdate(none, nothing, { device })).toEqual(none);
      expect(await queued(none, nothing, {})).toEqual([none, new Array(batch).fill(0)]);
    }
  });

  it('refuses bad arguments, and writes nothing', async () => {
    const old = factors([2], 3, 'float32');
    const [kept, square] = [old.data.slice(), columns([2], 3, 3, 'float32')];
    const refusals: [unknown, object, unknown][] = [
      [[1, 2], {}, failure('ERR_SHAPE', /x to be of shape \[\.\.\., 3, k\]/)],
      [columns([5], 3, 1, 'float32'), {}, failure('ERR_SHAPE', /x .*broadcast/)],
      [Int32Array.of(1, 2, 3), {}, failure('ERR_DTYPE', /x to be/)],
      [[1, 2, 3], {}, failure('ERR_DTYPE', /out .*float64/)],
      [square, { out: square }, failure('ERR_OPTION', /disjoint from x/)],
      [square, { downdate: 1 }, failure('ERR_OPTION', /downdate/)],
      [square, { route: id === 'cpu' ? 'warp' : 'panel' }, failure('ERR_OPTION', /route/)],
      [square, { signal: AbortSignal.abort('stop') }, 'stop'],
    ];
    for (const [x, options, refusal] of refusals) {
      const call = choleskyUpdate(old, x as never, { device: id, out: old, ...options });
      await expect(call).rejects.toEqual(refusal);
    }
    expect(old.data).toEqual(kept);
  });
});

describe("choleskyUpdate's routes", () => {
  it('go by the order on a GPU', () => {
    const problem = { batch: 1, k: 1, dtype: 'float32', route: undefined } as const;
    const routes = [32, 33].map((n) => planUpdate({ ...problem, n }, cards.h100).route);
    expect(routes).toEqual(['warp', 'blocked']);
    const forced = thrownBy(() => planUpdate({ ...problem, n: 33, route: 'warp' }, cards.h100));
    expect(forced).toEqual(failure('ERR_OPTION', /at most 32/));
  });

  it('are explained', async () => {
    const described = { shape: [4, 8, 8], otherShape: [8, 2], downdate: true };
    expect(await explain('choleskyUpdate', described)).toMatchObject({
      device: 'cpu',
      route: 'panel',
    });
    const mismatched = explain('choleskyUpdate', { ...described, otherShape: [7] });
    await expect(mismatched).rejects.toEqual(failure('ERR_SHAPE'));
  });
});
