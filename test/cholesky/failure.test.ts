// Matrices that cannot be factored: the right `info`, NaN throughout, and no harm to their neighbours.
import { contractFamilies, generate } from '../support/families.js';
import { describeCholesky, type Lab, type Sample, twoModes } from '../support/lab.js';
import type { FloatArray } from '../support/oracle.js';
import { takes, variantsFor } from '../support/variants.js';

const sizes = {
  cpu: [1, 3, 17, 64, 150, 270],
  cuda: [1, 2, 3, 6, 8, 13, 16, 24, 32, 33, 48, 64, 100, 256, 391],
};

/** An entry of the lower triangle and its mirror image, replaced. */
type Defect = [i: number, j: number, value: number];

/** Defects in the first and last rows and columns of strips and tiles, each with its own matrix. */
function defectsFor(n: number): Defect[][] {
  const edges =
    n <= 64
      ? [0, 1, 5, 15, 16, 31, 32]
      : n <= 256
        ? [0, 15, 16, 63, 64, 127, 128]
        : [0, 127, 128, 256];
  const lines = [...new Set([...edges, n - 1])].filter((line) => line < n);
  const single = lines.flatMap((i) =>
    lines
      .filter((j) => j <= i)
      .flatMap((j) =>
        [NaN, Infinity, -Infinity, ...(i === j ? [0, -1] : [50, 1e30])].map((value): Defect => [
          i,
          j,
          value,
        ]),
      ),
  );
  // The defect that a sweep by columns meets first is not in the first failing minor.
  const pair: Defect[] = [
    [n - 1, 0, NaN],
    [n >> 1, n >> 1, -1],
  ];
  return [...single.map((defect) => [defect]), pair];
}

/** Copies of one good matrix, with the defects of each listed index, and the same batch unspoilt. */
async function spoil(
  lab: Lab,
  good: FloatArray,
  batch: number,
  defects: Map<number, Defect[]>,
): Promise<{ spoilt: Sample; clean: Sample['a'] }> {
  const n = Math.sqrt(good.length);
  const shape = [batch, n, n];
  const data = new (good instanceof Float32Array ? Float32Array : Float64Array)(batch * n * n);
  for (let b = 0; b < batch; b++) data.set(good, b * n * n);
  const clean = lab.own(await lab.device.upload({ data, shape }));
  const failures = new Map<number, number>();
  for (const [b, list] of defects) {
    for (const [i, j, value] of list) data[(b * n + i) * n + j] = data[(b * n + j) * n + i] = value;
    failures.set(b, Math.min(...list.map(([i]) => i + 1)));
  }
  const nameOf = (b: number): string =>
    defects
      .get(b)
      ?.map(([i, j, value]) => `a[${i}][${j}]=${value}`)
      .join(' ') ?? 'good';
  return {
    spoilt: { a: lab.own(await lab.device.upload({ data, shape })), nameOf, failures },
    clean,
  };
}

/** Requires the listed runs of matrices to have the bits that they have in the clean batch. */
async function verifyNeighbours(
  lab: Lab,
  spoilt: Sample,
  clean: Sample['a'],
  runs: [number, number][],
): Promise<void> {
  await lab.attempt(clean, 'neighbours', async () => {
    const factors = [lab.factor(spoilt.a).factor, lab.factor(clean).factor];
    const found: string[] = [];
    for (const [start, end] of runs) {
      const [actual, expected] = factors.map((factor) => lab.own(factor.slice(start, end)));
      if ((await lab.rig.fingerprint(actual)) !== (await lab.rig.fingerprint(expected))) {
        found.push(`[${start}, ${end}) changed beside a failed matrix`);
      }
    }
    return found;
  });
}

describeCholesky('failure', (test, setting) => {
  const { id, dtype } = setting;
  for (const variant of variantsFor(setting)) {
    test(
      'info names the row of a NaN, an infinity or a bad pivot',
      async (lab) => {
        for (const n of sizes[id].filter((size) => takes(variant, size))) {
          // A good matrix, then six bad ones, over and over, puts good ones in every lane.
          const placed = defectsFor(n).map((list, k): [number, Defect[]] => [
            k + 1 + Math.floor(k / 6),
            list,
          ]);
          const batch = placed[placed.length - 1][0] + 2;
          await lab.tidy(async () => {
            const good = generate(contractFamilies['kernel+1e-1'], 1, n, dtype);
            const { spoilt, clean } = await spoil(lab, good, batch, new Map(placed));
            await lab.verify(spoilt, id === 'cpu' ? twoModes : undefined);
            await verifyNeighbours(lab, spoilt, clean, [
              [0, 1],
              [batch - 1, batch],
            ]);
          });
        }
      },
      variant,
    );

    test(
      'a singular matrix at index 777 fails alone',
      async (lab) => {
        const good = (dtype === 'float32' ? Float32Array : Float64Array).of(1, 0.5, 0.5, 1);
        const { spoilt, clean } = await spoil(lab, good, 1000, new Map([[777, [[1, 0, 1]]]]));
        await lab.verify(spoilt);
        await verifyNeighbours(lab, spoilt, clean, [
          [0, 777],
          [778, 1000],
        ]);
      },
      variant,
    );
  }
});
