// Runs a job: from its input files, through the arithmetic, to its output.
import type { Job } from './arguments.js';
import { nameMatrix, prepare } from './compute.js';
import { openInput, type Input } from './input.js';
import { openOutput, type Output } from './output.js';
import { pose, type Problem } from './problem.js';
import { ProgressBar } from './progress.js';
import { unlessAborted, type Streams } from './streams.js';

/** Counts the matrices that needed jitter. They come in rising order, and may come twice. */
class JitterTally {
  #count = 0;
  #last = -1;
  #most = { matrix: 0, amount: 0 };

  add(matrix: number, amount: number): void {
    if (matrix <= this.#last) return;
    this.#last = matrix;
    this.#count++;
    if (amount > this.#most.amount) this.#most = { matrix, amount };
  }

  /** Empty if none did. */
  describe({ a }: Problem): string {
    if (this.#count === 0) return '';
    const { matrix, amount } = this.#most;
    const most = `${amount.toExponential(2)} to the diagonal of ${nameMatrix(a, matrix)}`;
    return `batchlin: added ${this.#count === 1 ? most : `jitter to ${this.#count} matrices; the most was ${most}`}.\n`;
  }
}

async function runProblem(
  job: Job,
  problem: Problem,
  output: Output,
  streams: Streams,
): Promise<void> {
  const { begin, end, chunk } = problem;
  const { stdout, stderr, signal } = streams;
  const tally = new JitterTally();
  const compute = await prepare(job, problem, (matrix, amount) => tally.add(matrix, amount));
  const bar = new ProgressBar(stderr);
  // Printed text cannot be taken back, so several chunks are first all tried without it.
  const passes = job.output === undefined && end - begin > chunk ? 2 : 1;
  const sharesScreen = job.output === undefined && 'isTTY' in stdout && stdout.isTTY === true;
  try {
    for (let pass = 0; pass < passes; pass++) {
      for (let from = begin; from < end; from += chunk) {
        const to = Math.min(from + chunk, end);
        const onProgress = (share: number): void =>
          bar.show((pass + (from - begin + share * (to - from)) / (end - begin)) / passes);
        onProgress(0);
        const data = await compute(from, to, { signal, onProgress });
        if (sharesScreen) bar.erase();
        if (pass === passes - 1) await output.append(data);
      }
    }
    signal?.throwIfAborted();
    await output.commit();
  } finally {
    bar.erase();
  }
  const note = tally.describe(problem);
  if (note) stderr.write(note);
}

export async function runJob(job: Job, streams: Streams): Promise<void> {
  const inputs: Input[] = [];
  let output: Output | undefined;
  try {
    for (const path of job.paths) {
      inputs.push(await unlessAborted(openInput(path, job.dtype ?? 'float64'), streams.signal));
    }
    const problem = pose(job, inputs[0], inputs.at(1));
    output = await openOutput(job.output, problem, streams);
    await runProblem(job, problem, output, streams);
  } finally {
    await output?.abandon();
    await Promise.all(inputs.map((input) => input.close()));
  }
}
