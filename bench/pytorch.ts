// Gets the times of PyTorch, or of NumPy, from a child process, which has ended when this resolves.
import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

import type { Context } from './context.js';
import type { Failure } from './failure.js';
import type { Print } from './report.js';

const TIMEOUT_MILLISECONDS = 300_000;

export interface PyTorchRun<Time> {
  /** Absent if it gave no time. */
  title?: string;
  times: Time[];
}

/** For a script under bench/. */
export function pythonCommand(script: string): [python: string, path: string] {
  const root = dirname(createRequire(import.meta.url).resolve('batchlin/package.json'));
  return [process.env.BATCHLIN_PYTHON || 'python3', join(root, 'bench', script)];
}

/**
 * Runs a script under bench/ that prints a line of JSON for each time. Gives the times that it
 * could get, and prints a note if that is not all of them.
 */
export function runPyTorch<Time>(
  script: string,
  words: string[],
  print: Print,
): Promise<PyTorchRun<Time>> {
  const [python, path] = pythonCommand(script);
  const args = [path, ...words];
  return new Promise((resolve) => {
    execFile(python, args, { timeout: TIMEOUT_MILLISECONDS }, (error, stdout, stderr) => {
      const times = (stdout.match(/^\{.*\}$/gm) ?? []).map(
        (line) => JSON.parse(line) as Time & { version?: string; title?: string },
      );
      if (error) {
        const reason = error.killed ? 'timed out' : stderr.trim().split('\n').at(-1) || error.code;
        const advice =
          times.length > 0
            ? 'The peer stopped early.'
            : 'No peer: set BATCHLIN_PYTHON to a Python that has its packages.';
        print(`${advice} (${python}: ${String(reason)})`);
      }
      const first = times.at(0);
      resolve({ title: first && (first.title ?? `PyTorch ${first.version}`), times });
    });
  });
}

export interface Outcomes<Outcome> {
  title?: string;
  /** Absent if the peer did not run. */
  of: (problem: object) => Outcome | Failure | undefined;
}

/**
 * Runs a script that takes a device, a setting and problems, and prints a line as it starts each
 * and another with its outcome. A problem that brings the process down costs only its own time.
 */
export async function outcomesOf<Outcome>(
  { device, peers, print }: Context,
  script: string,
  setting: object,
  problems: object[],
): Promise<Outcomes<Outcome>> {
  const outcomes = new Map<string, Outcome | Failure>();
  let title: string | undefined;
  let jobs = peers ? problems.map((problem) => JSON.stringify(problem)) : [];
  while (jobs.length > 0) {
    const words = [device.id, JSON.stringify(setting), ...jobs];
    const run = await runPyTorch<{ job: string; outcome?: Outcome }>(script, words, print);
    if (run.times.length === 0) break;
    title = run.title;
    for (const { job, outcome } of run.times) {
      outcomes.set(job, outcome ?? { failure: 'its process ended' });
    }
    jobs = jobs.filter((job) => !outcomes.has(job));
  }
  return { title, of: (problem) => outcomes.get(JSON.stringify(problem)) };
}
