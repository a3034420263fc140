// The GPU's eigh on matrices that try its iterations, at the sizes where its stages change, and under
// plans that only large or many matrices would be given.
import { expect, it } from 'vitest';

import { judges, worstRatio } from '../../bench/decompositions/ratios.js';
import { eigh, eigvalsh, openDevice } from '../../lib/index.js';
import { withSpectralPlan } from '../../lib/internal.js';
import type { EighGpuPlan } from '../../lib/plan/eigh-gpu.js';
import { orderHeld, widestSide } from '../../lib/plan/eigh-stages.js';
import { describeGpu, floatTypes } from '../support/devices.js';
import { seededUniform } from '../support/families.js';
import { FAMILIES, type Family, symmetricMatrices } from '../support/general-families.js';
import { EPSILON } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import { eighRatios, expectRatios, valueRatios } from './judges.js';

const device = 'cuda';

type Edit = (plan: EighGpuPlan) => EighGpuPlan;

const changed =
  (change: Partial<EighGpuPlan>): Edit =>
  (plan) => ({ ...plan, ...change });

const held = (...stages: [side: number, steps: number][]): Edit =>
  changed({ held: stages.map(([side, steps]) => ({ side, steps, members: 1 })) });

/** The device judges these in float64, as the host would take minutes. */
async function expectLarge(families: readonly Family[], n: number, dtype: FloatType) {
  const gpu = await openDevice(device);
  const batch = families.length;
  const host = symmetricMatrices(families, [batch, n, n], dtype);
  const a = await gpu.upload(host);
  const parts = { a, ...a.eigh() };
  try {
    const one = { op: 'eigh', set: 'fixed', batch, m: n, n, dtype } as const;
    expect(await worstRatio(one, judges.eigh, parts as never)).toBeLessThanOrEqual(10);
    const [alone, proven] = [await eigvalsh(host, { device }), await parts.values.read()];
    expectRatios(host, (member) => valueRatios(host, alone, proven, member), families);
  } finally {
    for (const part of Object.values(parts)) part.dispose();
  }
}

/** Entries at `distance` from the diagonal, whose ties and underflows can stall an iteration. */
const AWKWARD: ((distance: number, u: () => number, epsilon: number) => number)[] = [
  (_, u) => Math.round(2.5 * u() - 1.25),
  (_, u, epsilon) => 1 + 9 * epsilon * u(),
  (distance, u, epsilon) => Number(distance === 0) + 3 * epsilon * u(),
  (distance, u, epsilon) => (distance > 1 ? 0 : (u() - 0.5) * epsilon ** (2.5 * u())),
  (distance, u, epsilon) => (distance === 1 ? epsilon ** (2.5 * u()) : 0),
  (distance, u, epsilon) => [1 + Math.round(4 * u()) * epsilon, epsilon ** u()][distance] ?? 0,
];

describeGpu('the iterations of eigh', () => {
  for (const dtype of floatTypes) {
    it.each([2, 3, 6, 8, 14, 37])(
      `converge on awkward matrices of order %i: ${dtype}`,
      async (n) => {
        const [batch, u] = [Math.ceil(60_000 / (n * n + 20)), seededUniform(n)];
        const a = symmetricMatrices('zero', [batch, n, n], dtype);
        for (let row = 0; row < batch * n; row++) {
          const [member, i] = [Math.floor(row / n), row % n];
          for (let j = 0; j <= i; j++) {
            const entry = AWKWARD[member % AWKWARD.length](i - j, u, EPSILON[dtype]);
            a.data[row * n + j] = a.data[(member * n + j) * n + i] = entry;
          }
        }
        const found = await eigh(a, { device });
        expectRatios(a, (member) => eighRatios(a, found, member));
      },
    );
  }
});

describeGpu('the stages of eigh', () => {
  for (const dtype of floatTypes) {
    it.each<[string, Edit, number]>([
      ['teams that shrink', held([4, 9], [3, 1], [2, 30], [1, 30]), 70],
      ['a team to the end', held([2, 67]), 67],
      ['a last stage of one row', held([1, 64], [1, 1]), 65],
      ['more blocks than have rows', held([3, 10], [1, 9]), 19],
      [
        'no shared memory to stream',
        changed({ streamed: { steps: 32, blocks: 1, keptBytes: 0 } }),
        75,
      ],
    ])(`reduces with %s: ${dtype}`, async (name, edit, n) => {
      const a = symmetricMatrices(FAMILIES, [FAMILIES.length, n, n], dtype);
      const route = name.endsWith('stream') ? 'streamed' : 'resident';
      const found = await withSpectralPlan(edit, () => eigh(a, { device, route }));
      expectRatios(a, (member) => eighRatios(a, found, member), FAMILIES);
    });

    it(`solves all families on both sides of what one block holds: ${dtype}`, async () => {
      const most = orderHeld(1, dtype, (await openDevice(device)).facts);
      const families = FAMILIES.filter((family) => family !== 'zero');
      for (const n of [most, most + 1, 530]) await expectLarge(families, n, dtype);
    });

    it(`solves clustered and graded matrices with wide teams: ${dtype}`, () =>
      expectLarge(['clustered', 'gradedRows', 'glued'], 1100, dtype));

    it(`solves both sides of what the whole card holds: ${dtype}`, async () => {
      const { facts } = await openDevice(device);
      const most = orderHeld(widestSide(facts), dtype, facts);
      await expectLarge(['ones'], most, dtype);
      await expectLarge(['normal'], most + 1, dtype);
    });

    it(`gives a member the same bits wherever its wave falls: ${dtype}`, async () => {
      const a = symmetricMatrices('normal', [5, 70, 70], dtype);
      const inWaves = (members: number) =>
        withSpectralPlan(changed({ held: [{ side: 2, steps: 70, members }] }), () =>
          eigh(a, { device, route: 'spread' }),
        );
      expect(await inWaves(2)).toEqual(await inWaves(5));
    });
  }

  it.each<[string, Edit, number]>([
    ['too few steps', held([1, 39]), 40],
    ['too small a team', held([1, 400]), 400],
    ['more blocks than the card runs at once', held([40, 40]), 40],
    ['part of a panel', changed({ streamed: { steps: 5, blocks: 1, keptBytes: 0 } }), 40],
    ['a route for smaller matrices', changed({ route: 'tiny' }), 40],
  ])('refuses %s', async (_, edit, n) => {
    const a = symmetricMatrices('normal', [1, n, n], 'float64');
    const call = withSpectralPlan(edit, () => eigh(a, { device, route: 'spread' }));
    await expect(call).rejects.toMatchObject({ code: 'ERR_OPTION' });
  });
});
