// What the groups of products share: their setting, their peer's jobs and their common figures.
import type { Context } from '../context.js';
import { figure } from '../report.js';
import { peerCells } from '../table.js';
import type { LayerSize } from './experts-layer.js';
import type { Normals } from './inputs.js';
import type { Timed } from './trial.js';
import type { Tuning } from './tuning.js';

export interface ProductContext extends Context {
  tunings: Tuning[];
  /** The values of M for `linear`, or of tokens for `experts`, in place of their own. */
  rows?: number[];
  normals: Normals;
}

/** A product for time_products.py. That of a matmul is also a MatmulProblem. */
export interface ProductJob {
  op: 'linear' | 'matmul';
  m: number;
  n: number;
  k: number;
  /** Linear: the bytes that the copies of the weights add up to at least. */
  rotation?: number;
}

/** A job for expert_calls.py. 'loop' waits for the host, and 'knownLoop' need not. */
export type ExpertsJob =
  | (LayerSize & { op: 'router' | 'loop' | 'knownLoop'; tokens: number; calls: number })
  | { op: 'topK'; width: number; k: number };

export type PeerJob = ProductJob | ExpertsJob;

/** Microseconds a call, if the peer gave a time. */
export type PeerTimes = (job: PeerJob) => number | undefined;

export interface Group {
  peerJobs(context: ProductContext): PeerJob[];
  run(context: ProductContext, peerTimes: PeerTimes): Promise<object>;
}

export interface Speed {
  microseconds: number;
  peerMicroseconds?: number;
  speedUp?: number;
  gigabytesPerSecond: number;
  teraflops: number;
}

export interface Work {
  /** Of every operand and the result, once each. */
  bytes: number;
  operations: number;
}

export function speedOf(microseconds: number, work: Work, peerMicroseconds?: number): Speed {
  return {
    microseconds,
    peerMicroseconds,
    speedUp: peerMicroseconds && peerMicroseconds / microseconds,
    gigabytesPerSecond: work.bytes / microseconds / 1e3,
    teraflops: work.operations / microseconds / 1e6,
  };
}

export interface Figures extends Timed, Speed {}

export function figuresOf(timed: Timed, work: Work, peerMicroseconds: number | undefined): Figures {
  return { ...timed, ...speedOf(timed.microseconds, work, peerMicroseconds) };
}

export const SPEED_COLUMNS: [title: string, width: number][] = [
  ['µs', 7],
  ['peer µs', 7],
  ['ratio', 6],
  ['GB/s', 6],
  ['TFLOP/s', 7],
];

export function speedCells(figures: Speed): string[] {
  const { peerMicroseconds, speedUp } = figures;
  return [
    figure(figures.microseconds),
    ...peerCells(peerMicroseconds, speedUp),
    figure(figures.gigabytesPerSecond),
    figure(figures.teraflops),
  ];
}

export function planColumn({ tunings }: ProductContext): [title: string, width: number] {
  return ['plan', -Math.max(...tunings.map(({ name }) => name.length))];
}
