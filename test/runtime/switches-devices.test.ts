// The switches that leave routes alone: device, threads, memoryLimit, timeoutMs and log.
import { readdirSync } from 'node:fs';
import { afterEach, expect, test, vi } from 'vitest';

import {
  cholesky,
  choleskySync,
  createRing,
  explain,
  linear,
  listDevices,
} from '../../lib/index.js';
import { matmul, moeRoute, openDevice, quantize, solveSpd } from '../../lib/index.js';
import { describeDevices, describeOn } from '../support/devices.js';
import { contractFamilies, generate } from '../support/families.js';
import { sameBits } from '../support/linear-lab.js';
import { randomArray } from '../support/linear-oracle.js';
import { under } from '../support/switched.js';

const MIB = 2 ** 20;
const shape = [40, 100, 100];
const a = { data: generate(contractFamilies.covariance, 40, 100), shape };
const TIMEOUT = { code: 'ERR_TIMEOUT', message: expect.stringContaining('timeoutMs') };

afterEach(() => void vi.restoreAllMocks());

describeDevices('switches of devices', (id) => {
  test("device is what 'auto' and an absent option mean, and nothing else", async () => {
    const device = await openDevice(id);
    const named = await cholesky(a, { device });
    await under({ device: id }, async () => {
      expect(await openDevice()).toBe(device);
      expect(sameBits(await cholesky(a), named)).toBe(true);
      for (const n of [2, 16384]) {
        const explained = await explain('cholesky', { shape: [n, n], device: 'auto' });
        expect(explained.device).toBe(device.id);
        expect(explained.reason).toContain(`The device switch is '${id}'`);
      }
    });
    await under({ device: id === 'cpu' ? 'cuda' : 'cpu' }, async () => {
      expect(sameBits(await cholesky(a, { device }), named)).toBe(true);
      const factor = await cholesky(await device.upload(a));
      expect(factor.device).toBe(device);
    });
  });

  test('memoryLimit refuses what passes it, and changes nothing that fits', async () => {
    const device = await openDevice(id);
    const free = await cholesky(a, { device });
    const allocate = async (): Promise<void> => {
      const large = device.zeros([32 * MIB]);
      await large
        .slice(0, 1)
        .read()
        .finally(() => large.dispose());
    };
    await allocate();
    await under({ memoryLimit: 96 * MIB }, async () => {
      await expect(allocate()).rejects.toMatchObject({ code: 'ERR_OUT_OF_MEMORY' });
      expect(sameBits(await cholesky(a, { device }), free)).toBe(true);
      const { live, cached } = device.memory();
      expect(live + cached).toBeLessThanOrEqual(96 * MIB);
    });
    await allocate();
  });

  test('memoryLimit and threads hold for a device that is opened later', async () => {
    vi.resetModules();
    const fresh = await import('../../lib/index.js');
    fresh.configure({ memoryLimit: MIB, threads: 3 });
    const large = (await fresh.openDevice(id)).zeros([MIB]);
    await expect(large.read()).rejects.toMatchObject({ code: 'ERR_OUT_OF_MEMORY' });
    expect((await fresh.openDevice('cpu')).facts.threads).toBe(3);
  });

  test('a timeoutMs that is not reached changes no bit, and a signal still aborts', async () => {
    const free = await cholesky(a, { device: id });
    await under({ timeoutMs: 600_000 }, async () => {
      expect(sameBits(await cholesky(a, { device: id }), free)).toBe(true);
      expect(sameBits(choleskySync(a, { device: id }), free)).toBe(true);
      const tensor = await (await openDevice(id)).upload(free);
      expect(sameBits(await tensor.read(), tensor.readSync())).toBe(true);
      const controller = new AbortController();
      const call = cholesky(a, { device: id, signal: controller.signal });
      controller.abort('enough');
      await expect(call).rejects.toBe('enough');
    });
  });

  test('timeoutMs ends the waits on a device that is stuck, which stays usable', async () => {
    const device = await openDevice(id);
    const tensor = await device.upload(a);
    const out = new Float32Array(a.data.length);
    device.queue.native.hold();
    await under({ timeoutMs: 5 }, async () => {
      await expect(cholesky(a, { device, out })).rejects.toMatchObject(TIMEOUT);
      await expect(matmul(tensor, tensor)).rejects.toMatchObject(TIMEOUT);
      await expect(tensor.read()).rejects.toMatchObject(TIMEOUT);
      await expect(device.synchronize()).rejects.toMatchObject(TIMEOUT);
    }).finally(() => device.queue.native.resume());
    expect((await tensor.read()).data[0]).toBe(a.data[0]);
    expect(out.some((value) => value !== 0)).toBe(false);
  });

  test('timeoutMs ends the wait for a slot of a ring', async () => {
    const ring = await createRing({ shape, dtype: 'float32', slots: 1 });
    const call = () => cholesky(a, { device: id, out: ring });
    const lease = await call();
    await expect(under({ timeoutMs: 5 }, call)).rejects.toMatchObject(TIMEOUT);
    lease.release();
    expect(ring.available).toBe(1);
    ring.dispose();
  });

  test('timeoutMs stops a Sync call', async () => {
    await openDevice(id);
    let now = 0;
    const call = () => {
      vi.spyOn(performance, 'now').mockImplementation(() => (now += 1000));
      return choleskySync(a, { device: id });
    };
    await expect(under({ timeoutMs: 500 }, call)).rejects.toMatchObject(TIMEOUT);
  });

  test('log prints one line for each call, as explain has it, and none when off', async () => {
    const device = await openDevice(id);
    const tensor = await device.upload(a);
    const [x, blocks] = [randomArray([32], 1), await quantize(randomArray([4, 32], 2), 'Q8_0')];
    const print = vi.spyOn(console, 'error').mockImplementation(() => undefined);
    const calls = async () => {
      device.scope(() => void tensor.choleskyEx().factor.choleskyInverse().matmul(tensor));
      await explain('cholesky', { shape, device });
      device.scope(() => void tensor.topK(1));
      await moeRoute(x, randomArray([4, 32], 3), { topK: 1, device });
      await solveSpd(a, a, { device });
      await linear(x, blocks, { device });
      return cholesky(a, { device });
    };
    const quiet = await calls();
    expect(print).not.toHaveBeenCalled();
    expect(sameBits(await under({ log: true }, calls), quiet)).toBe(true);
    const lines = print.mock.calls.map(([line]) => String(line));
    const names = lines.map((line) => line.split(' ')[1]).join(' ');
    expect(names).toBe('cholesky choleskyInverse matmul topK moeRoute solveSpd linear cholesky');
    const { route, reason } = await explain('cholesky', { shape, device });
    expect(lines.at(-1)).toBe(`batchlin: cholesky on ${device.id}, route '${route}': ${reason}`);
  });

  test('threads changes an open CPU, and no bit', async () => {
    const cpu = await openDevice('cpu');
    const usual = cpu.facts.threads;
    const free = await cholesky(a, { device: id });
    for (const threads of [1, 5]) {
      await under({ threads }, async () => {
        expect(cpu.facts.threads).toBe(threads);
        expect((await listDevices())[0].threads).toBe(threads);
        expect(sameBits(await cholesky(a, { device: id }), free)).toBe(true);
      });
    }
    expect(cpu.facts.threads).toBe(usual);
  });
});

describeOn('cpu', 'switches that ask for more than there is', () => {
  test('a card that cannot be opened leaves the work to the CPU, and explain says why', async () => {
    await under({ device: 'cuda:99' }, async () => {
      const { device, reason } = await explain('cholesky', { shape });
      expect(device).toBe('cpu');
      const why = await openDevice('cuda:99').catch((error: Error) => error.message);
      expect(reason).toContain(`The device switch is 'cuda:99'. ${why as string}`);
      expect((await openDevice()).id).toBe('cpu');
    });
  });

  test.runIf(process.platform === 'linux')('more threads than cores are started', async () => {
    const count = (): number => readdirSync('/proc/self/task').length;
    await cholesky(a, { device: 'cpu' });
    const [before, { threads }] = [count(), (await openDevice('cpu')).facts];
    const many = { data: new Float32Array(512 * 100 * 100), shape: [512, 100, 100] };
    await under({ threads: threads + 32 }, () => matmul(many, many, { device: 'cpu' }));
    expect(count()).toBeGreaterThanOrEqual(before + 16);
  });
});
