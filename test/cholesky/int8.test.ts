// What is particular to float64 products on INT8 tensor cores. The other suites reach them through
// their variants.
import { describe, expect, it } from 'vitest';

import { choleskyEx, type Tensor } from '../../lib/index.js';
import { withPlan } from '../../lib/internal.js';
import { planGpuCholesky } from '../../lib/plan/cholesky-gpu.js';
import type { CholeskyPlan, DeviceFacts } from '../../lib/plan/types.js';
import { DEFAULT_SWITCHES } from '../../lib/switches.js';
import { cards, rtx3060 } from '../support/cards.js';
import { contractFamilies } from '../support/families.js';
import { describeCholesky, type Lab, plainMode, twoModes } from '../support/lab.js';
import { under } from '../support/switched.js';
import { parseVariant } from '../support/variants.js';

describe('the plan', () => {
  const plan = (facts: DeviceFacts, batch: number, n: number, tensorCores = true): CholeskyPlan =>
    planGpuCholesky({ batch, n, dtype: 'float64', upper: false, precision: 'full' }, facts, {
      ...DEFAULT_SWITCHES,
      tensorCores,
    });

  it('takes INT8 early where FP64 is slow, late on Hopper, and otherwise never', () => {
    const taken = (facts: DeviceFacts) =>
      [200, 1000, 20000].map((n) => plan(facts, 1, n).int8Tiles > 0);
    expect(taken(cards.rtx4090)).toEqual([false, true, true]);
    expect(taken(cards.h100)).toEqual([false, false, true]);
    expect(taken(cards.a100)).toEqual([false, false, false]);
    expect(plan(cards.rtx4090, 1, 20000, false).int8Tiles).toBe(0);
  });

  it('says which arithmetic runs, and why not INT8 on a card too small for it', () => {
    expect(plan(rtx3060, 1, 20000).reason).toMatch(/on INT8 tensor cores.+\d+ MiB/);
    const { int8Tiles, reason } = plan(rtx3060, 1, 36000);
    expect(int8Tiles).toBe(0);
    expect(reason).toMatch(/run in FP64, as INT8 needs \d+ MiB more/);
  });

  it("bounds a batch's residues", () => {
    const { groupSize } = plan(cards.rtx4090, 1000, 1024);
    expect(groupSize).toBeGreaterThan(1);
    expect(groupSize * 4 * 1024 ** 2).toBeLessThan(2 ** 28);
  });
});

async function upload(
  lab: Lab,
  n: number,
  below: (i: number, j: number) => number,
): Promise<Tensor> {
  const data = new Float64Array(n * n);
  for (let i = 0; i < n; i++) {
    for (let j = 0; j <= i; j++) data[i * n + j] = data[j * n + i] = below(i, j);
  }
  return lab.own(await lab.device.upload({ data, shape: [1, n, n] }));
}

describeCholesky(
  'INT8 products',
  (test) => {
    for (const variant of ['blocked:int8Tiles=3', 'mcta/portable:int8Tiles=1'].map(parseVariant)) {
      // Every rounding of a faint entry meets a large one, and the matrix's norm is small.
      test(
        'a sparse matrix over a faint dense one keeps the bound',
        async (lab) => {
          const n = 4100;
          const a = await upload(lab, n, (i, j) => {
            const sparse = i === j ? 1.001 : i - j === n / 2 ? 0.7 : 0;
            return sparse + 1e-12 * (1 + Math.sin(i * j));
          });
          await lab.verify({ a, nameOf: () => 'sparse' }, [plainMode]);
        },
        variant,
      );

      // Each entry is small enough for its residues, but the sum of their squares is not.
      test(
        'a row fails whose norm passes its diagonal, by however much',
        async (lab) => {
          const [n, row, columns] = [900, 800, 768];
          for (const squares of [0.999, 1.001, 1.12, 1.13, 1.3, 2, 2.6, 3, 5.5, 100]) {
            const entry = Math.sqrt(squares / columns);
            const a = await upload(lab, n, (i, j) =>
              i === j ? 1 : i === row && j < columns ? entry : 0,
            );
            const failures = new Map(squares > 1 ? [[0, row + 1]] : []);
            await lab.verify({ a, nameOf: () => `squares of ${squares}`, failures }, twoModes);
          }
        },
        variant,
      );

      test(
        'steps change no bit, and a lack of memory gives the bits of FP64',
        async (lab) => {
          const { a } = await lab.sample({ graded: contractFamilies.graded }, 1, 3000);
          const out = lab.empty(a.shape);
          const bitsOf = async (changes: object, onProgress?: (share: number) => void) => {
            const { info } = await withPlan(
              (plan) => ({ ...plan, ...variant.plan, ...changes }),
              () => choleskyEx(a, { route: variant.route, out, onProgress }),
            );
            info.dispose();
            return lab.rig.fingerprint(out);
          };
          await lab.attempt(a, 'bits', async () => {
            const [int8, native] = [await bitsOf({}), await bitsOf({ int8Tiles: 0 })];
            expect(int8).not.toBe(native);
            expect(await bitsOf({}, () => undefined)).toBe(int8);
            await under({ memoryLimit: lab.device.memory().live + 2 ** 24 }, async () => {
              expect(await bitsOf({})).toBe(native);
            });
            return [];
          });
        },
        variant,
      );
    }
  },
  ['cuda'],
  ['full'],
  ['float64'],
);
