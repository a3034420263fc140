// Loads the native addon on first need, and types what native/binding/addon.cc exports.
import type { TypedData } from '../dtype.js';
import type { ErrorCode } from '../errors.js';
import type { DeviceFacts } from '../plan/types.js';
import type { NativeOperations, WeightsArguments } from './operations.js';
import { loadBinary } from './package.js';

/** The number of a task in its queue. */
export type Ticket = number;
/** A buffer's. */
type Handle = number;

/** The two words of WatchCell in native/core/watch.h. */
export type WatchCell = Int32Array;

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
export interface Connection extends NativeOperations {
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
  upload(reported: boolean, host: TypedData, to: Handle, offset: number): Ticket;
  download(reported: boolean, host: TypedData, from: Handle, offset: number): Ticket;
  copy(
    reported: boolean,
    bytes: number,
    to: Handle,
    toOffset: number,
    from: Handle,
    fromOffset: number,
  ): Ticket;
  zero(reported: boolean, bytes: number, to: Handle, offset: number): Ticket;
  address(reported: boolean, bytes: number, of: Handle, offset: number): Ticket;
  packedBytes(...shape: WeightsArguments): number;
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
