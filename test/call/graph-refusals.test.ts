// What device.capture refuses: each by name, at once, and with nothing changed.
import { beforeAll, expect, test } from 'vitest';

import { cholesky, choleskySync, matmul, openDevice, quantize, solveSpd } from '../../lib/index.js';
import type { Device, Graph, Tensor, Weights } from '../../lib/index.js';
import { expectRefusal, valuesOf } from '../support/arrays.js';
import { describeDevices, describeGpu } from '../support/devices.js';

describeDevices('a capture', (id) => {
  let device: Device;
  let a: Tensor;
  let dense: Weights, packed: Weights;
  let other: Graph;
  beforeAll(async () => {
    device = await openDevice(id);
    a = device.eye(32);
    const host = { data: new Float32Array(64), shape: [2, 32] };
    dense = await device.uploadWeights(host, { resident: false });
    packed = await device.uploadWeights(await quantize(host, 'Q8_0'), { resident: false });
    other = device.capture(() => a.sum());
  });

  test.each<[string, () => unknown]>([
    ['jitter', () => a.choleskyEx({ jitter: true })],
    ['jitter', () => a.solveSpdEx(a, { jitter: true })],
    ['precision', () => a.choleskyEx({ precision: 'float16' })],
    ['precision', () => a.solveSpdEx(a, { precision: 'float16' })],
    ['checkSymmetric', () => a.choleskyEx({ checkSymmetric: true })],
    ['checkSymmetric', () => a.solveSpdEx(a, { checkSymmetric: true })],
    ['resident: false', () => a.linear(dense)],
    ['resident: false', () => a.linear(packed)],
    ['read', () => a.read()],
    ['readSync', () => a.readSync()],
    ['write', () => a.write(new Float32Array(1024))],
    ['upload', () => device.upload([1])],
    ['uploadWeights', () => device.uploadWeights([[1]])],
    ['synchronize', () => device.synchronize()],
    ['time', () => device.time(() => {})],
    ['awaited function', () => cholesky(a)],
    ['awaited function', () => matmul(a, a)],
    ['awaited function', () => solveSpd(a, a)],
    ['awaited function', () => cholesky([[1]], { device })],
    ['Sync twin', () => choleskySync(a, { out: a })],
    ['capture\\(\\): captures cannot be nested', () => device.capture(() => {})],
    ['replay', () => other.replay()],
  ])('refuses %s (%#)', (name, call) => {
    let made: Tensor | undefined;
    const fn = (): void => {
      made = a.add(1, { out: a }).exp();
      call();
    };
    expectRefusal(() => device.capture(fn), 'ERR_OPTION', new RegExp(`cannot record .*${name}`));
    expect(made?.disposed).toBe(true);
    expect(valuesOf(a.sum())).toEqual([32]);
  });

  test('refuses what is not a synchronous function', () => {
    expectRefusal(() => device.capture(async () => {}), 'ERR_OPTION', /an async function/);
    expectRefusal(() => device.capture(() => Promise.resolve()), 'ERR_OPTION', /a promise/);
    expectRefusal(() => device.capture(1 as never), 'ERR_OPTION', /fn to be a function/);
  });

  test('takes those options when they are off, and goes on after a refusal is caught', async () => {
    const graph = device.capture(() => {
      expect(() => a.choleskyEx({ jitter: true })).toThrow(/jitter/);
      return a.choleskyEx({ jitter: false, checkSymmetric: false, precision: 'full' }).factor.sum();
    });
    await graph.replay();
    expect(valuesOf(graph.outputs)).toEqual([32]);
  });
});

describeGpu('a capture beside another device', () => {
  test("refuses that device's tensors, but not its functions on host data", async () => {
    const [gpu, cpu] = [await openDevice('cuda'), await openDevice('cpu')];
    const x = cpu.eye(1);
    const fn = (): Tensor => x.add(1, { out: x });
    expectRefusal(() => gpu.capture(fn), 'ERR_OPTION', /another device's tensors/);
    expect(valuesOf(x)).toEqual([1]);
    const host = { data: Float32Array.of(9), shape: [1, 1] };
    const graph = gpu.capture(() => gpu.eye(1).mul(choleskySync(host, { device: cpu }).data[0]));
    await graph.replay();
    expect(valuesOf(graph.outputs)).toEqual([3]);
  });
});
