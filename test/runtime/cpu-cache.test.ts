// The CPU's cache of freed blocks.
import { expect, test } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { describeOn } from '../support/devices.js';

const MIB = 2 ** 20;
const LASTING = 128 * MIB;
const LARGE = LASTING + MIB;

describeOn('cpu', 'freed blocks', () => {
  test('serve a loop however large they are, and go back once it has ended', async ({ skip }) => {
    const device = await openDevice('cpu');
    if (device.facts.totalMemory < 8 * LARGE) skip();
    const turn = (): void => {
      device.scope(() => [LARGE, MIB].forEach((bytes) => device.zeros([bytes / 4])));
    };
    for (let turns = 0; turns < 3; turns++) turn();
    await device.synchronize();
    expect(device.memory()).toMatchObject({ live: 0, cached: LARGE + MIB });

    // The limit only ends a hang.
    await expect
      .poll(() => device.memory().cached, { timeout: 60_000 })
      .toBeLessThanOrEqual(LASTING);
  });
});
