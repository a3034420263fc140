// What moeFeedForward and feedForward take, give and refuse.
import { expect, test } from 'vitest';

import { explain, feedForward, feedForwardSync, openDevice } from '../../lib/index.js';
import { moeFeedForward, moeFeedForwardSync, moeRoute } from '../../lib/index.js';
import type { Device, HostArray, Routing, Tensor } from '../../lib/index.js';
import { randomBlocks } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import {
  disposeAll,
  SampleLayer,
  type HostRouting,
  type LayerSpec,
} from '../support/layer-oracle.js';
import { breachOfBound, randomArray } from '../support/linear-oracle.js';
import { failure, thrownBy } from '../support/samples.js';

const SPECS: LayerSpec[] = [
  { types: ['Q4_K', 'Q4_K', 'Q8_0'], sizes: [256, 32, 21] },
  { types: ['Q8_0', 'float16', 'float32'], sizes: [32, 21, 32] },
  { types: ['float32', 'float32', 'Q5_0'], sizes: [20, 32, 7] },
];

const mixture = new SampleLayer({ ...SPECS[0], experts: 4 });
const single = new SampleLayer(SPECS[0]);
const x = mixture.tokens([6]);
const routing = mixture.routing(6, 2);

async function uploadRouting(device: Device, host: HostRouting): Promise<Routing<Tensor, Tensor>> {
  return { ids: await device.upload(host.ids), weights: await device.upload(host.weights) };
}

async function taken(tensor: Tensor): Promise<HostArray> {
  using owned = tensor;
  return await owned.read();
}

