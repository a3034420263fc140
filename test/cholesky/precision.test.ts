// What the reduced precisions add to the contract: they are really used, a breakdown is retried
// alone, and FP8 never passes off a factor outside its bound.
import { expect } from 'vitest';

import type { Precision, Tensor } from '../../lib/index.js';
import { rhoBound } from '../support/contract.js';
import { allFamilies, contractFamilies, generate, type Recipe } from '../support/families.js';
import { describeCholesky, type Lab, plainMode, twoModes } from '../support/lab.js';
import { parseVariant, variantsFor } from '../support/variants.js';

const { covariance } = contractFamilies;
const delicate = contractFamilies['kernel+1e-4'];

const widestFirst = ['full', 'float32', 'float16', 'float8'] as const;

/** For each matrix, the widest precision whose bound its factor meets. */
async function precisionsMet(lab: Lab, a: Tensor, upper = false): Promise<unknown[]> {
  const { rho } = await lab.rig.inspect(a, lab.factor(a, { upper }).factor, upper);
  return Array.from(rho, (one) =>
    widestFirst.find((precision) => one <= rhoBound(lab.setting.dtype, precision, a.shape[1])),
  );
}

function only(precision: Precision, declare: Parameters<typeof describeCholesky>[1]): void {
  describeCholesky('reduced precision', declare, ['cuda'], [precision]);
}

only('float32', (test, setting) => {
  // Scaled pivots of 1e-10 are far below float32's rounding, and far above that of float64.
  const fine = { ...allFamilies('float64').sortedKernel, noise: 1e-10 };
  for (const variant of variantsFor(setting)) {
    test(
      'float32 is kept at any scale, and only what is too fine for it is factored again',
      async (lab) => {
        const { nearOverflow, denormal } = allFamilies('float64');
        for (const n of [200, 1100]) {
          const sample = await lab.sample({ nearOverflow, fine, denormal, again: fine }, 4, n);
          await lab.verify(sample);
          expect(await precisionsMet(lab, sample.a)).toEqual([
            'float32',
            'full',
            'float32',
            'full',
          ]);
        }
      },
      variant,
    );
  }
});

only('float16', (test, setting) => {
  for (const variant of variantsFor(setting).filter(({ route }) => route !== 'warp')) {
    test(
      'only the matrices that break down are factored again',
      async (lab) => {
        for (const n of [200, 1100]) {
          const families = { a: covariance, b: delicate, c: covariance, d: delicate };
          const sample = await lab.sample(families, 4, n);
          await lab.verify(sample);
          const wider: unknown = expect.stringMatching(/^(full|float32)$/);
          expect(await precisionsMet(lab, sample.a)).toEqual(['float16', wider, 'float16', wider]);
        }
      },
      variant,
    );
  }

  if (setting.dtype === 'float64') return;

  // With more tile rows than multiprocessors, blocks take several short tasks back to back.
  test(
    'a tall block column gives the same bits each time, with no second try',
    async (lab) => {
      const { a } = await lab.sample({ covariance }, 1, 20001);
      await lab.attempt(a, 'repeated', async () => {
        const bits = new Set<string>();
        for (let call = 0; call < 8; call++) {
          bits.add(await lab.tidy(() => lab.rig.fingerprint(lab.factor(a).factor)));
        }
        const [met] = await precisionsMet(lab, a);
        return bits.size === 1 && met === 'float16' ? [] : [`${bits.size} results, ${String(met)}`];
      });
    },
    parseVariant('blocked/chunks'),
  );

  test(
    'a batch in place that is larger than one copy of the input',
    async (lab) => {
      const sample = await lab.sample({ covariance, delicate }, 9001, 128);
      await lab.verify(sample, [{ upper: false, inPlace: true }]);
    },
    parseVariant('block'),
  );
});

