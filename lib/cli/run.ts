// Runs a job: from its input files, through the arithmetic, to its output.
import type { Job } from './arguments.js';
import { loaderOf } from './chunks.js';
import type { CommandName } from './commands.js';
import { prepareCholesky } from './compute-cholesky.js';
import { prepareFit, prepareLu, prepareSpectrum } from './compute-general.js';
import type { Input } from './input.js';
import { Tally, type Findings } from './inspect.js';
import { openOperands, type Warn } from './operands.js';
import { openOutput, type Output } from './output.js';
import { pose, type Problem } from './problem.js';
import { ProgressBar } from './progress.js';
import { shardNote } from './shard-record.js';
import { unlessAborted, type Streams } from './streams.js';

const PREPARE: Record<CommandName, typeof prepareCholesky> = {
  cholesky: prepareCholesky,
  solve: prepareCholesky,
  logdet: prepareCholesky,
  'solve --general': prepareLu,
  inv: prepareLu,
  eigh: prepareSpectrum,
  svd: prepareSpectrum,
  lstsq: prepareFit,
};

function report({ jitter, ...doubts }: Findings, { stderr }: Streams, warn: Warn): void {
  for (const { count, example } of Object.values(doubts)) {
    if (count > 0) warn(`${example}.${count > 1 ? ` The same goes for ${count - 1} more.` : ''}`);
  }
  if (jitter.count === 0) return;
  const all = jitter.count > 1 ? `jitter to ${jitter.count} matrices; the most was ` : '';
  stderr.write(`batchlin: added ${all}${jitter.example}.\n`);
}

async function runProblem(
  job: Job,
  problem: Problem,
  output: Output,
  streams: Streams,
): Promise<Findings> {
  const { begin, end, chunk } = problem;
  const { stdout, stderr, signal } = streams;
  const findings = {
    jitter: new Tally(),
    asymmetry: new Tally(),
    singular: new Tally(),
    sides: new Tally(),
  };
  const load = loaderOf(job, problem, findings);
  const compute =
    begin < end ? await PREPARE[job.command](job, problem, load, findings) : undefined;
  const bar = new ProgressBar(stderr);
  // Printed text cannot be taken back, so several chunks are first all tried without it.
  const passes = job.output === undefined && end - begin > chunk ? 2 : 1;
  const sharesScreen = job.output === undefined && 'isTTY' in stdout && stdout.isTTY === true;
  try {
    for (let pass = 0; pass < passes; pass++) {
      for (let from = begin; compute && from < end; from += chunk) {
        const to = Math.min(from + chunk, end);
        const onProgress = (share: number): void =>
          bar.show((pass + (from - begin + share * (to - from)) / (end - begin)) / passes);
        onProgress(0);
        const part = await compute(from, to, { signal, onProgress });
        if (sharesScreen) bar.erase();
        if (pass === passes - 1) await output.append(part);
      }
    }
    signal?.throwIfAborted();
    await output.commit();
  } finally {
    bar.erase();
  }
  return findings;
}

export async function runJob(job: Job, streams: Streams): Promise<void> {
  const warn: Warn = (message) => void streams.stderr.write(`batchlin: warning: ${message}\n`);
  const inputs: Input[] = [];
  let output: Output | undefined;
  try {
    const operands = await unlessAborted(openOperands(job, inputs, warn), streams.signal);
    const problem = pose(job, operands);
    const note = await shardNote(job, problem.wholeBatch, inputs);
    output = await openOutput(job.output, problem, streams, note);
    if (operands.b?.reordered && job.command === 'solve' && !output.labelled) {
      warn(
        `${operands.b.name} was paired by label, and the result is in the order of ${operands.a.name}.`,
      );
    }
    if (operands.a.reordered && job.matrices === 'square' && !output.labelled) {
      warn(
        `the columns of ${operands.a.name} were put in the order of its rows, as is the result.`,
      );
    }
    report(await runProblem(job, problem, output, streams), streams, warn);
  } finally {
    await output?.abandon();
    await Promise.all(inputs.map((input) => input.close()));
  }
}