describeDevices('gated layers', (id) => {
  test.for(SPECS)('every form of operand gives the same bits: $types', async (spec) => {
    const device = await openDevice(id);
    const [stacks, dense] = [new SampleLayer({ ...spec, experts: 4 }), new SampleLayer(spec)];
    const tokens = stacks.tokens([6]);
    const mixed = await moeFeedForward(tokens, routing, { ...stacks.host, device });
    const plain = feedForwardSync(tokens, { ...dense.host, device });
    expect(breachOfBound(mixed, stacks.expected({ x: tokens, routing }))).toBeUndefined();
    expect(breachOfBound(plain, dense.expected({ x: tokens }))).toBeUndefined();

    await device.synchronize();
    const before = device.memory().live;
    for (const options of [{}, { resident: false }, { promote: 'float16' }] as const) {
      const [experts, weights] = [
        await stacks.upload(device, options),
        await dense.upload(device, options),
      ];
      const [tensor, choices] = [await device.upload(tokens), await uploadRouting(device, routing)];
      const results = [
        moeFeedForwardSync(tokens, routing, experts),
        taken(tensor.moeFeedForward(choices, experts)),
        moeFeedForward(tokens, choices, experts).then(taken),
        moeFeedForward(tensor, routing, stacks.host).then(taken),
        feedForward(tokens, weights),
        taken(tensor.feedForward(weights)),
        feedForward(tensor, dense.host).then(taken),
      ];
      // The calls outlive their operands.
      [experts, weights, choices, { tensor }].forEach(disposeAll);
      for (const [at, result] of results.entries())
        expect(await result).toEqual(at < 4 ? mixed : plain);
    }
    await device.synchronize();
    expect(device.memory().live).toBeLessThanOrEqual(before);
  });

  test('nested arrays are converted, and dense feedForward keeps float64', async () => {
    const weights = { gate: [[1, 2]], up: [[3, -1]], down: [[2], [-1]] };
    const hidden = 5 / (1 + Math.exp(-5));
    const { data } = await feedForward([1, 2], { ...weights, residual: [1, 0], device: id });
    expect(data).toBeInstanceOf(Float64Array);
    expect(data[0]).toBeCloseTo(2 * hidden + 1, 13);

    const choice = await moeRoute([[1, 2]], [[1, 1]], { topK: 1, device: id });
    const stacks = { gate: [weights.gate], up: [weights.up], down: [weights.down] };
    for (const chosen of [choice, { ids: [[0, 0]], weights: [[0.25, 0.75]] }]) {
      const found = await moeFeedForward([[1, 2]], chosen, {
        ...stacks,
        expertScale: [3],
        device: id,
      });
      expect(found.data).toBeInstanceOf(Float32Array);
      expect(found.data[1]).toBeCloseTo(-3 * hidden, 4);
    }
    const wide = { data: Float64Array.from(x.data), shape: x.shape };
    const options = { ...single.host, device: id };
    expect(await feedForward(wide, options)).toEqual(await feedForward(x, options));
  });

  test('a routing may be [tokens, topK] where x has no tokens', async () => {
    const options = { ...mixture.host, device: id };
    const { shape } = await moeFeedForward(mixture.tokens([2, 0]), mixture.routing(0, 2), options);
    expect(shape).toEqual([2, 0, 21]);
  });

  test.for([4, -1, 2 ** 31 - 1, -(2 ** 31)])(
    'the id %i fails what depends on it alone',
    async (stray) => {
      const device = await openDevice(id);
      const error = failure('ERR_SHAPE', /ids.*0 to 3/);
      const bad = mixture.routing(6, 2, (token, choice) =>
        token === 4 && choice === 1 ? stray : 2,
      );
      const stacks = await mixture.upload(device);
      using tensor = await device.upload(x);
      const [wrong, right] = [
        await uploadRouting(device, bad),
        await uploadRouting(device, routing),
      ];
      for (const route of id === 'cpu'
        ? (['rows'] as const)
        : (['naive', 'gemv', 'tensor'] as const)) {
        const options = { ...stacks, route };
        await expect(moeFeedForward(x, bad, options)).rejects.toEqual(error);
        await expect(moeFeedForward(tensor, wrong, options)).rejects.toEqual(error);
        using out = tensor.moeFeedForward(wrong, options);
        const sound = tensor.moeFeedForward(right, options);
        await expect(taken(out.add(1))).rejects.toEqual(error);
        await expect(out.read()).rejects.toEqual(error);
        expect(await tensor.moeFeedForward(right, { ...options, out }).read()).toEqual(
          await taken(sound),
        );
      }
      [stacks, wrong, right].forEach(disposeAll);
    },
  );

  test('bad arguments are refused by name', async () => {
    const device = await openDevice(id);
    const refusal = (changes: object, choices: object = routing, tokens: HostArray = x): unknown =>
      thrownBy(() =>
        moeFeedForwardSync(tokens, choices as HostRouting, { ...mixture.host, device, ...changes }),
      );
    const { gate } = mixture.host;
    expect(refusal({ up: undefined })).toEqual(
      failure('ERR_OPTION', /gateUp and down.*gate, down/),
    );
    expect(refusal({ gateUp: gate })).toEqual(failure('ERR_OPTION', /gateUp/));
    expect(refusal({ gate: undefined, up: undefined, gateUp: gate })).toEqual(
      failure('ERR_SHAPE', /gateUp.*\[4, 64, 256\]/),
    );
    expect(refusal({ up: randomBlocks('Q8_0', [3, 32, 256]) })).toEqual(failure('ERR_SHAPE', /up/));
    expect(refusal(single.host)).toEqual(failure('ERR_SHAPE', /down.*experts/));
    expect(refusal({ expertScale: [1, 2] })).toEqual(failure('ERR_SHAPE', /expertScale/));
    expect(refusal({ activation: 'relu' })).toEqual(failure('ERR_OPTION', /activation/));
    expect(refusal({ residual: x })).toEqual(failure('ERR_SHAPE', /residual.*broadcasts/));
    expect(refusal({ route: id === 'cpu' ? 'gemv' : 'rows' })).toEqual(
      failure('ERR_OPTION', /route/),
    );
    expect(refusal({ out: x.data.subarray(0, 126) })).toEqual(
      failure('ERR_OPTION', /disjoint from x/),
    );
    expect(refusal({}, routing, randomArray([6, 255], 1))).toEqual(failure('ERR_SHAPE', /x.*256/));
    expect(refusal({}, routing.ids)).toEqual(failure('ERR_OPTION', /routing/));
    expect(refusal({}, mixture.routing(5, 2))).toEqual(failure('ERR_SHAPE', /ids.*\[6, topK\]/));
    expect(refusal({}, mixture.routing(6, 33))).toEqual(failure('ERR_SHAPE', /1 to 32/));
    expect(refusal({}, { ...routing, weights: [1] })).toEqual(failure('ERR_SHAPE', /weights/));
    expect(refusal({}, { ...routing, ids: routing.weights })).toEqual(failure('ERR_DTYPE', /ids/));
    const halves = { data: Array<number>(12).fill(0.5), shape: [6, 2] };
    expect(refusal({}, { ...routing, ids: halves })).toEqual(
      failure('ERR_DTYPE', /of ids.*integer/),
    );
    const many = {
      gateUp: randomArray([4097, 2, 1], 1),
      down: randomArray([4097, 1, 1], 1),
      device,
    };
    await expect(moeFeedForward([1], { ids: [0], weights: [1] }, many)).rejects.toEqual(
      failure('ERR_SHAPE', /4096/),
    );

    using tensor = await device.upload(x);
    using wide = tensor.astype('float64');
    const weights = await single.upload(device);
    expect(thrownBy(() => tensor.feedForward(single.host as never))).toEqual(
      failure('ERR_OPTION', /gate.*Weights/),
    );
    expect(thrownBy(() => wide.feedForward(weights))).toEqual(failure('ERR_DTYPE', /x.*float64/));
    expect(thrownBy(() => tensor.feedForward({ ...weights, residual: tensor }))).toEqual(
      failure('ERR_SHAPE', /residual/),
    );
    await expect(feedForward(x, mixture.host)).rejects.toEqual(failure('ERR_SHAPE', /down/));
    disposeAll(weights);
    expect(thrownBy(() => tensor.feedForward(weights))).toEqual(failure('ERR_DISPOSED', /gate/));
  });

  test('explain gives the routes, and whether gate and up are one call', async () => {
    const device = await openDevice(id);
    const stacks = await mixture.upload(device);
    const routeOf = async (tokens: number): Promise<string> =>
      (await explain('moeFeedForward', { shape: [tokens, 256], topK: 2, ...stacks })).route;
    expect([await routeOf(1), await routeOf(64)]).toEqual(
      id === 'cpu' ? ['rows', 'rows'] : ['gemv', 'tensor'],
    );
    disposeAll(stacks);

    const down = { type: 'Q8_0', shape: [256, 32] } as const;
    for (const [gate, up, resident, reason] of [
      ['Q4_K', 'Q4_K', true, /in one call/],
      ['float16', 'float16', false, /in one call/],
      ['Q4_K', 'Q4_K', false, /streamed/],
      ['Q4_K', 'Q6_K', true, /differ in type/],
    ] as const) {
      const pair = { gate: { type: gate, shape: [32, 256] }, up: { type: up, shape: [32, 256] } };
      const { plan } = await explain('feedForward', {
        shape: [256],
        ...pair,
        down,
        resident,
        device,
      });
      expect(plan.reason).toMatch(reason);
      expect(plan.products).toHaveLength(plan.fused ? 2 : 3);
    }
  });
});
