// The CPU's spectra at each SIMD level, and on one thread and many.
import { it } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { floatTypes } from '../support/devices.js';
import { FAMILIES, generalMatrices, symmetricMatrices } from '../support/general-families.js';
import { matrixAt, matrixOf, membersOf, orthogonalityRatio } from '../support/general-judges.js';
import {
  type Matrix,
  product,
  ratioBound,
  residualRatio,
  scaled,
} from '../support/general-judges.js';
import { timesDiagonal, transposed, unitScale, worstOf } from '../support/general-judges.js';
import { describeLevels, expectRight, type MethodCall } from '../support/levels.js';
import type { FloatType } from '../support/oracle.js';
import { gradientRatio } from './judges.js';

/** Each of the first two has a route of its own. Threads share the last. */
const SIZES = [
  [FAMILIES.length, 7],
  [FAMILIES.length, 37],
  [1, 370],
];

function judgeOf(a: HostArray, ratioAt: (result: HostArray, member: number) => number) {
  return (result: HostArray): string | undefined => {
    const { ratio, member } = worstOf(membersOf(a), (at) => ratioAt(result, at));
    return ratio <= ratioBound(a.shape[1]) ? undefined : `member ${member} has a ratio of ${ratio}`;
  };
}

function callsOf(dtype: FloatType, [batch, n]: number[]): MethodCall[] {
  const symmetric = symmetricMatrices(FAMILIES, [batch, n, n], dtype);
  const tall = generalMatrices(FAMILIES, [batch, n + 3, n], dtype);
  const b = generalMatrices('normal', [batch, n + 3, 2], dtype);
  // Orthonormal columns `v` are eigenvectors if A V = V diag(transpose(V) A V).
  const eigenRatio = (a: Matrix, v: Matrix): number => {
    const image = product(a, v);
    const weighted = matrixOf(n, n, (i, j) => image.data[i * n + j] * v.data[i * n + j]);
    const values = product(
      matrixOf(1, n, () => 1),
      weighted,
    ).data;
    const residual = residualRatio(a, timesDiagonal(v, values), transposed(v), dtype);
    return Math.max(residual, orthogonalityRatio(v, dtype));
  };
  const inUnits = (all: HostArray, at: number) => {
    const a = matrixAt(all, at);
    return scaled(a, unitScale(a));
  };
  return [
    {
      self: symmetric,
      method: 'eigh',
      args: [],
      key: 'vectors',
      judge: judgeOf(symmetric, (v, at) => eigenRatio(inUnits(symmetric, at), matrixAt(v, at))),
    },
    {
      self: tall,
      method: 'svd',
      args: [],
      key: 'vt',
      judge: judgeOf(tall, (vt, at) => {
        const a = inUnits(tall, at);
        return eigenRatio(product(transposed(a), a), transposed(matrixAt(vt, at)));
      }),
    },
    {
      self: tall,
      method: 'lstsq',
      args: [b],
      key: 'solution',
      judge: judgeOf(tall, (x, at) =>
        gradientRatio({ a: matrixAt(tall, at), b: matrixAt(b, at), x: matrixAt(x, at), dtype }),
      ),
    },
  ].map((call) => ({ ...call, name: `${call.method} of ${batch} × ${n} in ${dtype}` }));
}

describeLevels('spectra', (simd) => {
  it('are right, and the same on any number of threads', () => {
    const calls = floatTypes.flatMap((dtype) => SIZES.flatMap((size) => callsOf(dtype, size)));
    expectRight(simd, calls);
  });
});