only('float8', (testOn, { dtype }) => {
  // Left to itself, the planner takes FP8 only at orders too large to test often.
  const test = (name: string, body: (lab: Lab) => Promise<void>): void =>
    testOn(name, body, parseVariant('blocked'));
  const needFloat8 = ({ device: { facts }, skip }: Lab): void => {
    if (!facts.cublasLt || facts.computeCapability < 89) skip('there is no FP8 product');
  };

  test('FP8 is kept at any scale, and a breakdown is retried alone', async (lab) => {
    needFloat8(lab);
    const families = { graded: contractFamilies.graded, delicate, covariance };
    for (const n of [8192, 9001]) {
      const sample = await lab.sample(families, 3, n);
      await lab.verify(sample, [plainMode]);
      for (const upper of [false, true]) {
        const met = await precisionsMet(lab, sample.a, upper);
        expect(met.map((one) => one === 'float8')).toEqual([true, false, true]);
      }
    }
  });

  if (dtype === 'float64') return;

  for (const n of [8192, 8331]) {
    test(`all families at n = ${n}`, async (lab) => {
      for (const [name, family] of Object.entries<Recipe>(allFamilies('float32'))) {
        await lab.tidy(async () =>
          lab.verify(await lab.sample({ [name]: family }, 1, n), twoModes),
        );
      }
    });
  }

  test('a small group of correlated rows cannot hide', async (lab) => {
    // The group's common column, 0.655, rounds down by 5% in E4M3, and nothing breaks down.
    const n = 8192;
    const data = generate(contractFamilies.tridiagonal, 1, n);
    const group = [3, ...Array.from({ length: 40 }, (_, i) => 7001 + 3 * i)];
    for (const i of group) {
      for (let j = 0; j < n; j++) data[i * n + j] = data[j * n + i] = 0;
    }
    for (const i of group) {
      for (const j of group) data[i * n + j] = i === j ? 1 : i === 3 || j === 3 ? 0.655 : 0.5;
    }
    const a = lab.own(await lab.device.upload({ data, shape: [1, n, n] }));
    await lab.verify({ a, nameOf: () => 'group' }, twoModes);
  });

  test('nor can one row on another scale', async (lab) => {
    // E4M3 holds 1.875 exactly but not 1.038, in a row that scaling leaves half as long as the rest.
    const [n, half, rank] = [8192, 4096, 256];
    const entry = (i: number): number => (i === n - 1 ? 1.038 : 1.875) / rank;
    const data = new Float32Array(n * n);
    for (let i = half; i < n; i++) {
      data.fill(entry(i), i * n, i * n + rank);
      data.fill(rank * entry(i) * entry(half), i * n + half, i * n + i);
    }
    for (let i = 0; i < n; i++) data[i * n + i] = i === n - 1 ? 0.2501 : 1;
    const a = lab.own(await lab.device.upload({ data, shape: [1, n, n] }));
    await lab.verify({ a, nameOf: () => 'short row' }, [plainMode]);
  });

  test('a real failure is reported as at full precision', async (lab) => {
    const n = 8192;
    const data = generate(contractFamilies.tridiagonal, 1, n);
    data[6000 * n + 17] = data[17 * n + 6000] = NaN;
    const a = lab.own(await lab.device.upload({ data, shape: [1, n, n] }));
    await lab.verify({ a, nameOf: () => 'NaN', failures: new Map([[0, 6001]]) }, twoModes);
  });

  test('below n = 8192 it is held to the bound of float16', async (lab) =>
    lab.verify(await lab.sample({ covariance }, 1, 8191), [plainMode]));

  testOn('only arithmetic that pays is used', async (lab) => {
    needFloat8(lab);
    const met = [];
    for (const n of [64, 8192, 16384]) {
      const sample = await lab.sample({ covariance }, 1, n);
      await lab.verify(sample, [plainMode]);
      met.push(...(await precisionsMet(lab, sample.a)));
    }
    expect(met).toEqual(['full', 'float16', 'float8']);
  });
});
