// Runs the groups of matrix products, after one run of PyTorch for all of them.
import { attempt, failed } from '../failure.js';
import { runPyTorch } from '../pytorch.js';
import { efforts } from '../timing.js';
import { experts } from './experts.js';
import type { Group, PeerJob, PeerTimes, ProductContext } from './group.js';
import { Normals } from './inputs.js';
import { linear } from './linear.js';
import { matmul } from './matmul.js';

const suites = { linear, matmul, experts } satisfies Record<string, Group>;

type ProductGroup = keyof typeof suites;

interface PeerRow {
  job: string;
  microseconds?: number;
  failure?: string;
}

async function askPeer(
  { device, peers, print }: ProductContext,
  jobs: PeerJob[],
): Promise<{ title?: string; peerTimes: PeerTimes }> {
  if (!peers) return { peerTimes: () => undefined };
  const args = [
    device.id,
    JSON.stringify(efforts.products),
    ...new Set(jobs.map((job) => JSON.stringify(job))),
  ];
  const { title, times } = await runPyTorch<PeerRow>('products/time_products.py', args, print);
  if (title) print(`against ${title}`);
  for (const { job, failure } of times) if (failure) print(`No peer's time for ${job}: ${failure}`);
  return {
    title,
    peerTimes: (job) => times.find((row) => row.job === JSON.stringify(job))?.microseconds,
  };
}

/** Each group's results under its name. One that fails does not stop the rest. */
export async function runProductGroups(
  groups: ProductGroup[],
  setting: Omit<ProductContext, 'normals'>,
): Promise<Partial<Record<ProductGroup, object>>> {
  const context = { ...setting, normals: new Normals() };
  const jobs = groups.flatMap((group) => suites[group].peerJobs(context));
  const { title, peerTimes } = await askPeer(context, jobs);
  const results: Partial<Record<ProductGroup, object>> = {};
  for (const group of groups) {
    context.print('');
    const result = await attempt(() => suites[group].run(context, peerTimes));
    if (failed(result)) context.print(`${group} FAILED: ${result.failure}`);
    results[group] = { peer: title, ...result };
  }
  return results;
}
