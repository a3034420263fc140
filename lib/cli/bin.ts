#!/usr/bin/env node
// The `batchlin` program: joins main() to the process.
import { main } from './main.js';

const interruption = new AbortController();
// Each is caught once, to remove an unfinished file. A second ends the process at once.
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.once(name, () => interruption.abort(name));

const { signal } = interruption;
const { argv, stdout, stderr } = process;
void main(argv.slice(2), { stdout, stderr, signal }).then((status) => {
  process.exitCode = status;
  // A shell leaves a loop only if its child died of the signal.
  if (signal.aborted) process.kill(process.pid, signal.reason as string);
});
