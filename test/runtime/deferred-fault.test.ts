// A fault that only a kernel can find reaches the reads that depend on it, and no others.
import { afterEach, beforeAll, expect, test } from 'vitest';

import { configure, matmul, openDevice } from '../../lib/index.js';
import type { Device, Tensor, Weights } from '../../lib/index.js';
import { valuesOf } from '../support/arrays.js';
import { describeDevices } from '../support/devices.js';

const FAULT = { code: 'ERR_SHAPE', message: expect.stringMatching(/ids/) as unknown };

describeDevices('an id out of range', (id) => {
  let device: Device;
  let stack: Weights;
  let x: Tensor, weights: Tensor, good: Tensor, bad: Tensor;
  let expected: number[];

  function layer(ids: Tensor, input = x, out?: Tensor): Tensor {
    return input.moeFeedForward({ ids, weights }, { gate: stack, up: stack, down: stack, out });
  }

  beforeAll(async () => {
    device = await openDevice(id);
    const data = new Float32Array(2 * 16).fill(0.25);
    stack = await device.uploadWeights({ data, shape: [2, 4, 4] });
    x = device.zeros([1, 4]).add(1);
    weights = device.eye(1);
    good = await device.upload({ data: Int32Array.of(1), shape: [1, 1] });
    bad = good.add(1);
    expected = valuesOf(layer(good));
  });
  afterEach(() => configure({ graphs: undefined }));

  test('follows the data, by range, until it is overwritten', async () => {
    const rows = device.zeros([3, 4]);
    [good, bad, good].forEach((ids, at) => layer(ids, x, rows.slice(at, at + 1)));
    const [all, ends] = [rows.sum(), rows.slice(0, 1).maximum(rows.slice(2))];
    rows.slice(1, 2).copyFrom(ends);
    expect(valuesOf(rows)).toEqual([...expected, ...expected, ...expected]);
    await expect(all.read()).rejects.toMatchObject(FAULT);
    await expect(all.exp().read()).rejects.toMatchObject(FAULT);
  });

  test('rejects an awaited call on the result, but not synchronize', async () => {
    await expect(matmul(layer(bad), device.eye(4))).rejects.toMatchObject(FAULT);
    layer(bad);
    await expect(device.synchronize()).resolves.toBeUndefined();
  });

  test('is remembered through a long loop, and blames no later step', async () => {
    const [total, step] = [device.zeros([1, 4]), device.zeros([1, 4])];
    for (let i = 0; i < 1500; i++) total.add(layer(i === 3 ? bad : good, x, step), { out: total });
    expect(valuesOf(step)).toEqual(expected);
    await expect(total.read()).rejects.toMatchObject(FAULT);
  });

  test.each([true, false])('belongs to one replay, with graphs %s', async (graphs) => {
    configure({ graphs });
    const ids = good.add(0);
    const graph = device.capture(() => [layer(ids).mul(1), layer(good)]);
    const fails = (turn: number): boolean => turn % 7 === 1 || turn % 7 === 2;
    const results: Tensor[] = [];
    for (let turn = 0; turn < 150; turn++) {
      ids.copyFrom(fails(turn) ? bad : good);
      const replayed = graph.replay();
      if (turn < 5) await replayed;
      results.push(graph.outputs[0].mul(1), graph.outputs[1].mul(1));
    }
    graph.dispose();
    for (const [at, result] of results.entries()) {
      if (at % 2 === 0 && fails(at / 2)) await expect(result.read()).rejects.toMatchObject(FAULT);
      else expect(valuesOf(result)).toEqual(expected);
    }
  });
});
