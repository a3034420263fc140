// Gets PyTorch's times from a child process, which has ended when this resolves.
import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

import type { Print } from './report.js';

const TIMEOUT_MILLISECONDS = 120_000;

export interface PyTorchRun<Time> {
  /** Absent if it gave no time. */
  title?: string;
  times: Time[];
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
  const python = process.env.BATCHLIN_PYTHON || 'python3';
  const root = dirname(createRequire(import.meta.url).resolve('batchlin/package.json'));
  const args = [join(root, 'bench', script), ...words];
  return new Promise((resolve) => {
    execFile(python, args, { timeout: TIMEOUT_MILLISECONDS }, (error, stdout, stderr) => {
      const times = (stdout.match(/^\{.*\}$/gm) ?? []).map(
        (line) => JSON.parse(line) as Time & { version: string },
      );
      if (error) {
        const reason = error.killed ? 'timed out' : stderr.trim().split('\n').at(-1) || error.code;
        const advice =
          times.length > 0
            ? 'PyTorch stopped early.'
            : 'No PyTorch: set BATCHLIN_PYTHON to a Python that has it.';
        print(`${advice} (${python}: ${String(reason)})`);
      }
      resolve({ title: times.length > 0 ? `PyTorch ${times[0].version}` : undefined, times });
    });
  });
}
