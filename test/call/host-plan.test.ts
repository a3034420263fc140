// The planners of calls on host data: chunks, shards, and the cost model of 'auto'.
import { describe, expect, it } from 'vitest';

import { planCholesky } from '../../lib/plan/cholesky.js';
import { cpuMicroseconds, preferForCholesky } from '../../lib/plan/placement.js';
import { requireFits, requireSameBits, splitBatch } from '../../lib/plan/shards.js';
import { choleskyLatency, planChunkItems } from '../../lib/plan/transfer.js';
import type { CholeskyProblem, DeviceFacts } from '../../lib/plan/types.js';
import { cards } from '../support/cards.js';
import { failure, thrownBy } from '../support/samples.js';

function problem(batch: number, n: number, rest?: Partial<CholeskyProblem>): CholeskyProblem {
  return { batch, n, dtype: 'float32', upper: false, precision: 'full', ...rest };
}

function cpu(threads: number, simd: string): DeviceFacts {
  return { ...cards.a100, id: 'cpu', kind: 'cpu', threads, simd };
}

describe('chunks', () => {
  function chunkItems(batch: number, n: number): number {
    const plan = planCholesky(problem(batch, n), cards.h100);
    return planChunkItems(batch, n * n * 4, choleskyLatency(n, plan));
  }

  it('leave a small batch whole, and never cut a matrix', () => {
    expect([chunkItems(1, 1), chunkItems(300, 32), chunkItems(8, 8192)]).toEqual([1, 300, 1]);
  });

  it('grow with the square root of the batch', () => {
    expect(chunkItems(409_600, 32) / chunkItems(4096, 32)).toBeCloseTo(10, -0.5);
  });

  it('are larger where one launch is slow', () => {
    expect(chunkItems(264, 1024) * 1024 * 1024 * 4).toBeGreaterThanOrEqual(36e6);
  });
});

describe('shards', () => {
  it('cover the batch evenly, and none is empty', () => {
    expect(splitBatch(10, 3).flat()).toEqual([0, 4, 4, 7, 7, 10]);
    expect(splitBatch(2, 3).flat()).toEqual([0, 1, 1, 2]);
  });

  it('are cut at multiples of a grain, and leave no shorter rest', () => {
    expect(splitBatch(1000, 3, 128).flat()).toEqual([0, 384, 384, 640, 640, 1000]);
    expect(splitBatch(255, 3, 128).flat()).toEqual([0, 255]);
  });

  it('need cards that give the same bits', () => {
    const { a100, h100 } = cards;
    const smaller = { ...a100, id: 'cuda:1', name: 'A30', multiprocessors: 56 };
    const check = (n: number, other: DeviceFacts): unknown =>
      thrownBy(() => requireSameBits(planCholesky(problem(8, n), a100), a100, other));
    expect(check(512, smaller)).toBeUndefined();
    expect(check(8192, { ...a100, id: 'cuda:1' })).toBeUndefined();
    expect(check(8192, smaller)).toEqual(failure('ERR_OPTION', /A100.+cuda:1.+A30/));
    expect(check(512, h100)).toEqual(failure('ERR_OPTION', /80.+90/));
  });

  it('need room for one matrix', () => {
    expect(thrownBy(() => requireFits(4e10, cards.h100))).toBeUndefined();
    expect(thrownBy(() => requireFits(4e10, cards.rtx4090))).toEqual(
      failure('ERR_OUT_OF_MEMORY', /40000000000 bytes.+25769803776/),
    );
  });
});

describe("the cost model of 'auto'", () => {
  const [server, laptop] = [cpu(16, 'avx512'), cpu(2, 'avx2')];

  it.each([
    [server, 65536, 4, 114],
    [server, 8192, 16, 125],
    [server, 4096, 32, 291],
    [server, 1, 2048, 5692],
    [laptop, 65536, 4, 712],
    [laptop, 8192, 16, 881],
    [laptop, 4096, 32, 1773],
    [laptop, 1, 2048, 19865],
    [laptop, 128, 128, 1667],
    [laptop, 8, 512, 3769],
  ])('is within a quarter of recorded CPU time %#', (facts, batch, n, microseconds) => {
    expect(Math.abs(cpuMicroseconds(problem(batch, n), facts) / microseconds - 1)).toBeLessThan(
      0.25,
    );
  });

  // Microseconds on the server's CPU and on its H100, from a plain array to a fresh one.
  it.each([
    [1, 8, 14, 38],
    [4096, 8, 126, 346],
    [65536, 8, 1108, 2010],
    [1, 32, 22, 52],
    [4096, 32, 747, 1848],
    [1, 128, 43, 76],
    [256, 128, 607, 1422],
    [1, 256, 118, 153],
    [16, 256, 224, 501],
    [1, 512, 468, 254],
    [16, 512, 1756, 1539],
    [640, 512, 76199, 70376],
    [1, 1024, 1303, 618],
    [8, 1024, 4132, 2991],
    [64, 1024, 34940, 27776],
    [1, 2048, 5605, 1438],
  ])('picks a device within 15%% of the faster for %i of order %i', (batch, n, onCpu, onGpu) => {
    const { kind } = preferForCholesky(problem(batch, n), server);
    expect(kind === 'cpu' ? onCpu : onGpu).toBeLessThanOrEqual(1.15 * Math.min(onCpu, onGpu));
  });

  it('keeps small calls on any CPU and sends large matrices away', () => {
    for (const facts of [server, laptop, cpu(1, 'portable'), cpu(256, 'avx512')]) {
      const kinds = [problem(0, 0), problem(4, 32), problem(1, 16384)].map(
        (each) => preferForCholesky(each, facts).kind,
      );
      expect(kinds).toEqual(['cpu', 'cpu', 'cuda']);
    }
  });

  it('sends a batch away sooner from a weak CPU', () => {
    expect(preferForCholesky(problem(4096, 32), server).kind).toBe('cpu');
    expect(preferForCholesky(problem(4096, 32), laptop).kind).toBe('cuda');
  });

  it('weighs float64 by its own bytes and rates', () => {
    const [small, large] = [32, 16384].map((n) => problem(1, n, { dtype: 'float64' }));
    expect(preferForCholesky(small, server).kind).toBe('cpu');
    expect(preferForCholesky(large, server)).toMatchObject({
      kind: 'cuda',
      deviceBytes: 2 * preferForCholesky(problem(1, 16384), server).deviceBytes,
    });
  });
});
