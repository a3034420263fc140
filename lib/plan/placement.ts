// Whether a call on host data repays the trip to a GPU: the cost model of device 'auto'.
//
// Only the problem and the devices' facts count, so equal calls get the same device and the same
// bits. A card is asked for its own only once the call would repay an H100, so one that stays on the
// CPU in any case never starts CUDA. Times are in microseconds.
import { sizeOf } from '../dtype.js';
import { updateLatency, type UpdateProblem } from './factors.js';
import type { MatmulProblem } from './matmul-types.js';
import type { LinearProblem } from './linear.js';
import type { SolveProblem } from './solve-types.js';
import { choleskyLatency, LAUNCH_MICROSECONDS } from './transfer.js';
import type { CholeskyProblem, DeviceFacts } from './types.js';

// Fitted to float32 calls into existing memory, on 16 AVX-512 threads and on 2 AVX2 threads.
const CPU_FIXED = 10;
const CPU_PER_MATRIX = 0.008;
/** Per thread and microsecond. Bytes are those of the input. */
const CPU_THREAD_BYTES = 5e3;
const CPU_THREAD_FLOPS: Readonly<Record<string, number>> = {
  avx512: 110e3,
  avx2: 70e3,
  neon: 35e3,
  portable: 20e3,
};
/** Per microsecond, however many threads there are. */
const CPU_MOST_BYTES = 100e3;
/** A smaller share of the work is not worth a thread's waking. */
const CPU_LEAST_SHARE = 30;
/** One matrix keeps a thread busy for each this many rows. */
const CPU_ROWS_PER_THREAD = 400;

// Fitted to calls into a fresh array, on the 16 threads. The choice assumes one, as `out` must not
// change the bits.
/** Per microsecond: the result's pages fault at their first write. */
const CPU_FRESH_BYTES = 16e3;
/** This much of a result costs nothing more than existing memory. */
const CPU_RECYCLED_BYTES = 2 ** 21;

// An H100, from pageable memory to a fresh array.
const GPU_FIXED = 60;
/** Per microsecond. Bytes are those of the input. */
const GPU_BYTES = 10e3;
const GPU_FLOPS = 150e6;
/** Of a factorisation in float64, against one in float32. An estimate, not a fit. */
const GPU_FLOAT64_SLOWDOWN = 3;
/** A matrix and its workspace, in units of the matrix. */
const GPU_FOOTPRINT = 1.6;
/** A product's operands, result and workspace, in units of the first two. */
const GPU_PRODUCT_FOOTPRINT = 2;
/** Per microsecond, of a product in float64. */
const GPU_FLOAT64_FLOPS = 20e6;

// Other cards, from their makers' specifications.
const H100_MULTIPROCESSORS = 132;
/** A multiprocessor's tensor cores against an H100's: on an A100, and on cards with slow FP64. */
const TENSOR_SHARE = { a100: 0.45, small: 0.18 };
/** Per microsecond, of a multiprocessor's ordinary float32 arithmetic. */
const MULTIPROCESSOR_FLOPS = 435e3;

/** What becomes of an H100's `rate` on this card. */
function rateOn(card: DeviceFacts | undefined, rate: number, float64: boolean): number {
  if (!card) return rate;
  const { multiprocessors, float64Slowdown, computeCapability } = card;
  const slowFloat64 = float64Slowdown > 2;
  if (float64 && slowFloat64) return (multiprocessors * MULTIPROCESSOR_FLOPS) / float64Slowdown;
  const share = computeCapability === 80 ? TENSOR_SHARE.a100 : slowFloat64 ? TENSOR_SHARE.small : 1;
  return rate * share * Math.min(multiprocessors / H100_MULTIPROCESSORS, 1);
}

export interface Preference {
  readonly kind: 'cpu' | 'cuda';
  /** The other kind cannot make the call, so there is no falling back. */
  readonly forced: boolean;
  readonly why: string;
  /** The least memory that a card needs. */
  readonly deviceBytes: number;
  /** The choice once the card is known. */
  beside?(card: DeviceFacts): Pick<Preference, 'kind' | 'why'>;
}

