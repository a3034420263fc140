// The solves, as jobs for the drivers of factor-run.ts.
import { sizeOf } from '../dtype.js';
import { preferForSolve } from '../plan/placement.js';
import type { SolveOp, SolvePlan } from '../plan/solve-types.js';
import { choleskyLatency, planChunkItems } from '../plan/transfer.js';
import { requireSymmetricOnHost } from './cholesky-host.js';
import { bytesPerItem, NO_TRAFFIC, trafficOf } from './factor-job.js';
import type { FactorJob, FactorOp } from './factor-job.js';
import { launchSolve, launchSolveOnHost } from './solve-launch.js';
import { checkSolveTask, hasWork, planSolveTask, SOLVES, type SolveTask } from './solve-options.js';

function jobOf(task: SolveTask): FactorJob<SolvePlan> {
  const { n, k, dtype, layout, factoring } = task;
  const idle = !hasWork(task);
  const inputs = [n, k].map((width) => width * n * sizeOf(dtype));
  const traffic = idle ? NO_TRAFFIC : trafficOf(layout, { inputs, result: inputs[1] });
  const varies = layout.varies.map(([first = true]) => first);
  return {
    shape: layout.shape,
    dtype,
    inputType: dtype,
    verdicts: factoring && layout.batchShape,
    sharesVerdicts: !varies[0],
    overwrites: SOLVES[task.op].operands.length - 1,
    idle,
    least: 'One system with its solution',
    traffic,
    varies,
    inspect: factoring && (([a], watch) => requireSymmetricOnHost(factoring, a, watch)),
    prefer: (cpu) => preferForSolve(task, traffic, cpu),
    plan: (device) => planSolveTask(task, device),
    launch: (plan, places, cell) => launchSolve(task, plan, places, cell),
    launchOnHost(plan, shard, cell) {
      const latency = choleskyLatency(n, plan.cholesky);
      const chunkItems = planChunkItems(shard.items, bytesPerItem(traffic), latency);
      return launchSolveOnHost(task, plan, shard, chunkItems, cell);
    },
  };
}

export function solveOp(name: SolveOp): FactorOp<SolvePlan> {
  return {
    name,
    ...SOLVES[name],
    check: (inputs, options) => jobOf(checkSolveTask(name, inputs, options)),
  };
}
