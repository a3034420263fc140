// Runs tensor methods at each SIMD level of the CPU, which only a fresh process can choose.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { deserialize, serialize } from 'node:v8';
import { expect } from 'vitest';

import type { HostArray } from '../../lib/index.js';
import { describeOn } from './devices.js';
import { bytesOf } from './elements.js';

export interface MethodCall {
  name: string;
  /** Without one, the method is the device's. */
  self?: HostArray;
  method: string;
  args: unknown[];
  /** Of several results, the one that is judged. */
  key?: string;
  /** What is wrong with the result, if anything. */
  judge: (result: HostArray) => string | undefined;
}

/** Only ends a hang. */
const TIMEOUT = 300_000;

function run(calls: MethodCall[], simd: string, threads: number): HostArray[] {
  const program = fileURLToPath(new URL('../programs/methods.js', import.meta.url));
  const output = execFileSync(process.execPath, [program], {
    env: { ...process.env, BATCHLIN_SIMD: simd, BATCHLIN_THREADS: String(threads) },
    input: serialize(calls.map(({ self, method, args, key }) => ({ self, method, args, key }))),
    maxBuffer: Infinity,
    timeout: TIMEOUT,
  });
  return deserialize(output) as HostArray[];
}

/** Each call must satisfy its judge, and have the same bits on one thread and on many. */
export function expectRight(simd: string, calls: MethodCall[]): void {
  const [alone, shared] = [1, 7].map((threads) => run(calls, simd, threads));
  const faults = calls.flatMap(({ name, judge }, at) => {
    const same = bytesOf(alone[at]).equals(bytesOf(shared[at]));
    const fault = same ? judge(alone[at]) : 'its bits depend on the threads';
    return fault ? `${name}: ${fault}` : [];
  });
  expect(calls.length).toBeGreaterThan(0);
  expect(faults.slice(0, 10)).toEqual([]);
}

/** A level that the processor lacks runs as the next below. */
export function describeLevels(title: string, body: (simd: string) => void): void {
  for (const simd of ['portable', 'avx2', 'avx512']) {
    describeOn('cpu', `${title}, up to ${simd}`, () => {
      body(simd);
    });
  }
}
