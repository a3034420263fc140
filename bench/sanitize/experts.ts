// Small, odd layers that between them launch every kernel of the router and the feed-forward layers.
import type { Device, HostArray, LinearRoute, Tensor } from 'batchlin';

import { layouts, quantizedTypes } from '../../test/support/blocks.js';
import { attempt, failed } from '../failure.js';
import { owning, type Own } from '../owning.js';
import { layerStep, routerStep, type Step } from '../products/experts-cases.js';
import { type LayerSpec, uploadExperts, uploadRouter } from '../products/experts-layer.js';
import { Normals } from '../products/inputs.js';
import { parseTuning, type Tuning, underTuning } from '../products/tuning.js';
import { isGpu } from '../workload.js';
import type { Section, Sections } from './section.js';

interface Launch {
  plan?: string;
  problem: object;
  prepare(tuning: Tuning, own: Own): Promise<Step>;
}

type Half = 'float16' | 'float32';

const normals = new Normals();

function routerLaunches(device: Device): Launch[] {
  const on = (tokens: number, d: number, experts: number, topK: number, dtype: Half): Launch => ({
    problem: { tokens, d, experts, topK, dtype },
    async prepare(_, own) {
      const router = await uploadRouter(device, { d, experts, topK }, normals, own, dtype);
      const host = normals.draw([tokens, d], dtype);
      return routerStep(router, host, own(await device.upload(host)));
    },
  });
  return (['float32', 'float16'] as const).flatMap((dtype) => [
    on(1, 520, 128, 8, dtype),
    on(4, 67, 251, 32, dtype),
    on(3, 67, 1031, 32, dtype),
    on(67, 136, 5, 5, dtype),
    on(301, 33, 37, 2, dtype),
  ]);
}

/** Each format and each dense type, as gate and up, and as down. The first is Gemma 4's mix. */
function layersOf(kind: 'quantised' | 'dense'): LayerSpec[] {
  const shared = { experts: 3, topK: 2 };
  if (kind === 'dense') {
    return [
      { ...shared, d: 136, width: 72, types: ['float16', 'float32'] },
      { ...shared, d: 131, width: 37, types: ['float32', 'float16'], separate: true },
    ];
  }
  return quantizedTypes.map((type, at) => {
    const down = quantizedTypes[(at + 2) % quantizedTypes.length];
    // The first is long enough for a pipeline to reuse its slots.
    const d = at === 0 ? 1792 : 256 + layouts[type].weights;
    const width = layouts[down].weights === 32 ? 96 : 256;
    return { ...shared, d, width, types: [type, down], separate: at % 2 === 1 };
  });
}

function layerLaunch(device: Device, plan: string, spec: LayerSpec, tokens: number): Launch {
  return {
    plan,
    problem: { ...spec, tokens },
    async prepare(tuning, own) {
      const experts = await uploadExperts(device, spec, normals, own);
      const router = await uploadRouter(device, spec, normals, own);
      const host = normals.draw([tokens, spec.d], spec.separate ? 'float16' : 'float32');
      return layerStep({ experts, router, host, x: own(await device.upload(host)) }, tuning);
    },
  };
}

function feedForwardLaunch(device: Device, plan: string, spec: LayerSpec, tokens: number): Launch {
  const column = (value: number): HostArray => ({
    data: new Float32Array(tokens).fill(value),
    shape: [tokens, 1],
  });
  return {
    plan,
    problem: { ...spec, tokens },
    async prepare({ route }, own) {
      const layer = await uploadExperts(device, { ...spec, unstacked: true }, normals, own);
      const host = normals.draw([tokens, spec.d], 'float32');
      const x = own(await device.upload(host));
      return {
        queue: () => [x.feedForward({ ...layer.options, route: route as LinearRoute })],
        judge: ([y]) => layer.judge(host, { ids: column(0), weights: column(1) }, y),
      };
    },
  };
}

/** Queues a step, as often as it likes, and gives its results. */
type Drive = (step: Step, own: Own) => Tensor[];

function sectionOf(
  device: Device,
  launches: Launch[],
  drive: Drive = (step) => step.queue(),
): Section {
  return async () => {
    const faults: string[] = [];
    for (const launch of launches) {
      const tuning = parseTuning(launch.plan ?? 'planned');
      if (tuning.changes.hopper && !device.facts.hopper) continue;
      const run = async (own: Own): Promise<object> => {
        const step = await launch.prepare(tuning, own);
        let results: Tensor[] = [];
        underTuning(tuning, () => (results = drive(step, own).map(own)));
        return { error: step.judge(await Promise.all(results.map((result) => result.read()))) };
      };
      const result = await attempt(() => owning(run));
      if (failed(result)) {
        faults.push(`${tuning.name} ${JSON.stringify(launch.problem)}: ${result.failure}`);
      }
    }
    return faults;
  };
}

export function expertSections(device: Device): Sections {
  const [quantised, dense] = [layersOf('quantised'), layersOf('dense')];
  const [gemma] = quantised;
  const on = (plan: string, specs: LayerSpec[], tokens: number): Launch[] =>
    specs.map((spec) => layerLaunch(device, plan, spec, tokens));
  const tiles = (hopper: boolean, tokens: number): [string, Launch[]] => {
    const plan = `tensor:hopper=${hopper}:tokens=${tokens}`;
    // Two of three experts are chosen, so some have a full tile and a part of one.
    const name = `experts/${hopper ? 'tensor' : 'portable'}/${tokens}`;
    return [name, on(plan, tokens === 16 ? quantised : [gemma], 1.5 * tokens + 3)];
  };
  const routes: [string, Launch[]][] = isGpu(device)
    ? [
        ['experts/naive', on('naive', [...quantised, ...dense], 2)],
        ['experts/gemv', [...on('gemv', [...quantised, ...dense], 1), ...on('gemv', [gemma], 3)]],
        ...[16, 64, 128].map((tokens) => tiles(true, tokens)),
        ...[16, 64].map((tokens) => tiles(false, tokens)),
        ['experts/dense', on('tensor', dense, 27)],
        ['experts/groups', on('tensor:groupSize=16', [gemma], 37)],
      ]
    : [['experts', [2, 67].flatMap((tokens) => on('planned', [...quantised, ...dense], tokens))]];
  const feedForward = [1, 37].flatMap((tokens) =>
    [...quantised.slice(0, 2), ...dense].map((spec) =>
      feedForwardLaunch(device, 'planned', spec, tokens),
    ),
  );
  const replayTwice: Drive = (step, own) => {
    const graph = own(device.capture(() => step.queue()));
    void graph.replay();
    void graph.replay();
    return graph.outputs;
  };
  const replayed = [1, 37].flatMap((tokens) => on('planned', [gemma], tokens));
  return new Map([
    ['router', sectionOf(device, routerLaunches(device))],
    ...routes.map(([name, launches]) => [name, sectionOf(device, launches)] as const),
    ['feedForward', sectionOf(device, feedForward)],
    ['graph', sectionOf(device, replayed, replayTwice)],
  ]);
}
