// Rings and their leases: slots, lifetimes and memory, with Cholesky as the work that fills them.
import { totalmem } from 'node:os';
import { setImmediate } from 'node:timers/promises';
import { afterEach, describe, expect, it, onTestFinished, vi } from 'vitest';

import {
  cholesky,
  choleskyEx,
  choleskyExSync,
  choleskySync,
  createRing,
  NotPositiveDefiniteError,
  openDevice,
  Tensor,
  type HostArray,
  type Ring,
} from '../../lib/index.js';
import { forbidExternalBuffers, pinnedBytes } from '../../lib/internal.js';
import { Block } from '../../lib/host/block.js';
import { Queue } from '../../lib/runtime/queue.js';
import { collect, collectUntil } from '../support/collect.js';
import { describeDevices, describeGpu } from '../support/devices.js';
import { failure, spdBatch, thrownBy } from '../support/samples.js';

const shape = [3, 8, 8];

/** A batch whose factor differs from that of every other `scale`. */
function sample(scale = 1, batch = 3, n = 8): HostArray<Float32Array> {
  return { data: spdBatch(batch, n).map((value) => value * scale), shape: [batch, n, n] };
}

function read(array: HostArray | Tensor): HostArray {
  return array instanceof Tensor ? array.readSync() : array;
}

function isCutOff(array: HostArray | Tensor): boolean {
  if (!(array instanceof Tensor)) return array.data.length === 0;
  expect(array.disposed).toBe(thrownBy(() => array.readSync()) !== undefined);
  return array.disposed;
}

function viewOf(array: HostArray | Tensor): HostArray | Tensor {
  if (array instanceof Tensor) return array.slice(1);
  return { data: array.data.subarray(64), shape: [2, 8, 8] };
}

afterEach(() => forbidExternalBuffers(false));

