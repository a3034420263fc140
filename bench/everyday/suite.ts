// What a group of everyday work consists of, and the timing that the drawn ones share.
import type { Device } from 'batchlin';

import type { Own } from '../owning.js';
import type { Work } from '../products/group.js';
import type { Float } from '../products/inputs.js';
import { timeCold } from '../products/trial.js';
import type { Tuning } from '../products/tuning.js';
import { efforts } from '../timing.js';
import type { Drawing } from './draw.js';

/** Plain data, which time_peer.py is given too. */
export interface Case {
  op: string;
  dtype: Float;
}

export interface PeerResult {
  microseconds: number;
  /** Of a job: a sample of the peer's answer in float64. */
  answer?: number[];
}

export interface Measuring {
  device: Device;
  own: Own;
  tuning: Tuning;
  peer?: PeerResult;
  /** Whether to time each step of a job too. */
  steps: boolean;
}

export interface Step {
  call: string;
  microseconds: number;
}

export interface Measured {
  microseconds: number;
  /** In units of ε. Absent if there was nothing to check against. */
  error?: number;
  route?: string;
  steps?: Step[];
}

export interface Suite<C extends Case = Case> {
  /** Says what is timed and what the error means. */
  caption: string;
  /** Whether --route and --plan apply. */
  routed: boolean;
  /** Whether a case is left out if the peer takes less than MICROSECONDS.least. */
  dropsShort: boolean;
  cases(drawing: Drawing): C[];
  label(one: C): string;
  work(one: C): Work;
  /** Throws if the result is wrong. */
  measure(one: C, measuring: Measuring): Promise<Measured>;
}

/** Microseconds of device time for `call`, whose new tensors are disposed. */
export function timeCall(device: Device, call: () => unknown): Promise<number> {
  return timeCold(device, () => device.scope(() => void call()), efforts.everyday);
}
