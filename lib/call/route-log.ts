// The account of a call's device and route, which `explain` gives and the log switch prints.
import type { Device } from '../device.js';
import { switches } from '../switches.js';
import type { AnyPlan } from './op.js';

export interface Routed {
  readonly device: Device;
  readonly plan: AnyPlan;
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
