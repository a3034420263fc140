// The manual's recipes for many machines, on the real Slurm and GNU parallel. They run as written,
// but with three shards, and on the CPU.
import { spawnSync } from 'node:child_process';
import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';

import { writeMatrix } from '../../lib/io/index.js';
import { batchlin, batchOf } from '../support/cli.js';
import { inProject } from '../support/examples.js';
import { scratch } from '../support/files.js';
import { sanitized } from '../support/sanitizer.js';

const { folder } = scratch('');

/** Nothing in these namespaces reaches another host, or outlives the scenario. */
const APART = ['--net', '--uts', '--pid', '--mount-proc', '--fork', '--kill-child'];
const PATH = `${process.env.PATH}:/usr/sbin`;

function canRun(programs: string[]): boolean {
  const found = ['ip', ...programs].map((program) => `command -v ${program}`).join(' && ');
  return spawnSync('unshare', [...APART, 'sh', '-c', found], { env: { PATH } }).status === 0;
}

function recipeWith(text: string): string {
  const manual = readFileSync(inProject('docs/command-line.md'), 'utf8');
  const blocks = Array.from(manual.matchAll(/```sh\n([^`]*)```/g), ([, block]) => block);
  const [recipe] = blocks.filter((block) => block.includes(text));
  return recipe.replaceAll('16', '3').replace('--device cuda', '--device cpu');
}

it.for([
  ['slurm', '#SBATCH', ['slurmctld', 'slurmd', 'sbatch']],
  ['parallel', '--sshloginfile', ['parallel', 'ssh', 'sshd']],
] as const)('the recipe for %s survives a killed task', async ([name, mark, programs], test) => {
  test.skip(sanitized || !canRun([...programs]));
  const [cwd, HOME] = [join(folder, name), join(folder, `${name}-home`)];
  const inWork = (file: string): string => join(cwd, file);
  mkdirSync(HOME);
  mkdirSync(inWork('node_modules/.bin'), { recursive: true });
  symlinkSync(inProject('test/cli/cluster/batchlin.js'), inWork('node_modules/.bin/batchlin'));
  writeFileSync(inWork('recipe.sh'), recipeWith(mark));
  writeFileSync(inWork('join.sh'), recipeWith('batchlin join'));
  await writeMatrix(inWork('batch.npy'), { ...batchOf(10, 6), shape: [2, 5, 6, 6] });

  const scenario = inProject(`test/cli/cluster/${name}.sh`);
  const { status, stderr } = spawnSync('unshare', [...APART, 'sh', scenario], {
    cwd,
    env: { PATH, HOME, npm_config_offline: 'true' },
    encoding: 'utf8',
    timeout: 120_000,
    killSignal: 'SIGKILL',
  });
  expect(status, stderr).toBe(0);
  expect(readFileSync(inWork('refusal'), 'utf8')).toMatch(/Shard 2 of 3 is missing.*\nstatus 1/);
  const finished = readFileSync(inWork('finished'), 'utf8').trim().split('\n');
  expect(finished.slice(2)).toEqual(['factor-2.npy', 'factor.npy']);

  await batchlin(['cholesky', inWork('batch.npy'), '--device', 'cpu', '-o', inWork('single.npy')]);
  expect(readFileSync(inWork('factor.npy'))).toEqual(readFileSync(inWork('single.npy')));
});
