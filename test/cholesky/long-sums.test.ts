// Factors whose sums have many equal or tiny terms, on every kernel. The matrices have a structure
// that lets a few columns stand for the whole, so large orders cost the judge no n³.
import type { Tensor } from '../../lib/index.js';
import { rhoBound } from '../support/contract.js';
import { exactResidual } from '../support/exact.js';
import { longSumFamilies } from '../support/families.js';
import { describeCholesky, type Lab, plainMode, twoModes } from '../support/lab.js';
import { epsilon, type FloatArray } from '../support/oracle.js';
import { takes, variantsFor } from '../support/variants.js';

const ORDERS = { cpu: [40, 64, 200, 641], cuda: [32, 40, 64, 128, 160, 232, 512, 1025, 4099] };
/** Of the arrows whose corner alone is judged. */
const LARGEST = { cpu: 1024, cuda: 16384 };

async function rowOf(a: Tensor, index: number): Promise<FloatArray> {
  using row = a.slice(index, index + 1);
  return (await row.read()).data as FloatArray;
}

/** ρ ε over three columns, for a constant diagonal. The host's oracle has plain float64 sums. */
function sampledError(a: FloatArray, l: FloatArray, n: number): number {
  let [error, norm] = [0, 0];
  for (const j of [0, n >> 1, n - 1]) {
    let [errors, sizes] = [0, 0];
    for (let i = 0; i < n; i++) {
      const terms = (row: number) => l.subarray(row * n, row * n + Math.min(i, j) + 1);
      errors += Math.abs(exactResidual(a[i * n + j], terms(i), terms(j)));
      sizes += Math.abs(a[i * n + j]);
    }
    [error, norm] = [Math.max(error, errors), Math.max(norm, sizes)];
  }
  return error / norm;
}

/** Holds what `errorOf` finds in each family's matrix to the bound on ρ. */
async function judgeEach(
  lab: Lab,
  n: number,
  chosen: RegExp,
  errorOf: (a: Tensor) => Promise<number>,
): Promise<void> {
  const { dtype } = lab.setting;
  for (const [name, family] of Object.entries(longSumFamilies(dtype, n))) {
    if (!chosen.test(name)) continue;
    await lab.tidy(async () => {
      const { a } = await lab.sample({ family }, 1, n);
      await lab.attempt(a, name, async () => {
        const rho = (await errorOf(lab.own(a.reshape([n, n])))) / epsilon[dtype];
        return rho <= rhoBound(dtype, 'full', n) ? [] : [`ρ=${rho}`];
      });
    });
  }
}

describeCholesky(
  'long sums',
  (test, setting) => {
    const { id, dtype } = setting;
    for (const variant of variantsFor(setting)) {
      test(
        'a factor keeps its bound',
        async (lab) => {
          for (const n of ORDERS[id].filter((order) => takes(variant, order))) {
            if (id === 'cpu') {
              await judgeEach(lab, n, /./, async (a) => {
                const [input, factor] = [await a.read(), await lab.factor(a).factor.read()];
                return sampledError(input.data as FloatArray, factor.data as FloatArray, n);
              });
              continue;
            }
            await lab.tidy(async () => {
              const families = longSumFamilies(dtype, n);
              const sample = await lab.sample(families, Object.keys(families).length, n);
              await lab.verify(sample, n < 2000 ? twoModes : [plainMode]);
            });
          }
        },
        variant,
      );

      if (variant.route !== (id === 'cpu' ? 'panel' : 'blocked')) continue;
      test(
        'so does the corner of a large arrow',
        (lab) =>
          judgeEach(lab, LARGEST[id], /^arrow/, async (a) => {
            const last = LARGEST[id] - 1;
            const corner = (await rowOf(a, last))[last];
            const row = await rowOf(lab.factor(a, { out: a }).factor, last);
            return Math.abs(exactResidual(corner, row, row)) / corner;
          }),
        variant,
      );
    }
  },
  undefined,
  ['full'],
);
