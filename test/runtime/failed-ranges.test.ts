// Many failed ranges in one tensor: each byte keeps the verdict of the last work that wrote it.
import fc from 'fast-check';
import { expect, it } from 'vitest';

import { openDevice, type Device, type Tensor } from '../../lib/index.js';
import { describeDevices } from '../support/devices.js';
import { holds } from '../support/property.js';
import { failure, thrownBy } from '../support/samples.js';

const FAILED = failure('ERR_NOT_SYMMETRIC');

/** Two vectors, of which the second is the result of failed work. */
async function sourcesOn(device: Device, length: number): Promise<[Tensor, Tensor]> {
  using skew = await device.upload({ data: Float32Array.of(4, 1, 2, 4), shape: [2, 2] });
  return device.scope(() => {
    const sound = device.zeros([length]);
    return [sound, sound.add(skew.choleskyEx({ checkSymmetric: true }).factor.sum())];
  });
}

describeDevices('failed ranges', (id) => {
  const LENGTH = 24;
  const range = fc.tuple(fc.nat(LENGTH), fc.nat(LENGTH)).map((ends) => ends.sort((a, b) => a - b));
  const steps = fc.array(fc.tuple(range, fc.boolean(), range), { maxLength: 30, size: 'max' });

  it('are split, joined and cleared by any sequence of writes', async () => {
    const device = await openDevice(id);
    const sources = await sourcesOn(device, LENGTH);
    await holds(
      60,
      fc.asyncProperty(steps, async (program) =>
        device.scope(() => {
          const tensor = device.zeros([LENGTH]);
          const failed = new Array<boolean>(LENGTH).fill(false);
          const expectRead = (begin: number, end: number): void => {
            const error = thrownBy(() => tensor.slice(begin, end).readSync());
            expect(error).toEqual(failed.slice(begin, end).includes(true) ? FAILED : undefined);
          };
          for (const [[begin, end], fails, [from, to]] of program) {
            tensor.slice(begin, end).copyFrom(sources[+fails].slice(begin, end));
            failed.fill(fails, begin, end);
            expectRead(from, to);
          }
          failed.forEach((_, at) => expectRead(at, at + 1));
        }),
      ),
    );
  });

  it('may be tens of thousands, with sound ones between', async () => {
    const RANGES = 30_000;
    const device = await openDevice(id);
    const [, spoiled] = await sourcesOn(device, 1);
    using tensor = device.zeros([2 * RANGES]);
    const element = (at: number): Tensor => tensor.slice(at, at + 1);
    for (let at = 0; at < RANGES; at++) device.scope(() => void element(2 * at).copyFrom(spoiled));
    for (const at of [0, RANGES, 2 * RANGES - 2]) {
      await expect(element(at).read()).rejects.toEqual(FAILED);
      expect((await element(at + 1).read()).data).toEqual(Float32Array.of(0));
    }
    await tensor.write(new Float32Array(2 * RANGES).fill(1));
    expect((await tensor.sum().read()).data).toEqual(Float32Array.of(2 * RANGES));
  });
});
