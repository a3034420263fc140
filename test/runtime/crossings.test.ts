// Which work makes the host and a GPU meet, by the back end's own count.
import { expect, it } from 'vitest';

import { openDevice } from '../../lib/index.js';
import { crossings } from '../../lib/internal.js';
import { randomBlocks } from '../support/blocks.js';
import { describeGpu } from '../support/devices.js';

describeGpu('copies and waits', () => {
  it.each([1, 67])('are none from %i tokens through the experts to the winners', async (tokens) => {
    const device = await openDevice('cuda');
    const gateUp = await device.uploadWeights(randomBlocks('Q4_K', [8, 64, 256]));
    const down = await device.uploadWeights(randomBlocks('Q8_0', [8, 256, 32]));
    const x = device.randn([tokens, 256], { seed: 1 });
    const router = device.randn([8, 256], { seed: 2 });
    await device.synchronize();

    const before = crossings();
    const routing = x.moeRoute(router, { topK: 2 });
    const { indices } = x.moeFeedForward(routing, { gateUp, down }).topK(3);
    await device.synchronize();
    // The one wait is the test's own.
    expect(crossings()).toEqual({ copies: before.copies, waits: before.waits + 1 });
    await indices.read();
    expect(crossings().copies).toBe(before.copies + 1);
  });
});
