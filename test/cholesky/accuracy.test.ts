// The accuracy contract: every family on every kernel, on both sides of each tile edge and of each
// change in the plan. Families share a batch, so every matrix has neighbours of very different scale.
import { explain } from '../../lib/index.js';
import { allFamilies, type Recipe } from '../support/families.js';
import {
  allModes,
  describeCholesky,
  elementBytes,
  isNarrowed,
  type Lab,
  plainMode,
  twoModes,
} from '../support/lab.js';
import { takes, variantsFor } from '../support/variants.js';

const around = (...edges: number[]): number[] =>
  edges.flatMap((edge) => [edge - 1, edge, edge + 1]);
const upTo = (last: number): number[] => Array.from({ length: last }, (_, i) => i + 1);

/** Orders for the routes that take any. Multiples of 4 allow vector loads without filling a tile. */
const tiledSizes = {
  cpu: [1, 2, 7, ...around(16, 32, 64), 100, ...around(128)],
  cuda: [1, 2, 7, ...around(16, 32, 64, 128, 192, 256, 320, 384, 512, 1024), 100, 132, 260, 741],
};

/** Where the oracle's n³ leaves time for fewer modes or families. */
const largerSizes = { cpu: [...around(256), 385, 513], cuda: [1537, ...around(2048), 3000, 4097] };

/** A GPU folds its float64 sums every 16 tiles, of 64 or of 128. These orders just reach a fold. */
const foldSizes = [1089, 2177];

/** The planner is searched for thresholds at these batches and orders, up to so many elements. */
const searched = {
  cpu: { batches: [1], sizes: [], mostElements: 1600 ** 2 },
  cuda: {
    batches: [1, 2, 8, 60, 200, 1000],
    sizes: [32, 48, 200, 300, 512, 1024, 2048],
    mostElements: 2 ** 28,
  },
};

/** The n³ · batch from which only the most telling families are run. */
const costly = { cpu: 400 ** 3, cuda: 4100 ** 3 };

function pick(families: Record<string, Recipe>, names: string[]): Record<string, Recipe> {
  return Object.fromEntries(names.map((name) => [name, families[name]]));
}

/** Verifies the families in batches of exactly this size, as many batches as that takes. */
async function verifyShape(lab: Lab, batch: number, n: number): Promise<void> {
  const { id, dtype } = lab.setting;
  const all = allFamilies(dtype);
  const brief = n ** 3 * batch >= costly[id] && batch < Object.keys(all).length;
  const names = brief ? ['kernel+1e-3', 'equicorrelated 0.5'] : Object.keys(all);
  for (let first = 0; first < names.length; first += batch) {
    await lab.tidy(async () => {
      const sample = await lab.sample(pick(all, names.slice(first, first + batch)), batch, n);
      await lab.verify(sample, twoModes);
    });
  }
}

/** Each x in (1, last] whose signature differs from that of x − 1, by bisection of short steps. */
async function changesOf(
  signature: (x: number) => Promise<string>,
  last: number,
): Promise<number[]> {
  const between = async (low: number, high: number): Promise<number[]> => {
    if ((await signature(low)) === (await signature(high))) return [];
    if (high === low + 1) return [high];
    const middle = (low + high) >> 1;
    return [...(await between(low, middle)), ...(await between(middle, high))];
  };
  const changes: number[] = [];
  for (let low = 1; low < last; low = Math.ceil(low * 1.1)) {
    changes.push(...(await between(low, Math.min(last, Math.ceil(low * 1.1)))));
  }
  return changes;
}

/** What selects the kernels that a shape runs on. */
async function kernelsOf({ device, setting }: Lab, batch: number, n: number): Promise<string> {
  const { dtype, precision } = setting;
  const { plan } = await explain('cholesky', { shape: [batch, n, n], dtype, precision, device });
  const width = plan.route === 'blocked' || plan.route === 'panel' ? plan.panelTiles : 0;
  return [plan.route, plan.precision, plan.resident, plan.cublasLt, width].join();
}

describeCholesky('accuracy', (test, setting) => {
  const { id, dtype } = setting;
  const families = allFamilies(dtype);
  const count = Object.keys(families).length;
  const folds = id === 'cuda' && dtype === 'float64' && !isNarrowed(setting);
  const larger = [...largerSizes[id], ...(folds ? foldSizes : [])];

  for (const variant of variantsFor(setting)) {
    const sizes = variant.largest ? upTo(variant.largest) : tiledSizes[id];
    test(
      'all families at the edges of tiles',
      async (lab) => {
        for (const n of sizes) {
          const batch = variant.largest && id === 'cuda' ? 8 * count + 1 : count;
          await lab.tidy(async () => lab.verify(await lab.sample(families, batch, n)));
        }
      },
      variant,
    );

    if (!takes(variant, larger[0])) continue;
    test(
      'larger matrices',
      async (lab) => {
        const chosen =
          id === 'cuda' ? families : pick(families, ['graded', 'sortedKernel', 'denormal']);
        for (const n of larger) {
          await lab.tidy(async () => {
            const sample = await lab.sample(chosen, Object.keys(chosen).length, n);
            await lab.verify(sample, n <= 2049 ? allModes : twoModes);
          });
        }
      },
      variant,
    );
  }

  test('both sides of each threshold in n', async (lab) => {
    const { batches, mostElements } = searched[id];
    for (const batch of batches) {
      const last = Math.floor(Math.sqrt(mostElements / batch));
      for (const n of await changesOf((x) => kernelsOf(lab, batch, x), last)) {
        await verifyShape(lab, batch, n - 1);
        await verifyShape(lab, batch, n);
      }
    }
  });

  // The CPU's plan never depends on the batch, and a narrowed one has the thresholds of float32.
  if (id === 'cpu' || isNarrowed(setting)) return;

  test('both sides of each threshold in the batch', async (lab) => {
    const { sizes, mostElements } = searched[id];
    for (const n of sizes) {
      const last = Math.floor((16 * mostElements) / (elementBytes(setting) * n ** 2));
      for (const batch of await changesOf((x) => kernelsOf(lab, x, n), last)) {
        await verifyShape(lab, batch - 1, n);
        await verifyShape(lab, batch, n);
      }
    }
  });

  test('each family alone at n = 8192', async (lab) => {
    for (const name of Object.keys(families)) {
      await lab.tidy(async () =>
        lab.verify(await lab.sample(pick(families, [name]), 1, 8192), [plainMode]),
      );
    }
  });
});
