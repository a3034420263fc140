// The command line as a function, from arguments to an exit status.
import { BatchlinError } from '../errors.js';
import { version } from '../runtime/package.js';
import { parseRequest, type Request } from './arguments.js';
import { examine, formatReport } from './doctor.js';
import { HELP } from './help.js';
import { joinShards } from './join.js';
import { runJob } from './run.js';
import { messageOf, print, unlessAborted, type Streams } from './streams.js';

/** The last two are what a shell gives for SIGINT and SIGPIPE. */
const STATUS = { done: 0, failed: 1, usage: 2, interrupted: 130, closedPipe: 141 };

async function perform(request: Request, streams: Streams): Promise<number> {
  const { stdout, signal } = streams;
  if (request.command === 'doctor') {
    const report = await unlessAborted(examine(), signal);
    await print(
      stdout,
      request.json ? `${JSON.stringify(report, null, 2)}\n` : formatReport(report),
    );
    return report.ok ? STATUS.done : STATUS.failed;
  }
  if (request.command === 'help') await print(stdout, HELP);
  else if (request.command === 'version') await print(stdout, `${version()}\n`);
  else if (request.command === 'join') await joinShards(request, streams);
  else await runJob(request, streams);
  return STATUS.done;
}

/** `argv` is without the program's name. It rejects only for a bug. */
export async function main(argv: readonly string[], streams: Streams): Promise<number> {
  const { stdout, stderr, signal } = streams;
  // A failed write reports to its own callback, and would otherwise also end the process.
  for (const stream of [stdout, stderr]) stream.on('error', () => undefined);
  let request: Request;
  try {
    request = parseRequest(argv);
  } catch (error) {
    stderr.write(`batchlin: ${messageOf(error)}\nSee batchlin --help.\n`);
    return STATUS.usage;
  }
  try {
    return await perform(request, streams);
  } catch (error) {
    if (signal?.aborted) return STATUS.interrupted;
    const fromSystem = error instanceof Error && 'syscall' in error && 'code' in error;
    if (fromSystem && error.code === 'EPIPE') return STATUS.closedPipe;
    if (!fromSystem && !(error instanceof BatchlinError)) throw error;
    stderr.write(`batchlin: ${error.message}\n`);
    return STATUS.failed;
  }
}
