// Loads the test-and-benchmark addon, whose source is in bench/native.
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

import type { Recipe } from './families.js';
import type { FloatArray, FloatType, Inspection } from './oracle.js';

interface Batch {
  batch: number;
  n: number;
}

interface Triangles extends Batch {
  upper: boolean;
}

interface Typed {
  dtype: FloatType;
}

interface LapackCall {
  routine?: 'potrf' | 'getrf' | 'geqrf' | 'gesv' | 'getri';
  input: FloatArray;
  work: FloatArray;
  threads: number;
  spread: boolean;
}

export interface HostTestkit {
  /** Throws if OpenBLAS cannot be loaded. */
  openblasVersion(): string;
  /** Milliseconds for a routine, potrf by default, on a copy of `input` in `work`. */
  runOpenblas(call: Triangles & LapackCall): number;
}

/** Synchronous calls on arrays of the first GPU. The library's queue must be idle. */
export interface GpuTestkit {
  generate(call: Typed & Batch & { a: bigint; recipe: Recipe; seed: number }): void;
  inspect(call: Typed & Triangles & { a: bigint; factor: bigint }): Inspection;
  /** Of the worst of the k columns of any matrix, in units of ε: see bench/native/residual.h. */
  backwardError(call: Typed & Batch & { a: bigint; x: bigint; b: bigint; k: number }): number;
  fill(call: Typed & { data: bigint; count: number; value: number }): void;
  poisonUnread(call: Typed & Triangles & { a: bigint }): void;
  fingerprint(call: Typed & { data: bigint; count: number }): bigint;
  flushCache(): void;
  /** Milliseconds, from a cold cache. */
  timeCopy(call: Typed & { to: bigint; from: bigint; count: number }): number;
  /** Throws if cuSOLVER cannot be loaded. */
  cusolverVersion(): string;
  /** Factors a copy of each input in its `work` array. A `perCall` of 1 loops over potrf. */
  runCusolver(call: Typed & Triangles & { inputs: bigint[]; work: bigint[]; perCall: number }): {
    milliseconds: number;
    info: Int32Array;
  };
  /** Milliseconds for potrf and potrs, on one matrix and one right-hand side. */
  solveWithCusolver(
    call: Typed & { a: bigint; b: bigint; work: bigint; x: bigint; n: number; upper: boolean },
  ): number;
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
