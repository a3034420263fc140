// Launches every kernel of choleskyPivoted.
import type { Device, PivotedRoute } from 'batchlin';

import { semidefinite } from '../../test/pivoted/judge.js';
import type { FloatType } from '../../test/support/oracle.js';
import { againstCpu, type Launch, type Section } from './section.js';

const CASES: [PivotedRoute, n: number, rank: number, maxRank: number][] = [
  ['warp', 3, 2, 3],
  ['warp', 7, 7, 9],
  ['warp', 13, 6, 4],
  ['warp', 31, 20, 31],
  ['block', 45, 22, 45],
  ['block', 70, 30, 9],
  ['grid', 75, 36, 75],
  ['grid', 40, 20, 5],
];

function launches(dtype: FloatType): Launch[] {
  return CASES.map(([route, n, rank, maxRank]) => {
    const a = semidefinite('normal', [3], [n, rank], dtype);
    a.data[n * n + n] = NaN;
    return {
      name: `${route}, n = ${n}`,
      inputs: [a],
      unaligned: true,
      call([matrices], { kind }) {
        const settings = { maxRank, tolerance: 1e-4, ...(kind === 'cuda' && { route }) };
        const result = matrices.choleskyPivoted(settings);
        return [result.factor, result.permutation, result.rank];
      },
    };
  });
}

export function pivotedSection(device: Device): Section {
  return againstCpu(device, launches);
}
