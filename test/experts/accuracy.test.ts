// moeFeedForward and feedForward against float64, for every format on every route.
import { expect, test } from 'vitest';

import {
  feedForward,
  openDevice,
  type Device,
  type ExpertsPlan,
  type HostArray,
} from '../../lib/index.js';
import type { FeedForwardMethodOptions, LinearPlan, LinearRoute, Tensor } from '../../lib/index.js';
import { withExpertsPlan, withLinearPlan } from '../../lib/internal.js';
import { quantizedTypes } from '../support/blocks.js';
import { describeDevices } from '../support/devices.js';
import { disposeAll, SampleLayer, uploadUnaligned } from '../support/layer-oracle.js';
import type { LayerInputs, LayerSpec } from '../support/layer-oracle.js';
import { sameBits } from '../support/linear-lab.js';
import { breachOfBound, randomArray } from '../support/linear-oracle.js';

interface Variant {
  route?: LinearRoute;
  plan?: Partial<ExpertsPlan & LinearPlan>;
}

function variantsOf({ kind, facts }: Device): Variant[] {
  if (kind === 'cpu') return [{}];
  const tiles = (hopper: boolean, ...sizes: number[]): Variant[] =>
    sizes.map((tokens) => ({ route: 'tensor', plan: { tokens, hopper } }));
  const hopper = facts.hopper ? tiles(true, 16, 64, 128) : [];
  return [{}, { route: 'naive' }, { route: 'gemv' }, ...tiles(false, 16, 64), ...hopper];
}

function expertsVariantsOf(device: Device): Variant[] {
  const routes = device.kind === 'cpu' ? (['rows'] as const) : (['gemv', 'tensor'] as const);
  const plans = [{ fused: false }, { groupSize: 8 }];
  return [
    ...variantsOf(device),
    ...routes.flatMap((route) => plans.map((plan) => ({ route, plan }))),
  ];
}

const GUARD = 7;

/** Runs each variant twice, into the middle of a larger array. Gives what went wrong. */
async function faultsOf(
  device: Device,
  layer: SampleLayer,
  inputs: LayerInputs,
  variants: Variant[],
  run: (variant: Variant, out?: Tensor) => Tensor,
): Promise<string[]> {
  const expected = layer.expected(inputs);
  const reads = variants.map((variant) =>
    device.scope(() => {
      const first = run(variant);
      const { shape, dtype } = first;
      const room = device.zeros([expected.values.length + 9], { dtype }).add(GUARD);
      const out = run(variant, room.slice(1, -8).reshape(shape));
      const guards = [room.slice(0, 1), room.slice(-8)].map((part) => part.astype('float32'));
      return [Promise.all([first, out, ...guards].map((tensor) => tensor.read()))];
    }),
  );
  return (await Promise.allSettled(reads.flat())).flatMap((outcome, at) => {
    const title = `${inputs.x.shape.join('x')} ${JSON.stringify(variants[at])}`;
    if (outcome.status === 'rejected') return `${title}: ${String(outcome.reason)}`;
    const [first, again, ...guards] = outcome.value;
    const intact = guards.every(({ data }) => [...data].every((value) => value === GUARD));
    const faults = [
      breachOfBound(first, expected),
      sameBits(first, again) ? undefined : 'other bits the second time',
      intact ? undefined : 'wrote outside out',
    ];
    return faults.flatMap((fault) => (fault ? `${title}: ${fault}` : []));
  });
}

function placerOf(device: Device, unaligned: boolean): (host: HostArray) => Promise<Tensor> {
  return (host) => (unaligned ? uploadUnaligned(device, host) : device.upload(host));
}

async function expectExperts(
  device: Device,
  layer: SampleLayer,
  cases: LayerInputs[],
): Promise<void> {
  const stacks = await layer.upload(device);
  const faults: string[] = [];
  for (const [at, inputs] of cases.entries()) {
    if (!inputs.routing) throw new Error('A case needs a routing.');
    const place = placerOf(device, at % 2 === 1);
    const x = await place(inputs.x);
    const routing = {
      ids: await place(inputs.routing.ids),
      weights: await place(inputs.routing.weights),
    };
    const expertScale = inputs.expertScale && (await place(inputs.expertScale));
    const residual = inputs.residual && (await place(inputs.residual));
    const options = { ...stacks, activation: inputs.activation, expertScale, residual };
    const run = ({ route, plan }: Variant, out?: Tensor): Tensor =>
      withExpertsPlan(
        (planned) => ({ ...planned, ...plan }),
        () => x.moeFeedForward(routing, { ...options, route, out }),
      );
    faults.push(...(await faultsOf(device, layer, inputs, expertsVariantsOf(device), run)));
    disposeAll({ x, ...routing, expertScale, residual });
  }
  disposeAll(stacks);
  expect(faults.slice(0, 12)).toEqual([]);
}

