// Loads the test-and-benchmark addon, whose source is in bench/native.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

import type { Recipe } from './families.js';
import type { FloatArray, Inspection } from './oracle.js';

interface Batch {
  batch: number;
  n: number;
}

interface Triangles extends Batch {
  upper: boolean;
}

export interface HostTestkit {
  /** Throws if OpenBLAS cannot be loaded. */
  openblasVersion(): string;
  /** Milliseconds to factor a copy of `input` in `work`. */
  runOpenblas(
    call: Triangles & { input: FloatArray; work: FloatArray; threads: number; spread: boolean },
  ): number;
}

/** Synchronous calls on float32 arrays of the first GPU. The library's queue must be idle. */
export interface GpuTestkit {
  generate(call: Batch & { a: bigint; recipe: Recipe; seed: number }): void;
  inspect(call: Triangles & { a: bigint; factor: bigint }): Inspection;
  fill(call: { data: bigint; count: number; value: number }): void;
  poisonUnread(call: Triangles & { a: bigint }): void;
  fingerprint(call: { data: bigint; count: number }): bigint;
  flushCache(): void;
  /** Milliseconds, from a cold cache. */
  timeCopy(call: { to: bigint; from: bigint; count: number }): number;
  /** Throws if cuSOLVER cannot be loaded. */
  cusolverVersion(): string;
  /** Factors a copy of each input in its `work` array. A `perCall` of 1 loops over potrf. */
  runCusolver(call: Triangles & { inputs: bigint[]; work: bigint[]; perCall: number }): {
    milliseconds: number;
    info: Int32Array;
  };
}

export function hostTestkit(): HostTestkit {
  const require = createRequire(import.meta.url);
  const root = dirname(require.resolve('batchlin/package.json'));
  const path = join(root, 'build', 'Release', 'batchlin_testkit.node');
  if (!existsSync(path)) {
    throw new Error(`${path} is missing. Build it with: npm run build -- --testkit`);
  }
  return require(path) as HostTestkit;
}

export function gpuTestkit(): GpuTestkit {
  const testkit: HostTestkit & Partial<GpuTestkit> = hostTestkit();
  if (!testkit.generate) {
    throw new Error('The testkit was built without CUDA. Build it again with BATCHLIN_CUDA=1.');
  }
  return testkit as GpuTestkit;
}