describeDevices('a ring', (device) => {
  const factorOf = (a: HostArray): HostArray => choleskySync(a, { device });
  const kinds = ['host', 'ordinary', 'device'].flatMap((kind) =>
    ['host', 'tensor'].map((from) => ({ kind, from })),
  );

  describe.each(kinds)('of $kind memory, with $from input', ({ kind, from }) => {
    function makeRing(slots: number): Promise<Ring> {
      forbidExternalBuffers(kind === 'ordinary');
      return createRing({ shape, slots, device: kind === 'device' ? device : undefined });
    }

    async function input(host = sample()): Promise<HostArray | Tensor> {
      return from === 'host' ? host : (await openDevice(device)).upload(host);
    }

    it('reports a failed matrix to a given info', async () => {
      using ring = await makeRing(1);
      const host = sample();
      host.data[64 + 9] = -1;
      const info =
        kind === 'device'
          ? (await openDevice(device)).zeros([3], { dtype: 'int32' })
          : { data: new Int32Array(3), shape: [3] };
      const out = { factor: ring, info };
      const { factor } = await choleskyEx(await input(host), { device, out });
      expect([...read(info).data]).toEqual([0, 2, 0]);
      expect(read(factor)).toEqual(choleskyExSync(host, { device }).factor);
    });

    it('takes any result that fits', async () => {
      using out = await makeRing(1);
      for (const host of [sample(1, 1, 13), sample(1, 48, 2), sample(1, 0, 5), sample(1, 1, 1)]) {
        using lease = await cholesky(await input(host), { device, out });
        expect(read(lease)).toEqual(factorOf(host));
      }
      expect(out.available).toBe(1);
    });

    it('passes on the slot of an aborted call only when it is no longer written', async () => {
      forbidExternalBuffers(kind === 'ordinary');
      const [large, small] = [sample(1, 2, 700), sample(2)];
      const place = kind === 'device' ? device : undefined;
      using out = await createRing({ shape: large.shape, slots: 1, device: place });
      const [a, b] = [await input(large), await input(small)];
      const controller = new AbortController();
      // Progress is reported at least once, and at the latest just before the call would end.
      const onProgress = (): void => {
        controller.abort('stop');
        controller.signal.throwIfAborted();
      };
      const stopped = cholesky(a, { device, out, signal: controller.signal, onProgress });
      const next = cholesky(b, { device, out });
      await expect(stopped).rejects.toBe('stop');
      const lease = await next;
      await (await openDevice(device)).synchronize();
      expect(read(lease)).toEqual(factorOf(small));
    });

    it('gets back the slot of a call that fails', async () => {
      using out = await makeRing(1);
      const [negative, lopsided] = [await input(sample(-1)), sample()];
      lopsided.data[1] += 1;
      await expect(cholesky(negative, { device, out })).rejects.toThrow(NotPositiveDefiniteError);
      expect(() => choleskySync(negative, { device, out })).toThrow(NotPositiveDefiniteError);
      await expect(
        cholesky(await input(lopsided), { device, out, checkSymmetric: true }),
      ).rejects.toEqual(failure('ERR_NOT_SYMMETRIC'));
      expect(out.available).toBe(1);
      expect(read(await cholesky(await input(), { device, out }))).toEqual(factorOf(sample()));
    });

    it('cuts off a released lease and its views, once', async () => {
      using out = await makeRing(1);
      const stale = await cholesky(await input(), { device, out });
      const view = viewOf(stale);
      stale.release();
      using next = await cholesky(await input(sample(2)), { device, out });
      stale.release();
      expect([isCutOff(stale), isCutOff(view), isCutOff(next)]).toEqual([true, true, false]);
      if (view instanceof Tensor) {
        await expect(view.write(new Float32Array(128))).rejects.toEqual(failure('ERR_DISPOSED'));
        view.dispose();
      }
      expect(out.available).toBe(0);
      expect(read(next)).toEqual(factorOf(sample(2)));
    });

    it('rejects waiters on dispose(), and leaves leases valid', async () => {
      const out = await makeRing(2);
      const a = await input();
      const held = await cholesky(a, { device, out });
      const [running, waiting] = [cholesky(a, { device, out }), cholesky(a, { device, out })];
      out.dispose();
      out.dispose();
      await expect(waiting).rejects.toEqual(failure('ERR_DISPOSED'));
      await expect(cholesky(a, { device, out })).rejects.toEqual(failure('ERR_DISPOSED'));
      for (const lease of [held, await running]) {
        expect(read(lease)).toEqual(factorOf(sample()));
        lease.release();
      }
      expect(out.available).toBe(0);
    });

    it('gets a dropped lease back, but only after its last view', async () => {
      using out = await makeRing(1);
      const a = await input();
      const views = [await cholesky(a, { device, out }).then(viewOf)];
      await collect();
      expect(out.available).toBe(0);
      expect(read(views[0]).data).toEqual(factorOf(sample()).data.subarray(64));
      views.pop();
      let served = false;
      const waiting = cholesky(a, { device, out }).finally(() => (served = true));
      await collectUntil(() => served);
      (await waiting).release();
      expect(out.available).toBe(1);
    });
  });

  it('allocates no slot in a steady loop, and frees them all on dispose()', async () => {
    const opened = await openDevice(device);
    const held = async (): Promise<number[]> => {
      await opened.synchronize();
      return [pinnedBytes(), opened.memory().live];
    };
    await collect();
    const before = await held();
    const rings = [
      await createRing({ shape, slots: 2 }),
      await createRing({ shape, slots: 2, device }),
    ];
    const made = await held();
    expect(made.map((bytes, at) => bytes > before[at])).toEqual([true, true]);
    const a = sample();
    for (let turn = 0; turn < 200; turn++) {
      const out: Ring = rings[turn % 2];
      (await cholesky(a, { device, out })).release();
    }
    expect(await held()).toEqual(made);
    for (const ring of rings) ring.dispose();
    await collectUntil(() => pinnedBytes() === before[0]);
    expect(await held()).toEqual(before);
  });

  it.each([false, true])('keeps memory that a call reads (ordinary: %s)', async (ordinary) => {
    const a = sample(1, 64, 64);
    forbidExternalBuffers(ordinary);
    const out = await createRing({ shape: a.shape, slots: 1 });
    const opened = await openDevice(device);
    const lease = await cholesky(a, { device, out });
    opened.queue.native.hold();
    const uploading = opened.upload(lease);
    lease.release();
    out.dispose();
    await collect().finally(() => opened.queue.native.resume());
    const { data } = await (await uploading).read();
    expect(Buffer.from(data.buffer).equals(Buffer.from(factorOf(a).data.buffer))).toBe(true);
  });

  it("makes a host lease's buffer between queuing the work and waiting for it", async () => {
    using out = await createRing({ shape, slots: 1 });
    using tensor = await (await openDevice(device)).upload(sample());
    const request = vi.spyOn(Queue.prototype, 'request');
    const view = vi.spyOn(Block.prototype, 'view');
    const wait = vi.spyOn(Queue.prototype, 'waitFor');
    onTestFinished(() => void vi.restoreAllMocks());
    for (const a of [sample(), tensor]) {
      choleskySync(a, { device, out }).release();
      const turns = [request, view, wait].map((spy) => spy.mock.invocationCallOrder.at(-1) ?? NaN);
      expect([turns[0] < turns[1], turns[1] < turns[2]]).toEqual([true, true]);
    }
    expect(view).toHaveBeenCalledTimes(2);
  });

  it('takes a lease as the input of its own ring, but not once it is released', async () => {
    using out = await createRing({ shape, slots: 2 });
    const first = await cholesky({ data: Float32Array.of(16), shape: [1, 1] }, { device, out });
    using second = await cholesky(first, { device, out });
    expect([first.data[0], second.data[0]]).toEqual([4, 2]);
    const waiting = cholesky(first, { device, out });
    first.release();
    await expect(waiting).rejects.toEqual(failure('ERR_SHAPE'));
    expect(out.available).toBe(1);
  });

  it('lets a scope end a device lease, but not one that is still awaited', async () => {
    const opened = await openDevice(device);
    using out = await createRing({ shape, slots: 1, device: opened });
    using a = await opened.upload(sample());
    const view = opened.scope(() => choleskySync(a, { out }).slice(1));
    expect(out.available).toBe(0);
    view.dispose();
    expect(out.available).toBe(1);
    const [pending] = opened.scope(() => [cholesky(a, { out })]);
    expect(read(await pending)).toEqual(factorOf(sample()));
  });

  it('runs work queued on a lease before the next call that takes its slot', async () => {
    const opened = await openDevice(device);
    using out = await createRing({ shape, slots: 1, device });
    using a = await opened.upload(sample(2));
    const lease = await cholesky(sample(), { out });
    const reading = lease.read();
    lease.release();
    const next = cholesky(a, { out });
    void a.write(sample(3));
    expect(await reading).toEqual(factorOf(sample()));
    expect(read(await next)).toEqual(factorOf(sample(2)));
  });

  it("is refused past the device's memory", async () => {
    const { totalMemory } = (await openDevice(device)).facts;
    await expect(
      createRing({ shape: [Math.floor(totalMemory / 8)], slots: 3, device }),
    ).rejects.toEqual(failure('ERR_OUT_OF_MEMORY', new RegExp(`3 slots.*${totalMemory}`)));
  });
});

