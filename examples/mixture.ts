// Fits a mixture of three Gaussians to the measurements of the Palmer penguins, by expectation and
// maximisation. Several random starts run as one batch, and nothing is read until they have ended.
//
// Data: Kristen Gorman and the Palmer Station Antarctica LTER (CC0), through vega-datasets.
// Usage: node build/js/examples/mixture.js [--device cpu] [penguins.json]
import type { Device, Tensor } from 'batchlin';

import { FEATURES, PENGUINS, readPenguins } from './support/penguins.js';
import { printTable, runExample } from './support/program.js';

const [STARTS, COMPONENTS, ROUNDS] = [8, 3, 100];
const RIDGE = 1e-6; // Keeps a component from collapsing onto a few points.

/**
 * One round. `x` is [features, points]; `shares`, each component's responsibility for each point, is
 * [starts, components, 1, points], and is updated in place.
 */
function improve(x: Tensor, shares: Tensor): Record<'weights' | 'means' | 'likelihood', Tensor> {
  const [features, points] = x.shape;
  const counts = shares.sum(-1, { keepDims: true });
  const weights = counts.div(points);
  const means = x.matmul(shares, { transposeB: true }).div(counts);
  const centred = x.sub(means);
  const covariances = centred.mul(shares).matmul(centred, { transposeB: true }).div(counts);

  const { factor } = covariances.addDiagonal(RIDGE).choleskyEx();
  const z = factor.solveTriangular(centred);
  const logDet = factor.choleskyLogDet().reshape(counts.shape);
  const misfit = z.mul(z).sum(-2, { keepDims: true }).add(logDet);
  const joint = misfit
    .add(features * Math.log(2 * Math.PI))
    .mul(-0.5)
    .add(weights.log());
  joint.softmax(1, { out: shares });
  return { weights, means, likelihood: joint.logSumExp(1).sum(-1) };
}

async function main(device: Device, path = PENGUINS): Promise<void> {
  const { measures, species } = await readPenguins(path);
  const x = await device.upload(FEATURES.map((_, at) => measures.map((bird) => bird[at])));

  const shape = [STARTS, COMPONENTS, 1, measures.length];
  const shares = device.randn(shape, { seed: 1, dtype: 'float64' }).softmax(1);
  for (let round = 1; round < ROUNDS; round++) device.scope(() => void improve(x, shares));
  const { weights, means, likelihood } = device.scope(() => improve(x, shares));

  const { data: scores } = await likelihood.read();
  printTable(
    { Start: 0, 'Log likelihood': 4 },
    Array.from(scores, (score, start) => [start, score]),
  );

  const best = likelihood.argmax();
  const ofBest = async (tensor: Tensor): Promise<number[]> =>
    Array.from((await tensor.take(best).read()).data);
  const [sizes, centres, labels] = await Promise.all(
    [weights, means, shares.argmax(1)].map(ofBest),
  );
  const names = [...new Set(species)];
  const rows = sizes.map((weight, component) => [
    weight,
    ...centres.slice(component * FEATURES.length, (component + 1) * FEATURES.length),
    ...names.map(
      (name) => species.filter((own, at) => own === name && labels[at] === component).length,
    ),
  ]);
  const columns = [
    ['Weight', 4] as const,
    ...FEATURES.map((name) => [name, 2] as const),
    ...names.map((name) => [name, 0] as const),
  ];
  printTable(
    Object.fromEntries(columns),
    rows.sort((a, b) => b[0] - a[0]),
  );
}

await runExample(main);
