// What qr promises beside its accuracy: known answers, modes, empty sizes, scales and bad members.
import { describe, expect, test } from 'vitest';

import { createRing, openDevice, qr, qrSync, type QrRoute } from '../../lib/index.js';
import { withQrPlan } from '../../lib/internal.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { generalMatrices } from '../support/general-families.js';
import { expectQr } from './judge.js';

/** For each route, sides that take it through all of its steps with the plan of `narrowly`. */
const SIDES: Record<'cpu' | 'cuda', Partial<Record<QrRoute, [m: number, n: number]>>> = {
  cpu: { interleaved: [6, 5], panel: [45, 40], stacked: [90, 9] },
  cuda: { tiny: [4, 3], warp: [12, 9], block: [12, 9], wave: [140, 40], tree: [90, 9] },
};

function narrowly<T>(fn: () => T): T {
  return withQrPlan((plan) => ({ ...plan, strips: Math.min(plan.strips, 2), leafRows: 20 }), fn);
}

describeDevices('qr', (device) => {
  test('of a matrix whose first element is 0', async () => {
    const { r } = await qr(
      [
        [0, 2, 2],
        [1, 1, 1],
        [0, 1, 2],
      ],
      { device },
    );
    [1, Math.sqrt(5), 2 / Math.sqrt(5)].forEach((x, i) => expect(r.data[4 * i]).toBeCloseTo(x, 14));
  });

  test('gives each mode its shapes', async () => {
    const shapes = async (shape: number[], mode?: 'complete' | 'r') => {
      const results = await qr(generalMatrices('normal', shape, 'float32', 1), { device, mode });
      return Object.entries(results).map(([key, value]) => `${key} ${value.shape.join('x')}`);
    };
    expect(await shapes([2, 5, 3])).toEqual(['q 2x5x3', 'r 2x3x3']);
    expect(await shapes([3, 5])).toEqual(['q 3x3', 'r 3x5']);
    expect(await shapes([5, 3], 'complete')).toEqual(['q 5x5', 'r 5x3']);
    expect(await shapes([5, 3], 'r')).toEqual(['r 3x3']);
    expect(await shapes([0, 3], 'complete')).toEqual(['q 0x0', 'r 0x3']);
    expect(await shapes([3, 0])).toEqual(['q 3x0', 'r 0x0']);
  });

  test('completes a matrix without columns by the identity', async () => {
    for (const m of [1, 3, 70]) {
      const a = { data: new Float64Array(), shape: [2, m, 0] };
      const { q, r } = await qr(a, { device, mode: 'complete' });
      expect(q).toMatchObject(generalMatrices('identity', [2, m, m], 'float64', 1));
      expect(r.shape).toEqual([2, m, 0]);
    }
  });

  test("in mode 'r' keeps the key in the result and in out", async () => {
    const a = generalMatrices('normal', [4, 3], 'float32', 2);
    const out = new Float32Array(9);
    const { r } = qrSync(a, { device, mode: 'r', out: { r: out } });
    expect(r.data).toBe(out);
    expectQr(a, { r });
    const refused = qr(a, { device, mode: 'r', out: { q: new Float32Array(12) } as object });
    await expect(refused).rejects.toMatchObject({ code: 'ERR_OPTION' });

    using tensor = await (await openDevice(device)).upload(a);
    const method = tensor.qr({ mode: 'r' });
    expect((await method.r.read()).data).toEqual(out);
    method.r.dispose();

    using ring = await createRing({ slots: 1, shape: [3, 3], dtype: 'float32' });
    using lease = (await qr(a, { device, mode: 'r', out: ring })).r;
    expect(lease.data).toEqual(out);
  });

  test('refuses what is not a matrix, a mode or a route that fits', async () => {
    const a = generalMatrices('normal', [40, 40], 'float32', 3);
    const [small, foreign] =
      device === 'cpu' ? (['interleaved', 'tiny'] as const) : (['tiny', 'panel'] as const);
    await expect(qr([1, 2], { device })).rejects.toMatchObject({ code: 'ERR_SHAPE' });
    await expect(qr(a, { device, mode: 'full' as 'r' })).rejects.toThrow(/mode.*'complete'/);
    await expect(qr(a, { device, route: small })).rejects.toThrow(/sides of at most/);
    await expect(qr(a, { device, route: foreign })).rejects.toThrow(/route/);
    const overlong = withQrPlan(
      (plan) => ({ ...plan, route: small }),
      () => qr(a, { device }),
    );
    await expect(overlong).rejects.toThrow(/the plan does not fit/);
  });

  test('forms the Q of 8,192 small matrices', async () => {
    const a = generalMatrices('normal', [8192, 5, 3], 'float32', 4);
    expectQr(a, await qr(a, { device }));
  });

  for (const [name, [m, n]] of Object.entries(SIDES[device])) {
    const options = { device, route: name as QrRoute };
    describe.each(floatTypes)(`on route ${name} in %s`, (dtype) => {
      test.each([NaN, Infinity])(
        'makes a member with %s all NaN, and changes no other',
        async (bad) => {
          const a = generalMatrices('normal', [5, m, n], dtype, 5);
          const sound = await narrowly(() => qr(a, options));
          a.data[m * n] = a.data[3 * m * n + n - 1] = a.data[5 * m * n - 1] = bad;
          const results = await narrowly(() => qr(a, options));
          for (const key of ['q', 'r'] as const) {
            const { data } = sound[key];
            const each = data.length / 5;
            expect(results[key].data).toEqual(data.fill(NaN, each, 2 * each).fill(NaN, 3 * each));
          }
        },
      );

      test('gives the same Q whatever the scale of each column', async () => {
        const a = generalMatrices('normal', [2, m, n], dtype, 6);
        const plain = await narrowly(() => qr(a, options));
        const reach = dtype === 'float32' ? 90 : 760;
        const scale = (x: number, at: number): number => x * 2 ** (reach * (((at % n) % 3) - 1));
        const { q, r } = await narrowly(() => qr({ ...a, data: a.data.map(scale) }, options));
        expect(q.data).toEqual(plain.q.data);
        expect(r.data).toEqual(plain.r.data.map(scale));
      });

      test('keeps Q orthogonal for subnormal numbers', async () => {
        const a = generalMatrices('normal', [m, n], dtype, 7);
        const tiny = dtype === 'float32' ? 2 ** -127 : 2 ** -1023;
        const faint = { ...a, data: a.data.map((x) => x * tiny) };
        expectQr(faint, await narrowly(() => qr(faint, options)));
      });
    });
  }
});
