// Launches every kernel of LU and of the calls that rest on it.
import { withLuPlan } from '#internal';
import type { Device, LuPlan, Tensor } from 'batchlin';

import { hadamard, scrambled } from '../../test/lu/oracle.js';
import { IN_MEMORY, widths } from '../../test/lu/blockings.js';
import type { FloatType } from '../../test/support/oracle.js';
import { sides } from '../../test/support/solve-oracle.js';
import { againstCpu, type Launch, type Sections } from './section.js';

function everything([a, b]: Tensor[]): Tensor[] {
  const { factor, permutation, info } = a.lu();
  const turned = factor.luSolve(permutation, b, { transpose: true });
  const results = [a.solveEx(b).solution, a.invEx().inverse, a.slogdet().logAbs];
  return [factor, permutation, info, turned, ...results];
}

function planned(dtype: FloatType): Launch[] {
  return [1, 2, 3, 4, 5, 6, 7, 8, 11, 12, 13, 30, 45, 70, 131].map((n) => ({
    name: `n = ${n}`,
    inputs: [scrambled([n < 32 ? 5 : 2], n, dtype), sides([n, n % 2 ? 1 : 4], dtype)],
    unaligned: true,
    call: everything,
  }));
}

function estimates(dtype: FloatType): Launch[] {
  return [5, 35].map((n) => ({
    name: `rcond, n = ${n}`,
    inputs: [scrambled([2], n, dtype), sides([n], dtype)],
    call: ([a, b]) => [
      a.invEx({ minRcond: 0.9 }).info,
      a.matmul(a, { transposeB: true }).solveSpdEx(b, { minRcond: 1e-4 }).solution,
    ],
  }));
}

function blocked(dtype: FloatType): Launch[] {
  const changes: [number, Partial<LuPlan>][] = [
    [99, {}],
    [128, {}],
    [261, { ...widths(64), stripThreads: 32, looksAhead: true }],
    [135, { ...widths(64), outerWidth: 128, stripRows: 64, sharedRows: 64 }],
    [67, { ...widths(32), ...IN_MEMORY, tensorCores: false }],
  ];
  return changes.map(([n, change]) => ({
    name: `n = ${n}, ${JSON.stringify(change)}`,
    inputs: [n === 128 ? hadamard(n, dtype) : scrambled([], n, dtype)],
    call([a], { kind }) {
      const { factor, permutation } = withLuPlan(
        (plan) => ({ ...plan, ...change }),
        () => a.lu(kind === 'cuda' ? { route: 'blocked' } : {}),
      );
      return [factor, permutation];
    },
  }));
}

export function luSections(device: Device): Sections {
  return new Map([
    ['lu', againstCpu(device, (dtype) => [...planned(dtype), ...estimates(dtype)])],
    ['lu/blocked', againstCpu(device, blocked)],
  ]);
}
