// Finding, opening and choosing devices.
import { describe, expect, it } from 'vitest';

import { cholesky, choleskySync, explain, listDevices, openDevice } from '../../lib/index.js';
import { describeDevices, describeGpu, hasGpu } from '../support/devices.js';
import { failure, spdBatch, thrownBy } from '../support/samples.js';

const shape = [3, 8, 8];
/** Worth a GPU beside any CPU. */
const huge = [16384, 16384];
const a = { data: spdBatch(3, 8), shape };

describeDevices('a device', (id) => {
  const fullId = id === 'cpu' ? 'cpu' : 'cuda:0';

  it('is one object, however it is named', async () => {
    const [device, again] = await Promise.all([openDevice(id), openDevice(fullId)]);
    expect([device.id, device.kind]).toEqual([fullId, id]);
    expect(again).toBe(device);
    expect(await openDevice(device)).toBe(device);
    for (const option of [device, [device], [id]]) {
      expect(await cholesky(a, { device: option })).toEqual(await cholesky(a, { device: id }));
    }
  });

  it('is listed with its facts', async () => {
    const { name, facts } = await openDevice(id);
    const listed = (await listDevices()).find((entry) => entry.id === fullId);
    expect(listed).toMatchObject({ kind: id, name, totalMemory: facts.totalMemory, unusable: '' });
    expect(name).not.toBe('');
    expect(facts.totalMemory).toBeGreaterThan(0);
    expect(id === 'cpu' ? facts.threads : facts.multiprocessors).toBeGreaterThan(0);
  });

  const [small, large] =
    id === 'cpu' ? (['interleaved', 'panel'] as const) : (['warp', 'blocked'] as const);

  it('explains its route by the shape', async () => {
    const reason = expect.stringContaining('n ');
    const explained = await explain('cholesky', { shape, device: id });
    expect(explained).toMatchObject({ device: fullId, route: small, reason });
    const big = await explain('choleskyEx', { shape: [32768, 32768], device: id });
    expect(big).toMatchObject({ route: large, reason });
  });

  it('explains a forced route, and rejects where the call would', async () => {
    expect((await explain('cholesky', { shape, device: id, route: large })).route).toBe(large);
    const unfit = explain('cholesky', { shape: [65, 65], device: id, route: small });
    await expect(unfit).rejects.toEqual(failure('ERR_OPTION', /64.+65/));
  });
});

describe('choosing a device', () => {
  it('takes the GPU if there is one', async () => {
    const expected = hasGpu ? 'cuda:0' : 'cpu';
    expect((await openDevice()).id).toBe(expected);
    expect((await explain('cholesky', { shape: huge })).device).toBe(expected);
    expect((await listDevices())[0].id).toBe('cpu');
  });

  it('keeps a small call on the CPU, and says why', async () => {
    const { device, reason } = await explain('cholesky', { shape });
    expect(device).toBe('cpu');
    expect(reason).toMatch(/\d+ µs on the CPU, and \d+ µs on a GPU/);
    expect(choleskySync(a)).toEqual(choleskySync(a, { device: 'cpu' }));
  });

  it('follows a forced route to its kind of device', async () => {
    expect((await explain('cholesky', { shape: huge, route: 'panel' })).device).toBe('cpu');
    const onGpu = explain('cholesky', { shape, route: 'warp' });
    if (hasGpu) expect((await onGpu).device).toBe('cuda:0');
    else await expect(onGpu).rejects.toEqual(failure('ERR_NO_DEVICE'));
  });

  it('weighs float64 as it does float32', async () => {
    const small = await explain('cholesky', { shape, dtype: 'float64' });
    expect([small.device, small.reason]).toEqual(['cpu', expect.stringContaining('µs on a GPU')]);
    const large = await explain('cholesky', { shape: huge, dtype: 'float64' });
    expect(large.device).toBe(hasGpu ? 'cuda:0' : 'cpu');
  });

  it.each(['gpu', 'cuda:', 'cuda:-1', '', 0, null, ['cpu', 'cpu']].map((id) => [id]))(
    'refuses %j',
    async (id) => {
      await expect(openDevice(id as never)).rejects.toEqual(failure('ERR_OPTION', /device/));
    },
  );

  it('refuses a card that is not there', async () => {
    await expect(openDevice('cuda:999')).rejects.toEqual(failure('ERR_NO_DEVICE'));
  });

  it('refuses to explain what cannot be called', async () => {
    await expect(explain('fft' as never, { shape })).rejects.toEqual(
      failure('ERR_OPTION', /'fft'/),
    );
    await expect(explain('cholesky', { shape: [2, 3] })).rejects.toEqual(failure('ERR_SHAPE'));
    await expect(explain('cholesky', { shape, dtype: 'int32' })).rejects.toEqual(
      failure('ERR_DTYPE'),
    );
  });
});

describe.skipIf(hasGpu)('without a GPU', () => {
  it("refuses 'cuda' with the reason and a remedy", async () => {
    const refusal = failure('ERR_NO_DEVICE', /NVIDIA.+(Install|Check)|compute capability.+Use/s);
    await expect(openDevice('cuda')).rejects.toEqual(refusal);
    await expect(cholesky(a, { device: 'cuda' })).rejects.toEqual(refusal);
    expect(thrownBy(() => choleskySync(a, { device: 'cuda' }))).toEqual(refusal);
  });

  it("gives that reason for the fall-back of 'auto'", async () => {
    const why = await openDevice('cuda').then(String, (error: Error) => error.message);
    expect((await explain('cholesky', { shape: huge })).reason).toContain(why);
  });
});

describeGpu('float64', () => {
  it('is factored, from the host and as a tensor', async () => {
    const expected = { data: Float64Array.of(2), shape: [1, 1] };
    expect(await cholesky([[4]], { device: 'cuda' })).toEqual(expected);
    const tensor = await (await openDevice('cuda')).upload([[4]]);
    expect(await tensor.choleskyEx().factor.read()).toEqual(expected);
  });
});
