// The account of a call's device and route, which `explain` gives and the log switch prints.
import type { Device } from '../device.js';
import type { Steps } from '../runtime/steps.js';
import { switches } from '../switches.js';

export interface Reasoned {
  readonly route: string;
  readonly reason: string;
}

interface Routed {
  readonly device: Device;
  readonly plan: Reasoned;
  /** Why 'auto' came to this device. */
  readonly why?: string;
}

export function reasonOf({ device, plan, why }: Routed): string {
  const where = device.kind === 'cpu' ? 'the CPU' : device.id;
  return why === undefined ? plan.reason : `${why} On ${where}: ${plan.reason}`;
}

export function logRoute(op: string, routed: Routed): void {
  if (!switches().log) return;
  const { device, plan } = routed;
  console.error(`batchlin: ${op} on ${device.id}, route '${plan.route}': ${reasonOf(routed)}`);
}

/** Logs the outcome of `placing`, and gives it. */
export function* logged<Placed extends Routed>(op: string, placing: Steps<Placed>): Steps<Placed> {
  const placed = yield* placing;
  logRoute(op, placed);
  return placed;
}
