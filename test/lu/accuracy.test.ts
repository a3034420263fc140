// LAPACK's families and ratios on every route of LU, and the matrices of public collections.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';

import { invEx, lu, luSolve, rcond, slogdet, solve, solveEx } from '../../lib/index.js';
import { readMatrix } from '../../lib/io/index.js';
import { describeDevices, type DeviceId, floatTypes } from '../support/devices.js';
import { FAMILIES, type Family, generalMatrices } from '../support/general-families.js';
import { REGULAR_FAMILIES } from '../support/general-families.js';
import { EPSILON, matrixAt, ratioBound, transposed, vectorAt } from '../support/general-judges.js';
import type { FloatType } from '../support/oracle.js';
import type { Floats } from '../support/row.js';
import { sides } from '../support/solve-oracle.js';
import { widths } from './blockings.js';
import { columnsRatio, eliminate, exactRcond, hadamard, identityOf, luRatio } from './oracle.js';
import { by, type Way, waysOf } from './ways.js';

/** Large orders take these, which between them have every kind of pivot. */
const FEW: readonly Family[] = ['normal', 'geometric', 'gradedRows', 'ones', 'large', 'small'];

/** A sound solution of a nearly singular system may overflow. */
const SOLVABLE: readonly Family[] = [...REGULAR_FAMILIES, 'geometric', 'gradedRows', 'glued'];

function firstBadPivot({ data, shape }: Floats, member: number): number {
  const n = shape[1];
  for (let j = 0; j < n; j++) {
    const pivot = data[(member * n + j) * n + j];
    if (pivot === 0 || !Number.isFinite(pivot)) return j + 1;
  }
  return 0;
}

async function checkWay(device: DeviceId, dtype: FloatType, way: Way, n: number): Promise<void> {
  const families = n <= 65 ? FAMILIES : FEW;
  const a = generalMatrices(families, [families.length, n, n], dtype, n);
  const [one, many] = [1, 5].map((k) => sides([families.length, n, k], dtype, k));
  const options = { device, route: way.route };
  const [factored, solved, solvedMany, inverted, logs, conditions] = await by(way, () =>
    Promise.all([
      lu(a, options),
      solveEx(a, one, options),
      solveEx(a, many, options),
      invEx(a, options),
      slogdet(a, options),
      rcond(a, options),
    ]),
  );
  const { factor, permutation, info } = factored;
  const turned = await luSolve(factor, permutation, many, { device, transpose: true });

  families.forEach((family, member) => {
    const within = (ratio: number, what: string): void =>
      expect(ratio, `${what} of ${family}`).toBeLessThanOrEqual(ratioBound(n));
    const own = matrixAt(a, member);
    within(luRatio(a, factored, member, dtype), 'the factor');
    expect(info.data[member], family).toBe(firstBadPivot(factor, member));
    if (family === 'zero' || (family === 'ones' && n > 1)) {
      const first = family === 'zero' ? 1 : 2;
      expect([solved.info.data[member], inverted.info.data[member]]).toEqual([first, first]);
      expect(matrixAt(inverted.inverse, member).data.every(Number.isNaN)).toBe(true);
      const measures = [logs.sign, logs.logAbs, conditions].map(({ data }) => data[member]);
      expect(measures).toEqual([0, -Infinity, 0]);
    }
    if (!SOLVABLE.includes(family) || info.data[member] !== 0) return;

    const ratio = (x: Floats, b: Floats, m = own): number =>
      columnsRatio(m, matrixAt(x, member), matrixAt(b, member), dtype);
    within(ratio(solved.solution, one), 'one solution');
    within(ratio(solvedMany.solution, many), 'five solutions');
    within(ratio(turned, many, transposed(own)), 'the transposed solutions');
    within(columnsRatio(own, matrixAt(inverted.inverse, member), identityOf(n), dtype), 'A⁻¹');

    const exact = exactRcond(own);
    if (exact < 30 * EPSILON[dtype]) return;
    expect(conditions.data[member] / exact, family).toBeGreaterThan(0.5);
    expect(conditions.data[member] / exact, family).toBeLessThan(n <= 32 ? 2 : 10);
    const { sign, logAbs } = eliminate(own);
    const unit = n * (EPSILON[dtype] / exact + EPSILON.float64 * Math.abs(logAbs));
    expect(logs.sign.data[member], family).toBe(sign);
    within(Math.abs(logs.logAbs.data[member] - logAbs) / unit, 'ln |det|');
  });
}