describeGpu('a device ring', () => {
  it('refuses a call on another device', async () => {
    using out = await createRing({ shape, slots: 1, device: 'cuda' });
    using a = await (await openDevice('cpu')).upload(sample());
    await expect(cholesky(a, { out })).rejects.toEqual(failure('ERR_OPTION'));
    await expect(cholesky(sample(), { out, device: 'cpu' })).rejects.toEqual(failure('ERR_OPTION'));
  });
});

describe('createRing', () => {
  it('refuses bad options', async () => {
    for (const slots of [0, 1.5, 2 ** 31, undefined as never]) {
      await expect(createRing({ shape, slots })).rejects.toEqual(failure('ERR_OPTION', /slots/));
    }
    await expect(createRing({ shape: [-1], slots: 1 })).rejects.toEqual(failure('ERR_SHAPE'));
    await expect(createRing({ shape, slots: 1, size: 1 } as never)).rejects.toEqual(
      failure('ERR_OPTION', /size/),
    );
    await expect(createRing({ shape: [Math.floor(totalmem() / 8)], slots: 3 })).rejects.toEqual(
      failure('ERR_OUT_OF_MEMORY', /3 slots of \d+ bytes/),
    );
  });

  it('makes float64 rings', async () => {
    using out = await createRing({ shape: [2, 2], dtype: 'float64', slots: 2 });
    const lease = await cholesky(
      [
        [4, 2],
        [2, 10],
      ],
      { out },
    );
    const { factor } = await choleskyEx(Float64Array.of(9), { n: 1, out });
    expect(lease).toEqual({ data: Float64Array.of(2, 0, 1, 3), shape: [2, 2] });
    expect(factor).toEqual({ data: Float64Array.of(3), shape: [1, 1, 1] });
  });

  it('makes a ring that the garbage collector can free', async () => {
    await collect();
    const before = pinnedBytes();
    await createRing({ shape, slots: 2 }).then(async (out) => {
      await cholesky(sample(), { out });
      expect(pinnedBytes()).toBeGreaterThan(before);
    });
    await collectUntil(() => pinnedBytes() === before);
    expect(pinnedBytes()).toBe(before);
  });

  const transfer = (ArrayBuffer.prototype as { transfer?: () => ArrayBuffer }).transfer;
  it.runIf(transfer)('keeps a slot while a transferred buffer can see it', async () => {
    using out = await createRing({ shape, slots: 1 });
    const lease = await cholesky(sample(), { out });
    const moved = [transfer?.call(lease.data.buffer)];
    lease.release();
    await setImmediate();
    expect(out.available).toBe(0);
    moved.pop();
    await collectUntil(() => out.available === 1);
    expect(out.available).toBe(1);
  });
});
