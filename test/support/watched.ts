// What the tests of aborts and progress share.
import { expect } from 'vitest';

import type { Device } from '../../lib/index.js';

export function expectRisingToOne(fractions: number[]): void {
  expect(fractions.at(-1)).toBe(1);
  expect(fractions.every((fraction, at) => fraction > (fractions[at - 1] ?? 0))).toBe(true);
}

/** Runs `fn` while the device's thread starts nothing new. */
export async function whileHeld(device: Device, fn: () => Promise<void>): Promise<void> {
  device.queue.native.hold();
  try {
    await fn();
  } finally {
    device.queue.native.resume();
  }
  await device.synchronize();
}
