// Runs the command line in this process, and collects what it prints.
import { Writable } from 'node:stream';

import { main } from '../../lib/cli/main.js';
import type { Streams } from '../../lib/cli/streams.js';

export interface Run {
  status: number;
  stdout: string;
  stderr: string;
}

export function recorder(onText: (text: string) => void): Writable {
  return new Writable({
    write(text: Buffer, _, done) {
      onText(text.toString());
      done();
    },
  });
}

export async function batchlin(argv: string[], streams: Partial<Streams> = {}): Promise<Run> {
  const printed = { stdout: '', stderr: '' };
  const status = await main(argv, {
    stdout: recorder((text) => (printed.stdout += text)),
    stderr: recorder((text) => (printed.stderr += text)),
    ...streams,
  });
  return { status, ...printed };
}

/** Runs on the CPU. An argument with a `|`, which stands for a line break, is a file's content. */
export function runOnTables(
  save: (content: string) => string,
): (...argv: string[]) => Promise<Run> {
  const wordOf = (word: string) => (word.includes('|') ? save(word.replaceAll('|', '\n')) : word);
  return (...argv) => batchlin([...argv.map(wordOf), '--device', 'cpu']);
}

/** Diagonally dominant, and all different. */
export function batchOf(batch: number, n: number): { data: Float32Array; shape: number[] } {
  const data = Float32Array.from({ length: batch * n * n }, (_, at) => {
    const [matrix, i, j] = [Math.floor(at / n / n), Math.floor(at / n) % n, at % n];
    return i === j ? n + 1 : Math.sin(matrix + i * j + i + j);
  });
  return { data, shape: [batch, n, n] };
}
