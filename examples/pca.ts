// Finds the principal components of the Palmer penguins' measurements by an SVD, and draws the first two.
//
// Data: Kristen Gorman and the Palmer Station Antarctica LTER (CC0), through vega-datasets.
// Usage: node build/js/examples/pca.js [--device cpu] [penguins.json] [chart.svg]
import { writeFile } from 'node:fs/promises';

import type { Device, Tensor } from 'batchlin';

import { drawBiplot } from './support/biplot.js';
import { FEATURES, PENGUINS, readPenguins } from './support/penguins.js';
import { inProject, printTable, runExample } from './support/program.js';

const CREDIT = 'Data: Kristen Gorman and the Palmer Station Antarctica LTER (CC0)';

/** `x` is [rows, features]. A component is a row, and has the sign that scikit-learn gives it. */
function principalComponents(
  x: Tensor,
): Record<'components' | 'variances' | 'shares' | 'scores', Tensor> {
  const [rows] = x.shape;
  const centred = x.sub(x.mean(0));
  // In their own units, grams would drown millimetres.
  const standardised = centred.div(centred.norm(0).div(Math.sqrt(rows)));
  const { u, s, vt } = standardised.svd();
  const variances = s.mul(s).div(rows - 1);
  return { components: vt, variances, shares: variances.div(variances.sum()), scores: u.mul(s) };
}

async function main(
  device: Device,
  path = PENGUINS,
  chart = inProject('build/pca.svg'),
): Promise<void> {
  const { measures, species } = await readPenguins(path);
  const x = await device.upload(measures);
  const found = device.scope(() => principalComponents(x));
  const components = await found.components.toArray<number[][]>();
  const scores = await found.scores.toArray<number[][]>();
  const variances = await found.variances.toArray<number[]>();
  const shares = await found.shares.toArray<number[]>();
  if (!shares.every(Number.isFinite)) throw new Error(`A measurement in ${path} never varies.`);

  const features = FEATURES.map((name) => name.replace(/ \(.*/, ''));
  printTable(
    {
      Component: 0,
      Variance: 6,
      Share: 6,
      ...Object.fromEntries(features.map((name) => [name, 6])),
    },
    components.map((weights, at) => [at + 1, variances[at], shares[at], ...weights]),
  );
  printTable(
    { Bird: 0, 'Component 1': 6, 'Component 2': 6 },
    scores
      .map(([first, second], bird) => [bird, first, second])
      .filter(([bird]) => bird % 50 === 0),
  );

  const title = `${scores.length} Palmer penguins on their first two principal components`;
  await writeFile(
    chart,
    drawBiplot({ scores, groups: species, components, features, shares }, title, CREDIT),
  );
  console.log(`\nChart   ${chart}`);
}

await runExample(main);