type Size = Pick<CholeskyProblem, 'batch' | 'n' | 'dtype'>;

const bytesOf = ({ batch, n, dtype }: Size): number => batch * n * n * sizeOf(dtype);
const flopsOf = ({ batch, n }: Size): number => (batch * n * n * n) / 3;

/** What the CPU has to do. It reads `bytes`, and writes as many. */
interface Load {
  readonly batch: number;
  readonly bytes: number;
  /** In float32. */
  readonly flops: number;
  /** The most threads that it keeps busy. */
  readonly busy: number;
}

function loadMicroseconds({ batch, bytes, flops, busy }: Load, cpu: DeviceFacts): number {
  const work =
    batch * CPU_PER_MATRIX + bytes / CPU_THREAD_BYTES + flops / CPU_THREAD_FLOPS[cpu.simd];
  const threads = Math.max(Math.min(cpu.threads, busy, work / CPU_LEAST_SHARE), 1);
  return CPU_FIXED + Math.max(work / threads, bytes / CPU_MOST_BYTES);
}

/** Into existing memory. */
export function cpuMicroseconds(size: Size, cpu: DeviceFacts): number {
  const { batch, n, dtype } = size;
  const busy = batch * Math.max(n / CPU_ROWS_PER_THREAD, 1);
  const flops = flopsOf(size) * (dtype === 'float64' ? 2 : 1);
  return loadMicroseconds({ batch, bytes: bytesOf(size), flops, busy }, cpu);
}

function faultMicroseconds(resultBytes: number): number {
  return Math.max(resultBytes - CPU_RECYCLED_BYTES, 0) / CPU_FRESH_BYTES;
}

function gpuMicroseconds(size: Size, card?: DeviceFacts): number {
  const float64 = size.dtype === 'float64';
  const slowdown = float64 ? GPU_FLOAT64_SLOWDOWN : 1;
  const rate = rateOn(card, GPU_FLOPS / slowdown, float64);
  const work = Math.max(slowdown * choleskyLatency(size.n), flopsOf(size) / rate);
  return GPU_FIXED + bytesOf(size) / GPU_BYTES + work;
}

function preferFaster(
  onCpu: number,
  onGpu: (card?: DeviceFacts) => number,
  deviceBytes: number,
): Preference {
  function beside(card?: DeviceFacts): Pick<Preference, 'kind' | 'why'> {
    const time = onGpu(card);
    const why =
      `The call should take ${Math.round(onCpu)} µs on the CPU, ` +
      `and ${Math.round(time)} µs on a GPU with the copies.`;
    return { kind: onCpu <= time ? 'cpu' : 'cuda', why };
  }
  const { kind, why } = beside();
  return { kind, forced: false, why, deviceBytes, beside };
}

export function preferForCholesky(problem: Size, cpu: DeviceFacts): Preference {
  const { n, dtype } = problem;
  const deviceBytes = GPU_FOOTPRINT * bytesOf({ batch: 1, n, dtype });
  const onCpu = cpuMicroseconds(problem, cpu) + faultMicroseconds(bytesOf(problem));
  return preferFaster(onCpu, (card) => gpuMicroseconds(problem, card), deviceBytes);
}

/** The bytes that a call on host data moves. */
export interface Traffic {
  /** Of the inputs that all items share. */
  readonly sharedBytes: number;
  /** Of the other inputs. */
  readonly streamedBytes: number;
  readonly resultBytes: number;
  /** The parts into which the streamed inputs and the result can be cut. */
  readonly items: number;
}

/** What a card must hold at once. */
export function heldBytes({ sharedBytes, streamedBytes, resultBytes, items }: Traffic): number {
  return sharedBytes + (streamedBytes + resultBytes) / items;
}

/** Arithmetic that runs at the rate of a product. */
export interface Work {
  readonly batch: number;
  readonly flops: number;
  readonly dtype: MatmulProblem['dtype'];
  /** On a GPU, however little there is. */
  readonly latency: number;
}

