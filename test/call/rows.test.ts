// linear and feedForward on host data whose rows are cut: by a list of devices, or to fit a device.
import { it } from 'vitest';

import { feedForward, linear, openDevice, type HostArray } from '../../lib/index.js';
import { limitMemory } from '../../lib/internal.js';
import { randomBlocks } from '../support/blocks.js';
import { describeDevices, describeGpu, type DeviceId } from '../support/devices.js';
import { SampleLayer, type WeightsType } from '../support/layer-oracle.js';
import { randomArray } from '../support/linear-oracle.js';
import { sides } from '../support/solve-oracle.js';
import { expectSame } from '../support/trial.js';

const MIB = 2 ** 20;

async function withRoom<T>(id: DeviceId, bytes: number, call: () => Promise<T>): Promise<T> {
  const device = await openDevice(id);
  await device.synchronize();
  await limitMemory(device, device.memory().live + bytes);
  return call().finally(() => limitMemory(device, 0));
}

describeDevices('rows that are cut', (id) => {
  it.each([
    [3100, 40, 24, 'float32'],
    [2100, 2100, 9, 'float32'],
    [3100, 70, 3, 'float64'],
    [2049, 8, 130, 'float64'],
    [2500, 96, 72, 'float16'],
  ] as const)('keep the bits of linear: %i × %i by %i, %s', async (m, k, n, dtype) => {
    const make = (...shape: number[]): HostArray =>
      dtype === 'float16' ? randomArray(shape, m, dtype) : sides(shape, dtype, shape.length);
    const [x, weights] = [make(m, k), make(n, k)];
    for (const options of [{ residual: make(n) }, { residual: make(m, 1), gate: x }]) {
      const whole = await linear(x, weights, { ...options, device: id });
      const cut = await linear(x, weights, { ...options, device: [id, id, id] });
      expectSame({ product: cut }, { product: whole });
    }
  });

  const layers: [WeightsType[], leading: number[], residual: number[]][] = [
    [['float32', 'float32', 'float32'], [3100], [3100, 20]],
    [['float32', 'float32'], [3100], [20]],
    [
      ['float16', 'float32', 'Q8_0'],
      [2, 1100],
      [2, 1, 20],
    ],
    [
      ['Q8_0', 'Q8_0', 'float32'],
      [17, 192],
      [17, 1, 20],
    ],
    [
      ['float32', 'float32', 'float16'],
      [1100, 3],
      [3, 20],
    ],
  ];
  it.each(layers)('keep the bits of feedForward: %j, tokens %j', async (types, leading, added) => {
    const layer = new SampleLayer({ types, sizes: [32, 64, 20] });
    const [x, options] = [
      layer.tokens(leading),
      { ...layer.host, residual: randomArray(added, 3) },
    ];
    const whole = await feedForward(x, { ...options, device: id });
    const cut = await feedForward(x, { ...options, device: [id, id, id] });
    expectSame({ result: cut }, { result: whole });
  });

  it('let a dense layer pass whose workspace the device cannot hold', async () => {
    const layer = new SampleLayer({ types: ['float32', 'float32', 'float32'], sizes: [8, 256, 8] });
    const room = Math.max(16, (await openDevice(id)).facts.threads * 2) * MIB;
    const x = layer.tokens([Math.ceil(room / 1500)]);
    const call = () => feedForward(x, { ...layer.host, device: id });
    expectSame({ result: await withRoom(id, room, call) }, { result: await call() });
  });
});

describeGpu('rows that are cut for promoted weights', () => {
  it.each([
    [12_000, 2048, 256],
    [5000, 8192, 128],
  ])('keep the bits of linear: %i × %i by %i', async (m, k, n) => {
    const device = await openDevice('cuda');
    using weights = await device.uploadWeights(randomBlocks('Q8_0', [n, k]), {
      promote: 'float16',
    });
    using drawn = device.randn([m, k]);
    const x = await drawn.read();
    const call = () => linear(x, weights);
    expectSame({ product: await withRoom('cuda', 90 * MIB, call) }, { product: await call() });
  });
});
