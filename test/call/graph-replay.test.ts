// device.capture: what a replay of several steps computes, when it takes effect, and what it owns.
import { afterEach, beforeAll, beforeEach, expect, test } from 'vitest';

import { cholesky, configure, createRing, openDevice, quantize } from '../../lib/index.js';
import type { Device, Tensor } from '../../lib/index.js';
import { limitMemory, withMatmulPlan } from '../../lib/internal.js';
import { put, valuesOf, vector } from '../support/arrays.js';
import { describeDevices, floatTypes } from '../support/devices.js';
import { bytesOf } from '../support/elements.js';

function bitsOf(tensor: Tensor): Buffer {
  return bytesOf(tensor.readSync());
}

for (const graphs of [true, false]) {
  describeDevices(`graphs, with the switch ${graphs ? 'on' : 'off'}`, (id) => {
    let device: Device;
    beforeAll(async () => void (device = await openDevice(id)));
    beforeEach(() => configure({ graphs }));
    afterEach(() => configure({ graphs: undefined }));

    const floats = (...values: number[]): Promise<Tensor> =>
      put(device, vector(...values), 'float32');

    async function liveBytes(): Promise<number> {
      await device.synchronize();
      return device.memory().live;
    }

    /** With new content in `input` each time, and with other work on the pool in between. */
    async function expectSameBits(input: Tensor, fn: () => Tensor[]): Promise<void> {
      const graph = device.capture(fn);
      for (const seed of [11, 12]) {
        device.scope(
          () => void input.copyFrom(device.randn(input.shape, { seed, dtype: input.dtype })),
        );
        const direct = device.scope(fn);
        await graph.replay();
        const differing = direct.findIndex(
          (own, at) => !bitsOf(own).equals(bitsOf(graph.outputs[at])),
        );
        expect(differing).toBe(-1);
        expect(valuesOf(direct[0]).every(Number.isFinite)).toBe(true);
        for (const tensor of direct) tensor.dispose();
      }
      graph.dispose();
    }

    for (const dtype of floatTypes) {
      test.each([
        [5, 8],
        [3, 100],
        [1, 520],
      ])(`factors and solves %i of order %i in ${dtype} to the same bits`, async (batch, n) => {
        const x = device.zeros([batch, n, n], { dtype });
        const b = device.randn([batch, n, 9], { seed: 1, dtype });
        const v = device.randn([n], { seed: 2, dtype });
        await expectSameBits(x, () => {
          const a = x.matmul(x, { transposeB: true }).addDiagonal(n);
          const { factor, info, jitter } = a.choleskyEx();
          const { solution, info: verdict } = a.solveSpdEx(v);
          return [
            factor,
            info,
            jitter,
            solution,
            verdict,
            factor.choleskySolve(b),
            factor.solveTriangular(v),
            factor.choleskyInverse(),
            factor.choleskyLogDet(),
            factor.choleskyUpdateEx(b).factor,
          ];
        });
      });
    }

    test.each([1, 40])('runs the layers on %i tokens to the same bits', async (tokens) => {
      const [d, width, experts] = [256, 96, 8];
      const weights = async (shape: number[], seed: number) => {
        using values = device.randn(shape, { seed });
        return device.uploadWeights(await quantize(await values.read(), 'Q8_0'));
      };
      using gateUp = await weights([experts, 2 * width, d], 1);
      using down = await weights([experts, d, width], 2);
      using gate = await weights([width, d], 3);
      using up = await weights([width, d], 4);
      using back = await weights([d, width], 5);
      const router = device.randn([experts, d], { seed: 6 });
      const x = device.zeros([tokens, d]);
      await expectSameBits(x, () => {
        const routing = x.moeRoute(router, { topK: 2 });
        const mixed = x.moeFeedForward(routing, { gateUp, down });
        return [mixed, routing.ids, routing.weights, x.feedForward({ gate, up, down: back })];
      });
    });

    test('maps, reduces, creates and copies to the same bits', async () => {
      const x = device.zeros([40, 300]);
      await expectSameBits(x, () => [
        x
          .mul(device.randn([300], { seed: 5 }))
          .exp()
          .logSumExp(1),
        x.sum(),
        x.argmax(0),
        x.topK(3).indices,
        x.transpose().rmsNorm().astype('float16'),
        x.squaredDistances().add(device.eye(40)),
        device.zeros([2, 300]).slice(1).copyFrom(x.slice(3, 4)),
      ]);
    });

    test('calls cuBLASLt to the same bits', async ({ skip }) => {
      if (!device.facts.cublasLt) skip('there is no cuBLASLt');
      const x = device.zeros([256, 256]);
      await withMatmulPlan(
        (plan) => ({ ...plan, cublasLt: true }),
        () => expectSameBits(x, () => [x.matmul(x, { route: 'tensor', precision: 'float16' })]),
      );
    });

    test('only records', async () => {
      const count = await floats(1);
      const graph = device.capture(() => count.add(1, { out: count }).mul(10));
      expect(valuesOf(count)).toEqual([1]);
      await expect(graph.outputs.read()).rejects.toThrow(/replay\(\)/);
      await graph.replay();
      expect([valuesOf(count), valuesOf(graph.outputs)]).toEqual([[2], [20]]);
    });

    test('replays in call order, awaited or not', async () => {
      const [x, total] = [await floats(0), await floats(0)];
      const graph = device.capture(() => total.mul(10).add(x, { out: total }));
      const reads = [1, 2, 3].map((digit) => {
        void x.write([digit]);
        void graph.replay();
        return total.read();
      });
      graph.dispose();
      expect((await Promise.all(reads)).map(({ data }) => data[0])).toEqual([1, 12, 123]);
    });

    test('comes after a write that is still converting', async () => {
      const x = device.zeros([1 << 21]);
      const written = x.write(new Float64Array(1 << 21).fill(2));
      const graph = device.capture(() => x.max());
      await Promise.all([graph.replay(), written]);
      expect(valuesOf(graph.outputs)).toEqual([2]);
    });

    test('does not record the zeroing of an earlier result', async () => {
      const { jitter } = device.eye(2).choleskyEx();
      const graph = device.capture(() => jitter.add(1));
      await jitter.write(Float64Array.of(4));
      await graph.replay();
      expect(valuesOf(graph.outputs)).toEqual([5]);
    });

    test('keeps its inputs alive, outlives a scope, and frees all that it held', async () => {
      const before = await liveBytes();
      const x = await floats(1, 2);
      const weights = await device.uploadWeights({ data: Float32Array.of(3, 4), shape: [1, 2] });
      const graph = device.scope(() =>
        device.capture(() => ({ y: x.linear(weights), l: device.eye(200).choleskyEx().factor })),
      );
      x.dispose();
      weights.dispose();
      device.scope(() => void device.randn([2], { seed: 1 }));
      await graph.replay();
      expect(valuesOf(graph.outputs.y)).toEqual([11]);
      graph[Symbol.dispose]();
      graph.dispose();
      expect([graph.disposed, graph.outputs.y.disposed]).toEqual([true, true]);
      await expect(graph.replay()).rejects.toMatchObject({ code: 'ERR_DISPOSED' });
      expect(await liveBytes()).toBeLessThanOrEqual(before);
    });

    test('leaves alone a tensor that it returned but did not make', async () => {
      const x = await floats(1);
      const graph = device.capture(() => x);
      await graph.replay();
      graph.dispose();
      expect(valuesOf(x)).toEqual([1]);
    });

    test('a spoiled input spoils what depends on it, in that replay only', async () => {
      const [a, other] = [device.eye(2), await floats(1)];
      const graph = device.capture(() => [a.sum(), other.add(1)]);
      const skew = await device.upload({ data: Float32Array.of(4, 1, 2, 4), shape: [2, 2] });
      skew.choleskyEx({ checkSymmetric: true, out: a });
      await graph.replay();
      await expect(graph.outputs[0].read()).rejects.toMatchObject({ code: 'ERR_NOT_SYMMETRIC' });
      expect(valuesOf(graph.outputs[1])).toEqual([2]);
      a.copyFrom(skew);
      await graph.replay();
      expect(valuesOf(graph.outputs[0])).toEqual([11]);
    });

    test('survives a lack of memory, also for workspace', async () => {
      const a = device.eye(700).mul(4);
      const [out, info] = [device.zeros([700, 1]), device.zeros([], { dtype: 'int32' })];
      const b = device.zeros([700, 1]).add(8);
      await limitMemory(device, 1);
      const graph = device.capture(() => a.solveSpdEx(b, { out: { solution: out, info } }));
      try {
        await graph.replay();
        await expect(out.read()).rejects.toMatchObject({ code: 'ERR_OUT_OF_MEMORY' });
      } finally {
        await limitMemory(device, 0);
      }
      await graph.replay();
      expect(valuesOf(out)[699]).toBeCloseTo(2, 5);
    });

    test('never touches the slot of a released lease', async () => {
      const ring = await createRing({ shape: [2, 2], slots: 1, device });
      const lease = await cholesky(device.eye(2), { out: ring });
      const graph = device.capture(() => lease.add(1, { out: lease }));
      await graph.replay();
      expect(valuesOf(lease)).toEqual([2, 1, 1, 2]);
      lease.release();
      await expect(graph.replay()).rejects.toThrow(/lease was released/);
      graph.dispose();
      expect(ring.available).toBe(1);
      ring.dispose();
    });

    test('can be timed', async () => {
      const count = await floats(0);
      const graph = device.capture(() => count.add(1, { out: count }));
      expect(await device.time(() => void graph.replay())).toBeGreaterThanOrEqual(0);
      expect(valuesOf(count)).toEqual([1]);
    });
  });
}
