// For each switch, the two values that `--ab` compares and the calls that it concerns.
import type { Switches } from 'batchlin';

import { MIB } from '../shapes.js';
import {
  factoring,
  factoringOnHost,
  mixing,
  multiplying,
  projecting,
  solving,
} from './workloads.js';
import { replaying, type Workload } from './workloads.js';

interface Contest<Value> {
  values: readonly [Value, Value];
  /** It concerns the CPU, whichever device the benchmark has. */
  onCpu?: boolean;
  /** `cut` shrinks the largest sizes for a CPU. */
  workloads(cut: number): Workload[];
}

const ON_AND_OFF = [true, false] as const;

export const CONTESTS: { [Name in keyof Switches]: Contest<Switches[Name]> } = {
  device: {
    values: ['cuda', 'cpu'],
    workloads: (cut) => [factoringOnHost(1, 32, true), factoringOnHost(16, 512 / cut, true)],
  },
  threads: {
    values: ['auto', 1],
    onCpu: true,
    workloads: () => [factoring(4096, 32), factoring(1, 2048), multiplying(1024, 'float32')],
  },
  memoryLimit: {
    values: [0, 256 * MIB],
    workloads: (cut) => [factoring(16, 1024 / cut), factoringOnHost(256, 128 / cut)],
  },
  timeoutMs: {
    values: [0, 60_000],
    workloads: (cut) => [factoringOnHost(1, 32), factoringOnHost(256, 128 / cut)],
  },
  tensorCores: {
    values: ON_AND_OFF,
    workloads: (cut) => [
      factoring(256, 256 / cut),
      factoring(1, 4096 / cut),
      factoring(1, 4096 / cut, 'float64'),
      solving(1, 2048 / cut, 256),
      multiplying(4096 / cut, 'float32'),
      multiplying(2048 / cut, 'float64'),
      projecting(64, 4096 / cut),
      mixing(64, cut),
    ],
  },
  cooperative: {
    values: ON_AND_OFF,
    workloads: (cut) => [
      factoring(4, 512 / cut),
      factoring(1, 2048 / cut),
      projecting(1, 4096 / cut),
      mixing(1, cut),
    ],
  },
  cublasLt: {
    values: ON_AND_OFF,
    workloads: (cut) => [
      factoring(1, 16384 / cut, 'float32', 'float8'),
      multiplying(4096 / cut, 'float32', true),
      projecting(2048 / cut, 4096 / cut, 'float16'),
    ],
  },
  fusion: { values: ON_AND_OFF, workloads: (cut) => [solving(65536 / cut, 16, 1), mixing(1, cut)] },
  graphs: { values: ON_AND_OFF, workloads: (cut) => [replaying(1, cut), replaying(30, cut)] },
  log: { values: [false, true], workloads: () => [factoringOnHost(1, 32)] },
};
