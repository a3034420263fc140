// The routing of products with quantised weights, on the recorded facts of four cards.
import { describe, expect, test } from 'vitest';

import { planLinear, planRunRows, type LinearProblem } from '../../lib/plan/linear.js';
import type { DeviceFacts } from '../../lib/plan/types.js';
import { cards } from '../support/cards.js';
import { failure, thrownBy } from '../support/samples.js';

const { h100, a100 } = cards;
const cpu: DeviceFacts = { ...a100, id: 'cpu', kind: 'cpu', simd: 'avx2', cublasLt: false };

function problem(m: number, changes: Partial<LinearProblem> = {}): LinearProblem {
  return { m, n: 4096, k: 4096, rowBytes: 2304, resident: true, promote: false, ...changes };
}

describe.each(Object.values(cards))('on $name', (facts) => {
  test('few rows take gemv, and more the tensor cores', () => {
    const routes = [1, 4, 64, 512].map((m) => planLinear(problem(m), facts).route);
    expect(routes).toEqual(['gemv', 'gemv', 'tensor', 'tensor']);
  });

  test('every route can be forced for any shape, with tiles that the card has', () => {
    for (const route of ['naive', 'gemv', 'tensor'] as const) {
      for (const m of [1, 9, 33, 65, 129, 100_000]) {
        for (const [n, k] of [
          [1, 32],
          [131, 704],
          [64, 65536],
          [14336, 4096],
        ]) {
          const plan = planLinear(problem(m, { n, k, route }), facts);
          expect(plan.route).toBe(route);
          expect(facts.hopper ? [16, 64, 128] : [16, 64]).toContain(plan.tokens);
          expect(plan.hopper).toBe(facts.hopper && route === 'tensor');
          expect(plan.splits).toBeGreaterThanOrEqual(1);
          expect(plan.splits).toBeLessThanOrEqual(Math.ceil(k / 256));
          const tiles = Math.ceil(n / 128) * Math.ceil(m / plan.tokens);
          if (plan.hopper && plan.splits > 1) expect(tiles).toBeLessThanOrEqual(256);
        }
      }
    }
  });

  test('k is split only while multiprocessors would be idle', () => {
    expect(planLinear(problem(16, { k: 14336 }), facts).splits).toBeGreaterThan(1);
    expect(planLinear(problem(8192), facts).splits).toBe(1);
  });

  test('streamed weights get the plan of resident ones', () => {
    for (const m of [1, 16, 512]) {
      const streamed = planLinear(problem(m, { resident: false, promote: true }), facts);
      expect({ ...streamed, reason: '' }).toEqual({ ...planLinear(problem(m), facts), reason: '' });
      expect(streamed.reason).toMatch(/streamed.*promote changes nothing/);
    }
  });
});

test('tiles grow with m, unless smaller ones fill the multiprocessors better', () => {
  const tokens = (m: number, n: number): number => planLinear(problem(m, { n }), h100).tokens;
  expect([16, 64, 128, 512].map((m) => tokens(m, 14336))).toEqual([16, 64, 128, 128]);
  expect([32, 128].map((m) => tokens(m, 1024))).toEqual([16, 64]);
  expect(planLinear(problem(512), a100).tokens).toBe(64);
});

test('cuBLASLt takes many rows of promoted weights, where the device has it', () => {
  const promote = { promote: true };
  expect(planLinear(problem(4096, promote), h100).cublasLt).toBe(true);
  expect(planLinear(problem(16, promote), h100).cublasLt).toBe(false);
  expect(planLinear(problem(4096), h100).cublasLt).toBe(false);
  for (const facts of [{ ...h100, cublasLt: false }, cpu]) {
    const plan = planLinear(problem(4096, promote), facts);
    expect(plan.cublasLt).toBe(false);
    expect(plan.reason).toMatch(/promote changes nothing without cuBLASLt/);
  }
});

test("a device refuses the other kind's routes", () => {
  expect(planLinear(problem(512), cpu).route).toBe('rows');
  const forced = (route: 'rows' | 'gemv', facts: DeviceFacts): unknown =>
    thrownBy(() => planLinear(problem(1, { route }), facts));
  expect(forced('gemv', cpu)).toEqual(failure('ERR_OPTION', /'rows' on the CPU/));
  expect(forced('rows', h100)).toEqual(failure('ERR_OPTION', /on a GPU/));
});

test('a run is whole strips of 16 rows, within 64 MiB if one strip is', () => {
  for (const rowBytes of [22, 2304, 8064, 2 ** 22]) {
    expect(planRunRows(rowBytes) % 16).toBe(0);
    expect(planRunRows(rowBytes) * rowBytes).toBeLessThanOrEqual(2 ** 26);
    expect(planRunRows(rowBytes) * rowBytes).toBeGreaterThan(2 ** 25);
  }
  expect(planRunRows(2 ** 30)).toBe(16);
});
