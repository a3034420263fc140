#!/usr/bin/env node
// The `batchlin` program: joins main() to the process.
import { createWriteStream, fstatSync } from 'node:fs';

import { main } from './main.js';

const interruption = new AbortController();
// Each is caught once, to remove an unfinished file. A second ends the process at once.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.once(name, () => interruption.abort(name));

const { signal } = interruption;
const { argv, stderr } = process;
// To a file, process.stdout takes a short write for a whole one, and so would miss a full disk.
const stdout = fstatSync(1).isFile()
  ? createWriteStream('', { fd: 1, autoClose: false })
  : process.stdout;
void main(argv.slice(2), { stdout, stderr, signal }).then((status) => {
  process.exitCode = status;
  // A shell leaves a loop only if its child died of the signal.
  if (signal.aborted) process.kill(process.pid, signal.reason as string);
});
