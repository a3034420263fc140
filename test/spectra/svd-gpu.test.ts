// The GPU's svd and lstsq under plans that only large or many matrices would be given: blocks that
// share a reduction, deep trees, crowded blocks and several groups.
import { expect, it } from 'vitest';

import { lstsq, openDevice, pinv, svd } from '../../lib/index.js';
import { withSpectralPlan } from '../../lib/internal.js';
import type { LstsqGpuPlan } from '../../lib/plan/lstsq-gpu.js';
import type { DividedPlan } from '../../lib/plan/svd-divided.js';
import { planSquareSvd, type SvdGpuPlan } from '../../lib/plan/svd-gpu.js';
import { describeGpu, floatTypes } from '../support/devices.js';
import { FAMILIES, generalMatrices } from '../support/general-families.js';
import { EPSILON } from '../support/general-judges.js';
import { expectRatios, svdRatios } from './judges.js';

const device = 'cuda';

const PANELS = { residentOrder: 0, partBytes: 4 };

const dividing =
  (change: Partial<DividedPlan>) =>
  (plan: SvdGpuPlan): SvdGpuPlan => ({
    ...plan,
    divided: plan.divided && { ...plan.divided, ...change },
  });

describeGpu('the plans of svd and lstsq', () => {
  for (const dtype of floatTypes) {
    it.each<[string, Partial<DividedPlan>, number, number]>([
      ['blocks that share a matrix', { ...PANELS, mostParts: 3, threads: 64 }, 45, 38],
      ['more blocks than lines', { ...PANELS, mostParts: 11, threads: 32 }, 19, 42],
      ['more lines than a block takes at once', { ...PANELS, mostParts: 1, threads: 32 }, 70, 75],
      ['columns too long for shared memory', { ...PANELS, mostParts: 2, threads: 96 }, 8203, 3],
      ['a panel and then the chip', { residentOrder: 30, residentThreads: 96 }, 43, 37],
      ['a warp to a column on chip', { residentThreads: 32 }, 255, 7],
      ['leaves of one slot, and empty nodes', { levels: 6, termsPerLane: 1 }, 37, 37],
      ['a lane to a root', { levels: 3, termsPerLane: 1024 }, 41, 41],
    ])(`divides with %s: ${dtype}`, async (_, change, m, n) => {
      const a = generalMatrices(FAMILIES, [FAMILIES.length, m, n], dtype);
      const found = await withSpectralPlan(dividing(change), () =>
        svd(a, { device, route: 'divided' }),
      );
      expectRatios(a, (member) => svdRatios(a, found, member), FAMILIES);
    });

    it(`takes every shape in and just past a thread's registers: ${dtype}`, async () => {
      for (let m = 1; m <= 13; m++) {
        for (let n = 1; n <= 13; n++) {
          const a = generalMatrices(FAMILIES, [FAMILIES.length, m, n], dtype, m + n);
          const found = await svd(a, { device });
          expectRatios(a, (member) => svdRatios(a, found, member), FAMILIES);
        }
      }
    });

    it.each([0, 1])(`reduces %i past the largest order on chip: ${dtype}`, async (past) => {
      const { facts } = await openDevice(device);
      const large = planSquareSvd({ batch: 2, n: 1000, dtype, vectors: true }, facts);
      const n = Number(large.divided?.residentOrder) + past;
      const families = ['normal', 'deficient'] as const;
      const a = generalMatrices(families, [2, n, n], dtype);
      const found = await svd(a, { device });
      expectRatios(a, (member) => svdRatios(a, found, member), families);
    });

    // The first estimate of the greater value is right but for rounding, and so bounds the search.
    it(`finds a root at the end of its bracket: ${dtype}`, async () => {
      const a = generalMatrices('triangular', [600, 2, 2], dtype);
      for (let member = 0; member < 600; member++) {
        a.data[4 * member + 1] *= EPSILON[dtype] ** (0.1 + member / 3000);
        a.data[4 * member + 3] *= Math.sqrt(EPSILON[dtype]);
      }
      const found = await svd(a, { device, route: 'divided' });
      expectRatios(a, (member) => svdRatios(a, found, member));
    });

    it.each([
      [128, 1],
      [16, 6],
      [4, 24],
    ])(`gives the same bits with %i members and %i workers: ${dtype}`, async (members, workers) => {
      const side = members === 128 ? 3 : 9;
      const a = generalMatrices(FAMILIES, [members + 21, side, side - 1], dtype);
      const b = generalMatrices('normal', [side, 1], dtype);
      const options = { device, route: 'small' };
      const all = async () => [await svd(a, options), await lstsq(a, b, options)];
      const crowd = (plan: SvdGpuPlan): SvdGpuPlan => ({ ...plan, chip: { members, workers } });
      expect(await withSpectralPlan(crowd, all)).toEqual(await all());
    });

    it(`takes a batch in groups: ${dtype}`, async () => {
      const a = generalMatrices(['normal', 'deficient', 'large'], [5, 14, 9], dtype);
      const b = generalMatrices('normal', [2, 5, 14, 2], dtype);
      const all = async () => {
        const results: unknown[] = [];
        for (const route of ['small', 'divided', 'tall']) {
          results.push(await svd(a, { device, route, full: true }));
        }
        for (const route of ['small', 'tall', 'blocked']) {
          results.push(await lstsq(a, b, { device, route }), await pinv(a, { device, route }));
        }
        return results;
      };
      const inPairs = (plan: LstsqGpuPlan): LstsqGpuPlan => ({ ...plan, groupSize: 2 });
      expect(await withSpectralPlan(inPairs, all)).toEqual(await all());
    });

    it(`records R's SVD for members that only a replay finds to need it: ${dtype}`, async () => {
      const gpu = await openDevice(device);
      const shape = [4, 70, 66];
      const b = generalMatrices('normal', [70, 2], dtype);
      const [a, sides] = [gpu.zeros(shape, { dtype }), await gpu.upload(b)];
      const graph = gpu.capture(() => a.lstsq(sides, { route: 'blocked' }));
      for (const families of [['repeated'], ['repeated', 'deficient', 'zero']] as const) {
        const matrices = generalMatrices(families, shape, dtype);
        await a.write(matrices);
        await graph.replay();
        const { solution, rank } = await lstsq(matrices, b, { device, route: 'blocked' });
        expect((await graph.outputs.solution.read()).data).toEqual(solution.data);
        expect((await graph.outputs.rank.read()).data).toEqual(rank.data);
      }
      for (const each of [graph, a, sides]) each.dispose();
    });
  }

  it.each<[string, (plan: SvdGpuPlan) => SvdGpuPlan]>([
    ['a block that is not whole warps', dividing({ ...PANELS, threads: 48 })],
    ['a block on chip without threads', dividing({ residentThreads: 0 })],
    ['too many leaves in a block', dividing({ leaves: { members: 256, workers: 1 } })],
    ['a route without its blocks', (plan) => ({ ...plan, route: 'small', core: 'small' })],
    ['a matrix too large for a thread', (plan) => ({ ...plan, route: 'tiny', core: 'tiny' })],
    ['routes that disagree', (plan) => ({ ...plan, route: 'small' })],
  ])('refuses %s', async (_, edit) => {
    const a = generalMatrices('normal', [1, 24, 24], 'float64');
    const call = withSpectralPlan(edit, () => svd(a, { device, route: 'divided' }));
    await expect(call).rejects.toMatchObject({ code: 'ERR_OPTION' });
  });
});
