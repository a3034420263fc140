// Matrices from the Harwell-Boeing and SuiteSparse collections, against LAPACK's verdicts. They are
// read from the folder that BATCHLIN_TEST_DATA names.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';

import { readMatrix } from '../../lib/io/index.js';
import { describeCholesky, type Lab, plainMode, routesFor, twoModes } from '../support/lab.js';
import { epsilon } from '../support/oracle.js';
import { takes, variantsFor } from '../support/variants.js';

interface Expected {
  file: string;
  n: number;
  symmetric: boolean;
  cond2_unit_diagonal: number | null;
  logdet: number;
  dpotrf_info: number;
  spotrf_info: number;
}

async function verifyFile(lab: Lab, folder: string, expected: Expected): Promise<void> {
  const { id, dtype } = lab.setting;
  const { file, n } = expected;
  const { data } = await readMatrix(join(folder, file), { dtype });
  const a = lab.own(await lab.device.upload({ data, shape: [1, n, n] }));
  const condition = expected.cond2_unit_diagonal ?? 0;
  const { factor, info } = lab.factor(a);

  // Beyond 1/ε a breakdown is as right as a factor, but either must be in good form.
  const beyondReach = condition * epsilon[dtype] > 1;
  const lapack = dtype === 'float32' ? expected.spotrf_info : expected.dpotrf_info;
  const verdict = beyondReach ? (await info.read()).data[0] : lapack;
  const modes =
    beyondReach || !expected.symmetric ? [plainMode] : id === 'cpu' ? twoModes : undefined;
  await lab.verify({ a, nameOf: () => file, failures: new Map([[0, verdict]]) }, modes);

  if (beyondReach || lapack !== 0 || lab.setting.precision !== 'full') return;
  await lab.attempt(a, file, async () => {
    const l = (await factor.read()).data;
    let logDet = 0;
    for (let i = 0; i < n; i++) logDet += 2 * Math.log(l[i * n + i]);
    // Each of n eigenvalues may move by ρε times the condition, and the moves add up as random ones.
    const allowed =
      32 * epsilon[dtype] * condition * Math.sqrt(n) + 1e-13 * Math.abs(expected.logdet);
    return Math.abs(logDet - expected.logdet) <= allowed
      ? []
      : [`ln det ${logDet}, not ${expected.logdet}`];
  });
}

describeCholesky('collection', (test, setting) => {
  for (const variant of setting.id === 'cpu' ? routesFor(setting) : variantsFor(setting)) {
    test(
      'agrees with LAPACK',
      async (lab) => {
        const root = process.env.BATCHLIN_TEST_DATA ?? lab.skip('BATCHLIN_TEST_DATA is not set');
        const folder = join(root, 'matrices');
        const listing = readFileSync(join(folder, 'expected.json'), 'utf8');
        for (const expected of (JSON.parse(listing) as { matrices: Expected[] }).matrices) {
          if (takes(variant, expected.n)) await lab.tidy(() => verifyFile(lab, folder, expected));
        }
      },
      variant,
    );
  }
});
