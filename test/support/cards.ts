// The facts of some cards, from NVIDIA's specifications, for planners to be tested without them.
import type { DeviceFacts } from '../../lib/plan/types.js';

const GIB = 2 ** 30;

function card(
  name: string,
  computeCapability: number,
  multiprocessors: number,
  sharedKib: number,
  memoryGib: number,
  float64Slowdown = 2,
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
    float64Slowdown,
    timeLimit: false,
    cublasLt: true,
    cublasLtVersion: 130100,
    cublasLtFault: '',
    unusable: '',
  };
}

export const cards = {
  a100: card('A100', 80, 108, 163, 80),
  rtx4090: card('RTX 4090', 89, 128, 99, 24, 64),
  h100: card('H100', 90, 132, 227, 80),
  b200: card('B200', 100, 148, 227, 180),
};

/** A small one, which drives a display. */
export const rtx3060: DeviceFacts = { ...card('RTX 3060', 86, 28, 99, 12, 64), timeLimit: true };
