// Cholesky on generated families, flaws, routes and precisions.
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';

import { cholesky, openDevice, type Precision } from '../../lib/index.js';
import { describeDevices, type DeviceId, floatTypes } from '../support/devices.js';
import { countOf } from '../support/elements.js';
import { contractFamilies, generate } from '../support/families.js';
import { itKeepsItsBits } from '../support/invariants.js';
import type { FloatType } from '../support/oracle.js';
import { axes, between, holds } from '../support/property.js';
import { expectSame, Trial } from '../support/trial.js';
import { type Route, routes, takes } from '../support/variants.js';
import { choleskyExRow, type CholeskySample } from './rows.js';

/** Families far from singular, so that only a planted flaw makes a matrix fail. */
const FAMILIES = [
  'covariance',
  'covariance*1e-20',
  'covariance*1e20',
  'graded',
  'kernel+1e-1',
  'diagonal',
  'tridiagonal',
] as const;

/** The indices wrap around. A negative value goes on the diagonal, where it is sure to fail. */
interface Flaw {
  matrix: number;
  i: number;
  j: number;
  value: number;
}

interface Problem {
  dtype: FloatType;
  batchShape: number[];
  n: number;
  family: (typeof FAMILIES)[number];
  seed: number;
  flaws: Flaw[];
  options: { upper: boolean; route: Route | undefined; precision: Precision };
}

const extents = fc.oneof(
  { weight: 1, arbitrary: fc.record({ batchShape: axes(0, 2, 2), n: fc.nat(2) }) },
  { weight: 4, arbitrary: fc.record({ batchShape: axes(1, 3, 3), n: between(1, 70) }) },
  { weight: 3, arbitrary: fc.record({ batchShape: axes(1, 300, 1), n: between(1, 12) }) },
  { weight: 1, arbitrary: fc.record({ batchShape: axes(1, 2, 1), n: between(65, 200) }) },
);

function problems(id: DeviceId): fc.Arbitrary<Problem> {
  const index = fc.nat(999);
  const value = fc.constantFrom(-1, NaN, Infinity, -Infinity);
  const precisions: Precision[] = id === 'cpu' ? ['full'] : ['full', 'float16'];
  return extents.chain(({ batchShape, n }) => {
    const able = routes[id].filter((variant) => takes(variant, n)).map(({ route }) => route);
    return fc.record({
      dtype: fc.constantFrom(...floatTypes),
      batchShape: fc.constant(batchShape),
      n: fc.constant(n),
      family: fc.constantFrom(...FAMILIES),
      seed: index,
      flaws: fc.array(fc.record({ matrix: index, i: index, j: index, value }), { maxLength: 3 }),
      options: fc.record({
        upper: fc.boolean(),
        route: fc.constantFrom(undefined, ...able),
        precision: fc.constantFrom(...precisions),
      }),
    });
  });
}

/** The input, with NaN in the triangle that is not to be read, and the info that it must earn. */
function pose({ dtype, batchShape, n, family, seed, flaws, options }: Problem): CholeskySample {
  const batch = countOf(batchShape);
  const data = generate(contractFamilies[family], batch, n, dtype, seed);
  const info = new Int32Array(batch);
  const at = (b: number, row: number, column: number): number =>
    b * n * n + (options.upper ? column * n + row : row * n + column);
  for (let b = 0; b < batch; b++) {
    for (let row = 0; row < n; row++) {
      for (let column = row + 1; column < n; column++) data[at(b, row, column)] = NaN;
    }
  }
  for (const { matrix, i, j, value } of data.length > 0 ? flaws : []) {
    const [b, row] = [matrix % batch, i % n];
    data[at(b, row, value === -1 ? row : j % (row + 1))] = value;
    info[b] = Math.min(info[b] || Infinity, row + 1);
  }
  const shape = [...batchShape, n, n];
  const results: CholeskySample['results'] = {
    factor: { shape, dtype },
    info: { shape: batchShape, dtype: 'int32' },
    jitter: { shape: batchShape, dtype: 'float64' },
  };
  return { operands: { a: { data, shape } }, settings: options, results, info };
}

describeDevices('for any problem', (device) => {
  const problem = problems(device);
  const open = async (one: Problem): Promise<Trial> =>
    new Trial(choleskyExRow, await openDevice(device), pose(one));

  it('the result meets the contract', () =>
    holds(
      200,
      fc.asyncProperty(problem, async (one) => {
        const trial = await open(one);
        trial.judge(await trial.plain());
        expectSame(trial.sample.operands, pose(one).operands);
      }),
    ));

  it('cholesky rejects exactly when a matrix fails, and names each one', () =>
    holds(
      60,
      fc.asyncProperty(problem, async (one) => {
        const trial = await open(one);
        const {
          factor,
          info: { data: info },
        } = await trial.plain();
        const indices = [...info.keys()].filter((b) => info[b] !== 0);
        const call = cholesky(trial.sample.operands.a, { ...one.options, device });
        if (indices.length === 0) return expectSame({ factor: await call }, { factor });
        const code = 'ERR_NOT_POSITIVE_DEFINITE';
        await expect(call).rejects.toMatchObject({ code, info, indices });
      }),
    ));

  describe('the bits stay the same', () =>
    itKeepsItsBits(choleskyExRow, device, problem, pose, 60));
});
