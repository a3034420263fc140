// Plans, placement and builds for cards unlike an H100, and long work that is cut into steps.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, it, onTestFinished, vi } from 'vitest';

import { matmul, openDevice } from '../../lib/index.js';
import { planCholesky } from '../../lib/plan/cholesky.js';
import { planLinear } from '../../lib/plan/linear.js';
import { planMatmul } from '../../lib/plan/matmul.js';
import { preferForCholesky, preferForWork } from '../../lib/plan/placement.js';
import { planSolve } from '../../lib/plan/solve.js';
import { DEFAULT_SWITCHES } from '../../lib/switches.js';
import { architecturesHere } from '../../scripts/compilers.js';
import { cards, rtx3060 } from '../support/cards.js';
import { describeGpu } from '../support/devices.js';

const desktop = { ...cards.a100, id: 'cpu', kind: 'cpu', threads: 16, simd: 'avx2' } as const;
const factoring = { batch: 1, n: 8192, dtype: 'float32', upper: false, precision: 'full' } as const;

describe("'auto', once it knows the card,", () => {
  it.each([
    ['float64', rtx3060, 'cpu'],
    ['float32', rtx3060, 'cuda'],
    ['float64', cards.a100, 'cuda'],
  ] as const)('takes %s of order 8192 where it is quicker (%#)', (dtype, card, kind) => {
    const bytes = 8 * 8192 ** 2;
    const traffic = { sharedBytes: 0, streamedBytes: bytes, resultBytes: bytes, items: 1 };
    const work = { batch: 1, flops: 2 * 8192 ** 3, dtype, latency: 10 };
    for (const preference of [
      preferForCholesky({ ...factoring, dtype }, desktop),
      preferForWork(work, traffic, desktop),
    ]) {
      expect([preference.kind, preference.beside?.(card).kind]).toEqual(['cuda', kind]);
      expect(preference.beside?.(cards.h100).why).toBe(preference.why);
    }
  });
});

it('refines a float64 solve sooner where FP64 is slow', () => {
  const counts = { matrices: 1, sides: 1, n: 1024, k: 1, jittered: false, judged: false };
  const problem = {
    ...factoring,
    ...counts,
    op: 'solveSpd',
    dtype: 'float64',
    precision: 'float32',
  } as const;
  const routes = [rtx3060, cards.h100].map(
    (card) => planSolve(problem, card, DEFAULT_SWITCHES).route,
  );
  expect(routes).toEqual(['refined', 'vector']);
});

describe('a copy of cuBLASLt that cannot be used', () => {
  it('leaves the work to our own kernels, and is named in the reason', () => {
    const card = { ...cards.rtx4090, cublasLt: false, cublasLtFault: 'it is broken' };
    const sizes = { m: 8192, n: 8192, k: 8192 };
    const product = {
      ...sizes,
      batch: 1,
      dtype: 'float32',
      gated: false,
      precision: 'float16',
    } as const;
    const weights = { ...sizes, rowBytes: 4608, resident: true, promote: true };
    for (const plan of [
      planCholesky(factoring, card),
      planCholesky({ ...factoring, precision: 'float8' }, card),
      planMatmul(product, card, DEFAULT_SWITCHES),
      planLinear(weights, card, DEFAULT_SWITCHES),
    ]) {
      expect(plan).toMatchObject({
        cublasLt: false,
        reason: expect.stringContaining('it is broken'),
      });
    }
  });

  it('is one before 12.1.3, for FP8 on an RTX 4090', () => {
    const planWith = (cublasLtVersion: number) =>
      planCholesky(
        { ...factoring, n: 20000, precision: 'float8' },
        { ...cards.rtx4090, cublasLtVersion },
      );
    expect(planWith(120103).precision).toBe('float8');
    expect(planWith(120100)).toMatchObject({
      precision: 'float16',
      reason: expect.stringContaining('12.1.3'),
    });
  });
});

it.each([
  ['8.6', '86,80-ptx'],
  ['9.0 9.0 7.5 12.0', '90a,120,80-ptx'],
  ['13.0', '90-ptx,80-ptx'],
  ['No devices were found', '80,90a,80-ptx'],
])('builds from source for the cards %s', (listing, architectures) => {
  const folder = mkdtempSync(join(tmpdir(), 'batchlin-tools-'));
  onTestFinished(() => {
    vi.unstubAllEnvs();
    rmSync(folder, { recursive: true });
  });
  const outputs = { 'nvidia-smi': listing, nvcc: 'sm_80 sm_86 sm_90 sm_120' };
  for (const [name, output] of Object.entries(outputs)) {
    writeFileSync(join(folder, name), `#!/bin/sh\necho ${output}\n`, { mode: 0o755 });
  }
  vi.stubEnv('PATH', folder);
  expect(architecturesHere(join(folder, 'nvcc'))).toBe(architectures);
});

describeGpu('one product in steps', () => {
  it.each([
    ['float64', false],
    ['float32', true],
    ['float16', false],
  ] as const)('has the bits of one launch: %s, transposed %s', async (dtype, transposeA) => {
    const device = await openDevice('cuda');
    const [m, side] = [17_003, 8192];
    using a = device.randn(transposeA ? [side, m] : [m, side], { dtype, seed: 1 });
    using b = device.randn([side, side], { dtype, seed: 2 });
    using residual = device.randn([m, 1], { dtype, seed: 3 });
    using whole = a.matmul(b, { transposeA, residual });
    const { signal } = new AbortController();
    using cut = await matmul(a, b, { transposeA, residual, signal });
    using differences = device.scope(() => cut.ne(whole).sum());
    expect(await differences.item()).toBe(0);
  });
});
