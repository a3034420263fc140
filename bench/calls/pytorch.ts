// Gets PyTorch's host-to-host times from a child process, which has ended when this resolves.
import { execFile } from 'node:child_process';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

import { label, type Shape } from '../shapes.js';
import type { Context } from './context.js';

const TIMEOUT_MILLISECONDS = 120_000;

/** Microseconds a call. */
interface PyTorchTime extends Shape {
  pageable: number;
  pinned: number;
}

export interface PyTorchRun {
  /** Absent if it gave no time. */
  title?: string;
  times: PyTorchTime[];
}

/** Gives the times that it could get, and prints a note if that is not all of them. */
export function timePyTorch({ device, print }: Context, shapes: Shape[]): Promise<PyTorchRun> {
  const python = process.env.BATCHLIN_PYTHON || 'python3';
  const root = dirname(createRequire(import.meta.url).resolve('batchlin/package.json'));
  const args = [join(root, 'bench', 'calls', 'time_pytorch.py'), device.id, ...shapes.map(label)];
  return new Promise((resolve) => {
    execFile(python, args, { timeout: TIMEOUT_MILLISECONDS }, (error, stdout, stderr) => {
      const times = (stdout.match(/^\{.*\}$/gm) ?? []).map(
        (line) => JSON.parse(line) as PyTorchTime & { version: string },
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
