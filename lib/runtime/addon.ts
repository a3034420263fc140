// Loads the native addon on first need, and types what native/binding/addon.cc exports.
import type { TypedData } from '../dtype.js';
import type { ErrorCode } from '../errors.js';
import type { DeviceFacts } from '../plan/types.js';
import { loadBinary } from './package.js';

/** The number of a task in its queue. */
export type Ticket = number;
/** A buffer's handle; or host memory, on a device that shares it. */
export type Memory = number | TypedData | Uint8Array;

/** The two words of WatchCell in native/core/watch.h. */
export type WatchCell = Int32Array;

export type PlanArguments = [
  route: number,
  precision: number,
  resident: boolean,
  hopper: boolean,
  cublasLt: boolean,
  tensorCores: boolean,
  panelTiles: number,
  groupSize: number,
];

/** No tries turn it off. */
export type JitterArguments = [tries: number, start: number, factor: number];

export type WeightsArguments = [format: number, n: number, k: number, promoted: boolean];

export type MatrixArguments =
  | [given: false]
  | [
      given: true,
      dtype: number,
      broadcastsRows: boolean,
      broadcastsColumns: boolean,
      memory: Memory,
      offset: number,
    ];

/** Packed weights on the device; or GGUF blocks on the host, streamed in runs of rows. */
type SourceArguments =
  [runRows: 0, packed: number, offset: number] | [runRows: number, blocks: Uint8Array];

export type LinearArguments = [
  ...WeightsArguments,
  ...SourceArguments,
  ...([second: false] | [second: true, packed: number, offset: number]),
  m: number,
  gap: number,
  ...x: MatrixArguments,
  ...gate: MatrixArguments,
  ...residual: MatrixArguments,
  dtype: number,
  out: Memory,
  outOffset: number,
  activation: number,
  route: number,
  hopper: boolean,
  cublasLt: boolean,
  tokens: number,
  splits: number,
];

/** A reference to a block of pinned host memory. */
export type BlockHandle = { readonly opaque: unique symbol };

export interface Outcome {
  readonly ticket: Ticket;
  readonly value: number;
  /** Present if the task failed. */
  readonly code?: ErrorCode;
  readonly message?: string;
}

/** Bytes. Workspace counts as live while an operation holds it. */
export interface MemoryUse {
  live: number;
  peak: number;
  /** Freed, and kept for reuse. */
  cached: number;
}

/** A device's thread and queue. `reported` asks for an Outcome; offsets are in bytes. */
export interface Connection {
  /** `ordinal` is that of a CUDA card, or -1 for the CPU. Always reported, as is listCuda. */
  open(ordinal: number): Ticket;
  listCuda(): Ticket;
  facts(): Omit<DeviceFacts, 'id' | 'kind'>[];
  sharesHostMemory(): boolean;
  memory(): MemoryUse;

  createBuffer(bytes: number): number;
  releaseBuffer(handle: number): void;
  /** `limit` is the most that all blocks of the process may come to. */
  reserveBlock(bytes: number, limit: number): BlockHandle;
  commitBlock(reported: boolean, block: BlockHandle): Ticket;

  collect(): Outcome[];
  hasOutcomes(): boolean;
  /** While this is on, outcomes are not announced. */
  setPolling(polling: boolean): void;
  /** Why the device is lost, if it is. */
  loss(): string | undefined;
  /** Gives up after `milliseconds`, unless that is 0. */
  waitFor(ticket: Ticket, milliseconds: number): void;
  hold(): void;
  resume(): void;
  park(): void;
  close(): void;

  /** Gives a graph's handle. Until endGraph, calls that write a buffer are recorded in it. */
  beginGraph(): number;
  pauseGraph(paused: boolean): void;
  /** `asOne` asks for a graph of the device, where it has them. */
  endGraph(asOne: boolean): void;
  replayGraph(reported: boolean, graph: number): Ticket;
  releaseGraph(reported: boolean, graph: number): Ticket;