const SPECS: LayerSpec[] = [
  ...quantizedTypes.map((type): LayerSpec => ({
    types: [type, type, type],
    sizes: [256, 256, 21],
  })),
  { types: ['Q4_K', 'Q4_K', 'Q8_0'], sizes: [512, 96, 144] },
  { types: ['Q4_K', 'Q6_K', 'Q5_0'], sizes: [256, 160, 33] },
  { types: ['Q8_0', 'Q8_0', 'float32'], sizes: [288, 37, 50] },
  { types: ['float16', 'Q5_0', 'Q8_0'], sizes: [96, 64, 130] },
  { types: ['float32', 'float32', 'float32'], sizes: [45, 27, 19] },
  { types: ['float16', 'float16', 'float16'], sizes: [72, 40, 136] },
  { types: ['Q4_K', 'Q8_0'], sizes: [256, 96, 40] },
  { types: ['Q8_0', 'float16'], sizes: [64, 37, 18] },
  { types: ['float32', 'Q5_0'], sizes: [33, 32, 17] },
];

const TITLED = SPECS.map(
  (spec) => [`${spec.types.join(' ')} ${spec.sizes.join('x')}`, spec] as const,
);

describeDevices('moeFeedForward is accurate', (id) => {
  test.for(TITLED)('%s', async ([, spec]) => {
    const layer = new SampleLayer({ ...spec, experts: 5 });
    const expertScale = randomArray([5], 9, 'float32', () => 2);
    await expectExperts(await openDevice(id), layer, [
      { x: layer.tokens([1]), routing: layer.routing(1, 3), activation: 'gelu', expertScale },
      { x: layer.tokens([3], 'float16'), routing: layer.routing(3, 2), expertScale },
      { x: layer.tokens([3, 9]), routing: layer.routing(27, 3) },
    ]);
  });

  test.for(['Q8_0', 'float16'] as const)(
    'one %s expert has every token, and some none',
    async (type) => {
      const layer = new SampleLayer({ types: [type, type, type], sizes: [64, 32, 24], experts: 7 });
      const x = layer.tokens([300]);
      await expectExperts(await openDevice(id), layer, [
        { x, routing: layer.routing(300, 2, (token, choice) => (choice ? 5 : token % 3)) },
        { x, routing: layer.routing(300, 2, () => 6) },
        { x: layer.tokens([128]), routing: layer.routing(128, 1, () => 0) },
      ]);
    },
  );

  test('adds a residual that broadcasts', async () => {
    const layer = new SampleLayer({ types: ['Q8_0', 'Q4_0'], sizes: [64, 32, 531], experts: 3 });
    const [x, routing] = [layer.tokens([2, 10], 'float16'), layer.routing(20, 2)];
    const shapes = [[2, 10, 531], [531], [10, 531], [2, 10, 1], []];
    const residualOf = (shape: number[], at: number) =>
      randomArray(shape, 6, at % 2 ? 'float16' : 'float32');
    const cases = shapes.map((shape, at) => ({ x, routing, residual: residualOf(shape, at) }));
    await expectExperts(await openDevice(id), layer, cases);
  });

  test('1100 experts, top 32', async () => {
    const layer = new SampleLayer({
      types: ['Q8_0', 'Q8_0', 'Q5_0'],
      sizes: [32, 32, 5],
      experts: 1100,
    });
    await expectExperts(await openDevice(id), layer, [
      { x: layer.tokens([1]), routing: layer.routing(1, 32, (_, choice) => 1099 - 35 * choice) },
      { x: layer.tokens([40]), routing: layer.routing(40, 32) },
    ]);
  });
});

describeDevices('feedForward is accurate', (id) => {
  test.for(TITLED)('%s', async ([, spec]) => {
    const device = await openDevice(id);
    const layer = new SampleLayer(spec);
    const weights = await layer.upload(device);
    const outputs = spec.sizes[2];
    const cases: LayerInputs[] = [
      { x: layer.tokens([]), activation: 'gelu', residual: randomArray([outputs], 6) },
      { x: layer.tokens([3], 'float16') },
      { x: layer.tokens([2, 35]), residual: randomArray([35, outputs], 6, 'float16') },
    ];
    // Dense weights have matmul's routes, of which only 'tensor' shares its name with one of linear's.
    const hasDense = spec.types.some((type) => type.startsWith('float'));
    const variants = variantsOf(device).filter(
      ({ route = 'tensor' }) => !hasDense || route === 'tensor',
    );
    const faults: string[] = [];
    for (const [at, inputs] of cases.entries()) {
      const place = placerOf(device, at % 2 === 1);
      const [x, residual] = [
        await place(inputs.x),
        inputs.residual && (await place(inputs.residual)),
      ];
      const options: FeedForwardMethodOptions = {
        ...weights,
        activation: inputs.activation,
        residual,
      };
      const run = ({ route, plan }: Variant, out?: Tensor): Tensor =>
        withLinearPlan(
          (planned) => ({ ...planned, ...plan }),
          () => x.feedForward({ ...options, route, out }),
        );
      faults.push(...(await faultsOf(device, layer, inputs, variants, run)));
      disposeAll({ x, residual });
    }
    disposeAll(weights);
    expect(faults.slice(0, 12)).toEqual([]);
  });

  test.for([2, 3])('%i promoted matrices, with tokens enough for cuBLASLt', async (count) => {
    const layer = new SampleLayer({
      types: Array<'Q8_0'>(count).fill('Q8_0'),
      sizes: [64, 96, 40],
    });
    const weights = await layer.upload(await openDevice(id), { promote: 'float16' });
    const x = layer.tokens([260]);
    expect(breachOfBound(await feedForward(x, weights), layer.expected({ x }))).toBeUndefined();
    disposeAll(weights);
  });
});
