// Small, odd products that between them launch every kernel of matmul and linear.
import type { Device } from 'batchlin';

import { layouts, quantizedTypes } from '../../test/support/blocks.js';
import { attempt, failed } from '../failure.js';
import { owning, type Own } from '../owning.js';
import { Normals } from '../products/inputs.js';
import { linearTrial, uploadLayer } from '../products/linear-trial.js';
import type { Activations, WeightsProblem } from '../products/linear-trial.js';
import { type MatmulProblem, matmulTrial } from '../products/matmul-trial.js';
import { runTrial, type Trial } from '../products/trial.js';
import { parseTuning } from '../products/tuning.js';
import { isGpu } from '../workload.js';

interface Launch {
  plan: string;
  problem: object;
  prepare: (normals: Normals, own: Own) => Promise<Trial>;
}

function matmulLaunches(device: Device): Launch[] {
  const on = (plan: string, shape: number[], forms: Partial<MatmulProblem>[]): Launch[] =>
    forms.map((form) => {
      const [batch, m, k, n] = shape;
      const problem: MatmulProblem = { batch, m, k, n, dtype: 'float32', ...form };
      return {
        plan,
        problem,
        prepare: (normals, own) => matmulTrial(device, problem, normals, own),
      };
    });
  const fused = { gated: true, residual: true };
  const single = [{}, fused, { transposeA: true }, { ...fused, transposeA: true }];
  const both = [...single, ...single.map((form) => ({ ...form, dtype: 'float64' as const }))];
  const half = { precision: 'float16' } as const;
  const tensor = [...single, half, { ...half, ...fused }, { infinite: true }];
  // Two tiles a side, and a K that passes through every slot of a pipeline twice.
  const tiled = [1, 131, 523, 133];
  if (!isGpu(device)) return on('planned', tiled, [...both, ...tensor]);
  return [
    ...on('tiny', [301, 6, 6, 6], both),
    ...on('tiny', [67, 3, 7, 5], both),
    ...on('tiny', [5, 31, 17, 29], [fused]),
    ...on('thin', [1, 9, 4099, 7], [fused]),
    ...on('thin', [2, 67, 259, 1], both),
    ...on('thin', [2, 3, 259, 67], both),
    ...on('plain', [1, 131, 37, 67], both),
    ...on('tensor:hopper=true:cublasLt=false', tiled, tensor),
    ...on('tensor:hopper=false:cublasLt=false', tiled, tensor),
    // Rows that are aligned for vector loads.
    ...['thin', 'plain', 'tensor'].flatMap((route) => on(route, [1, 12, 136, 20], single)),
    ...on('tensor:groupSize=2', [3, 37, 67, 41], [fused]),
    ...on('tensor:cublasLt=true', tiled, [half, { ...half, residual: true, infinite: true }]),
  ];
}

function linearLaunches(device: Device): Launch[] {
  const on = (plan: string, weights: WeightsProblem, activations: Activations): Launch => ({
    plan,
    problem: { ...weights, ...activations },
    prepare: async (normals, own) =>
      linearTrial(await uploadLayer(device, weights, 0, own), activations, normals, own),
  });
  const half = (m: number): Activations => ({ m, dtype: 'float16' });
  const fused = (m: number): Activations => ({ m, dtype: 'float32', fused: true });
  return quantizedTypes.flatMap((type) => {
    // Each half of K is long enough for a pipeline to reuse its slots.
    const weights = { type, n: 133, k: 13 * 256 };
    const short = { type, n: 37, k: 512 + layouts[type].weights };
    // More tiles than any card has multiprocessors, so that a block goes on to a second.
    const tall = { type, n: 150 * 128, k: 256 };
    const promoted = { ...short, promote: 'float16' as const };
    if (!isGpu(device))
      return [on('planned', weights, half(3)), on('planned', promoted, fused(67))];
    const tiles = [
      ...[16, 64, 128].map((tokens) => ({ tokens, hopper: true })),
      ...[16, 64].map((tokens) => ({ tokens, hopper: false })),
    ];
    return [
      on('naive', short, half(3)),
      on('naive', short, fused(2)),
      // A warp takes a second stretch of x, and with so many rows a block takes a second strip.
      on('gemv', { type, n: type === 'Q4_K' ? 7001 : 133, k: 17 * 256 }, half(1)),
      ...[1, 2, 3].map((m) => on('gemv', short, fused(m))),
      ...tiles.flatMap(({ tokens, hopper }) => {
        const plan = `tensor:hopper=${hopper}:tokens=${tokens}`;
        const whole = on(`${plan}:splits=1`, { ...short, k: short.k + 3072 }, fused(tokens + 3));
        // Formats differ in their decoder alone, so one of them stands for all in a split.
        return type === 'Q4_K'
          ? [
              whole,
              on(`${plan}:splits=2`, weights, half(tokens - 3)),
              on(`${plan}:splits=1`, tall, half(5)),
            ]
          : [whole];
      }),
      on('tensor:cublasLt=true', promoted, type === 'Q4_K' ? fused(67) : half(67)),
    ];
  });
}

/** Launches each of the group's products on `route`, or on any, and gives what was wrong. */
export async function launchProducts(
  device: Device,
  group: 'linear' | 'matmul',
  route?: string,
): Promise<string[]> {
  const normals = new Normals();
  const { facts } = device;
  const faults: string[] = [];
  for (const launch of { matmul: matmulLaunches, linear: linearLaunches }[group](device)) {
    const tuning = parseTuning(launch.plan);
    const { hopper, cublasLt } = tuning.changes;
    if (route && tuning.route !== route) continue;
    if ((hopper && !facts.hopper) || (cublasLt && !facts.cublasLt)) continue;
    const run = async (own: Own): Promise<object> =>
      runTrial(await launch.prepare(normals, own), tuning, (queuePass) => {
        queuePass();
        return Promise.resolve({});
      });
    const result = await attempt(() => owning(run));
    if (failed(result)) {
      faults.push(`${launch.plan} ${JSON.stringify(launch.problem)}: ${result.failure}`);
    }
  }
  return faults;
}