export function preferForWork(
  { batch, flops, dtype, latency }: Work,
  traffic: Traffic,
  cpu: DeviceFacts,
): Preference {
  const deviceBytes = GPU_PRODUCT_FOOTPRINT * heldBytes(traffic);
  const float64 = dtype === 'float64';
  // The rates are of bytes that come in and also go out.
  const bytes = (traffic.sharedBytes + traffic.streamedBytes + traffic.resultBytes) / 2;
  const load = { batch, bytes, flops: float64 ? 2 * flops : flops, busy: Infinity };
  const onCpu = loadMicroseconds(load, cpu) + faultMicroseconds(traffic.resultBytes);
  const rate = float64 ? GPU_FLOAT64_FLOPS : GPU_FLOPS;
  const onGpu = (card?: DeviceFacts): number =>
    GPU_FIXED + bytes / GPU_BYTES + Math.max(latency, flops / rateOn(card, rate, float64));
  return preferFaster(onCpu, onGpu, deviceBytes);
}

export function preferForMatmul(
  { batch, m, n, k, dtype }: MatmulProblem,
  traffic: Traffic,
  cpu: DeviceFacts,
): Preference {
  const flops = 2 * batch * m * n * k;
  return preferForWork({ batch, flops, dtype, latency: LAUNCH_MICROSECONDS }, traffic, cpu);
}

export function preferForSolve(
  { op, batch, matrices, n, k, dtype }: SolveProblem,
  traffic: Traffic,
  cpu: DeviceFacts,
): Preference {
  // An inverse is two passes, each over half of its columns.
  const passes = op === 'choleskySolve' || op === 'solveSpd' ? 2 : 1;
  const factoring = op === 'solveSpd' ? flopsOf({ batch: matrices, n, dtype }) : 0;
  const flops = passes * batch * n * n * k + factoring;
  const latency = (factoring > 0 ? 2 : 1) * choleskyLatency(n);
  const preference = preferForWork({ batch, flops, dtype, latency }, traffic, cpu);
  // A factor lies beside its matrix, with workspace of its own.
  const factorBytes = factoring > 0 ? bytesOf({ batch: 1, n, dtype }) : 0;
  return { ...preference, deviceBytes: preference.deviceBytes + factorBytes };
}

/** A rotation of one element takes about as long as this many operations of a product. */
const ROTATION_FLOPS = 32;

export function preferForUpdate(
  problem: UpdateProblem,
  traffic: Traffic,
  cpu: DeviceFacts,
): Preference {
  const { batch, n, k, dtype } = problem;
  const flops = (ROTATION_FLOPS * batch * n * n * k) / 2;
  const latency = LAUNCH_MICROSECONDS + updateLatency(problem);
  return preferForWork({ batch, flops, dtype, latency }, traffic, cpu);
}

/** For an operation that does little more than read its input. */
export const ONE_READING: Preference = {
  kind: 'cpu',
  forced: false,
  why: 'Reading the data once is most of the work, and falls to the CPU in any case.',
  deviceBytes: 0,
};

/** For a quantised array, which a GPU takes a run at a time. `elementBytes` are the result's. */
export function preferForLinear(
  { m, n, k, rowBytes }: LinearProblem,
  elementBytes: number,
  cpu: DeviceFacts,
): Preference {
  const [streamedBytes, resultBytes] = [m * k * elementBytes, m * n * elementBytes];
  const deviceBytes = GPU_PRODUCT_FOOTPRINT * (streamedBytes + resultBytes);
  const traffic = { sharedBytes: n * rowBytes, streamedBytes, resultBytes, items: 1 };
  const dense = { batch: 1, m, n, k, dtype: 'float32', gated: false, precision: 'full' } as const;
  return { ...preferForMatmul(dense, traffic, cpu), deviceBytes };
}

/** For moeRoute, moeFeedForward and feedForward. */
export function preferForLayer(flops: number, traffic: Traffic, cpu: DeviceFacts): Preference {
  const work = { batch: 1, flops, dtype: 'float32', latency: LAUNCH_MICROSECONDS } as const;
  return preferForWork(work, traffic, cpu);
}