  synchronize(reported: boolean): Ticket;
  resetPeak(reported: boolean): Ticket;
  startTimer(reported: boolean): Ticket;
  stopTimer(reported: boolean): Ticket;
  crash(reported: boolean): Ticket;
  limitMemory(reported: boolean, bytes: number): Ticket;
  setThreads(reported: boolean, threads: number): Ticket;
  upload(reported: boolean, host: TypedData, to: Memory, offset: number): Ticket;
  download(reported: boolean, host: TypedData, from: Memory, offset: number): Ticket;
  copy(
    reported: boolean,
    bytes: number,
    to: Memory,
    toOffset: number,
    from: Memory,
    fromOffset: number,
  ): Ticket;
  zero(reported: boolean, bytes: number, to: Memory, offset: number, watch?: WatchCell): Ticket;
  address(reported: boolean, bytes: number, of: Memory, offset: number): Ticket;
  packedBytes(...shape: WeightsArguments): number;
  packWeights(
    reported: boolean,
    ...rest: [
      ...WeightsArguments,
      packed: Memory,
      offset: number,
      firstRow: number,
      rows: number,
      blocks: Uint8Array,
    ]
  ): Ticket;
  linear(reported: boolean, ...rest: [...LinearArguments, watch?: WatchCell]): Ticket;
  /** See lib/ops/moe-route.ts and moe-feed-forward.ts for the arguments of these two. */
  route(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  experts(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  /** The arguments of these three vary with the batch's rank: see lib/ops/matmul-launch.ts. */
  matmulPair(reported: boolean, ...rest: (Memory | boolean)[]): Ticket;
  matmul(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  matmulHost(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  /** As do those of these two: see lib/ops/solve-launch.ts. */
  solve(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  solveHost(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  /** See lib/ops/strided.ts for the arguments of these two. */
  map(reported: boolean, ...rest: (Memory | boolean)[]): Ticket;
  reduce(reported: boolean, ...rest: (Memory | boolean)[]): Ticket;
  /** See lib/ops/top-k.ts. */
  topK(reported: boolean, ...rest: (Memory | undefined)[]): Ticket;
  /** On the CPU. Fills `bytes` if `quantise` is set, and otherwise `values`. */
  convertBlocks(
    reported: boolean,
    quantise: boolean,
    format: number,
    rows: number,
    k: number,
    values: TypedData,
    bytes: Uint8Array,
    watch?: WatchCell,
  ): Ticket;
  /** `packed` says that `factor` holds only the diagonals, as it always does for logDetHost. */
  logDet(
    reported: boolean,
    batch: number,
    n: number,
    dtype: number,
    packed: boolean,
    factor: Memory,
    factorOffset: number,
    out: Memory,
    outOffset: number,
    watch?: WatchCell,
  ): Ticket;
  logDetHost(
    reported: boolean,
    batch: number,
    n: number,
    dtype: number,
    diagonals: TypedData,
    out: TypedData,
    chunkItems: number,
    watch?: WatchCell,
  ): Ticket;
  /** The arguments of these two vary with the batch's rank: see lib/ops/cholesky-update.ts. */
  choleskyUpdate(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  choleskyUpdateHost(reported: boolean, ...rest: (Memory | boolean | undefined)[]): Ticket;
  checkSymmetric(
    reported: boolean,
    batch: number,
    n: number,
    dtype: number,
    tolerance: number,
    a: Memory,
    aOffset: number,
    watch?: WatchCell,
  ): Ticket;
  cholesky(
    reported: boolean,
    batch: number,
    n: number,
    dtype: number,
    upper: boolean,
    /** Negative for no check. */
    symmetryTolerance: number,
    a: Memory,
    aOffset: number,
    factor: Memory,
    factorOffset: number,
    info: Memory,
    infoOffset: number,
    ...rest: [
      ...PlanArguments,
      watch: WatchCell | undefined,
      ...JitterArguments,
      amounts?: Memory,
      amountsOffset?: number,
    ]
  ): Ticket;
  choleskyHost(
    reported: boolean,
    batch: number,
    n: number,
    dtype: number,
    upper: boolean,
    a: TypedData,
    factor: TypedData,
    info: TypedData,
    /** The factor is a new result, whose pages may not exist yet. */
    fresh: boolean,
    chunkItems: number,
    ...rest: [
      ...PlanArguments,
      watch: WatchCell | undefined,
      ...JitterArguments,
      amounts?: TypedData,
    ]
  ): Ticket;
}

export interface Addon {
  Connection: new (
    onOutcomes: () => void,
    makeError: (code: ErrorCode, message: string) => Error,
  ) => Connection;
  adjustExternalMemory(bytes: number): void;
  /** Undefined where the runtime forbids external buffers. */
  viewBlock(block: BlockHandle, bytes: number, onGone?: () => void): ArrayBuffer | undefined;
  dropBlock(block: BlockHandle): void;
  /** False if it was detached already. */
  detach(buffer: ArrayBuffer): boolean;
  pinnedBytes(): number;
  crossings(): { copies: number; waits: number };
}

let loaded: Addon | undefined;

export function addon(): Addon {
  return (loaded ??= loadBinary() as Addon);
}
