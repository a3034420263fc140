// The facts of four cards, from NVIDIA's specifications, for planners to be tested without them.
import type { DeviceFacts } from '../../lib/plan/types.js';

const GIB = 2 ** 30;

function card(
  name: string,
  computeCapability: number,
  multiprocessors: number,
  sharedKib: number,
  memoryGib: number,
): DeviceFacts {
  return {
    id: 'cuda:0',
    kind: 'cuda',
    name,
    totalMemory: memoryGib * GIB,
    threads: 0,
    simd: '',
    computeCapability,
    multiprocessors,
    sharedMemoryPerBlock: sharedKib * 1024,
    hopper: computeCapability === 90,
    cublasLt: true,
    unusable: '',
  };
}

export const cards = {
  a100: card('A100', 80, 108, 163, 80),
  rtx4090: card('RTX 4090', 89, 128, 99, 24),
  h100: card('H100', 90, 132, 227, 80),
  b200: card('B200', 100, 148, 227, 180),
};
