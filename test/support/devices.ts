// The devices that tests run on.
//
// Suites for an absent GPU are reported as skipped, or fail when BATCHLIN_REQUIRE_GPU=1.
// BATCHLIN_TEST_DEVICES, a list such as "cuda" or "cpu,cuda", skips the devices that it leaves out.
import { beforeAll, describe } from 'vitest';

import { openDevice } from '../../lib/index.js';

export type DeviceId = 'cpu' | 'cuda';

export const deviceIds: readonly DeviceId[] = ['cpu', 'cuda'];

export const floatTypes = ['float32', 'float64'] as const;

const selected: readonly string[] = process.env.BATCHLIN_TEST_DEVICES?.split(',') ?? deviceIds;
for (const id of selected) {
  if (!deviceIds.some((known) => known === id)) {
    throw new Error(`BATCHLIN_TEST_DEVICES takes ${deviceIds.join(' and ')}, not "${id}"`);
  }
}

const gpuRequired = process.env.BATCHLIN_REQUIRE_GPU === '1';
const whyNoGpu: string | undefined = await openDevice('cuda').then(
  () => undefined,
  (error: unknown) => String(error),
);

/** Whether this machine has a usable GPU, selected or not. */
export const hasGpu: boolean = whyNoGpu === undefined;

/** Whether the tests of this device will run. */
export function isTested(id: DeviceId): boolean {
  return selected.includes(id) && (id === 'cpu' || hasGpu);
}

/** A suite for one device. `body` also runs for a skipped suite, so it must only declare tests. */
export function describeOn(id: DeviceId, title: string, body: () => void): void {
  const missing = id === 'cuda' && gpuRequired && !hasGpu;
  describe.skipIf(!isTested(id) && !missing)(`${title} [${id}]`, () => {
    if (missing) {
      beforeAll(() => {
        throw new Error(`BATCHLIN_REQUIRE_GPU=1, but there is no usable GPU. ${String(whyNoGpu)}`);
      });
    }
    body();
  });
}

/** The same suite once for each device. */
export function describeDevices(title: string, body: (id: DeviceId) => void): void {
  for (const id of deviceIds) {
    describeOn(id, title, () => {
      body(id);
    });
  }
}

export function describeGpu(title: string, body: () => void): void {
  describeOn('cuda', title, body);
}