interface Listed {
  file: string;
  n: number;
  kind: string;
  cond2: number;
  logdet: number;
}

describeDevices('LU', (device) => {
  describe.each(floatTypes)('in %s', (dtype) => {
    const cases = waysOf(device, dtype).flatMap((way) => way.orders.map((n) => ({ way, n })));
    test.for(cases)('is accurate on route $way.name at n = $n', ({ way, n }) =>
      checkWay(device, dtype, way, n),
    );

    // Small integers tie all the time, and the first steps with them are exact.
    test.for(cases)('breaks ties as LAPACK does on route $way.name at n = $n', async (own) => {
      const { way, n } = own;
      const a = sides([2, n, n], dtype, n);
      const columnOf = (row: number): number => Math.floor((row * row + 3 * row) / 2) % n;
      a.data.forEach((x, at) => {
        a.data[at] = at % n === columnOf(Math.floor(at / n)) ? Math.sign(x) : 0;
      });
      const { permutation } = await by(way, () => lu(a, { device, route: way.route }));
      for (const member of [0, 1]) {
        const expected = eliminate(matrixAt(a, member)).permutation;
        expect(Array.from(vectorAt(permutation, member))).toEqual(expected);
      }
    });

    const large =
      device === 'cpu'
        ? [1536]
        : [104, 105, 152, 153, 168, 169, 192, 193, 512, 513, 1024, 1025, 2048, 2049, 4200];
    test.for(large)('is accurate as planned for one large matrix, n = %i', async (n) => {
      const [a, b] = [sides([n, n], dtype, n), sides([n, 1], dtype)];
      expect(luRatio(a, await lu(a, { device }), 0, dtype)).toBeLessThanOrEqual(10);
      const [own, x, side] = [a, await solve(a, b, { device }), b].map((m) => matrixAt(m, 0));
      expect(columnsRatio(own, x, side, dtype)).toBeLessThanOrEqual(10);
    });

    test.runIf(device === 'cuda')('is accurate where many small blocks share a panel', async () => {
      const a = sides([2, 570, 570], dtype);
      const way = { change: { ...widths(128), stripRows: 128, sharedRows: 32 } };
      const factored = await by(way, () => lu(a, { device }));
      for (const member of [0, 1]) expect(luRatio(a, factored, member, dtype)).toBeLessThan(10);
    });

    test.for(waysOf(device, dtype))(
      'factors a Hadamard matrix exactly on route $name',
      async (way) => {
        const n = 2 ** Math.floor(Math.log2(Math.max(...way.orders)));
        const a = hadamard(n, dtype);
        const { factor, permutation } = await by(way, () => lu(a, { device, route: way.route }));
        const expected = eliminate(matrixAt(a, 0));
        expect(Array.from(permutation.data)).toEqual(expected.permutation);
        expect(expected.factor.data.every((x, at) => x === factor.data[at])).toBe(true);
      },
    );

    test('solves the indefinite and unsymmetric matrices of the collections', async (context) => {
      const root = process.env.BATCHLIN_TEST_DATA ?? context.skip('BATCHLIN_TEST_DATA is not set');
      const listing = readFileSync(join(root, 'matrices', 'expected.json'), 'utf8');
      const { matrices } = JSON.parse(listing) as { matrices: Listed[] };
      const general = matrices.filter(({ kind }) => /indefinite|unsymmetric/.test(kind));
      expect(general.length).toBeGreaterThanOrEqual(3);
      for (const { file, n, cond2, logdet } of general) {
        const a = (await readMatrix(join(root, 'matrices', file), { dtype })) as Floats;
        const b = sides([n, 2], dtype);
        const [own, x, side] = [a, await solve(a, b, { device }), b].map((m) => matrixAt(m, 0));
        expect(luRatio(a, await lu(a, { device }), 0, dtype), file).toBeLessThanOrEqual(10);
        expect(columnsRatio(own, x, side, dtype), file).toBeLessThanOrEqual(10);
        if (cond2 * EPSILON[dtype] > 1e-3) continue;
        const error = Math.abs((await slogdet(a, { device })).logAbs.data[0] - logdet);
        expect(error, file).toBeLessThan(10 * n * cond2 * EPSILON[dtype]);
        const share = (await rcond(a, { device })).data[0] / exactRcond(own);
        expect(Math.abs(Math.log10(share)), file).toBeLessThan(1);
      }
    });
  });
});
