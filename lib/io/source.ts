// A file as every format's reader sees it: its size, its first bytes and a stream of chunks.
import { open, type FileHandle } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';

import { BatchlinError, describe, invalid } from '../errors.js';

/** Parsing this much text takes a few milliseconds, and the event loop turns between chunks. */
const CHUNK_BYTES = 64 * 1024;

export interface Source {
  /** For messages. */
  readonly name: string;
  /** Bytes; Infinity for a pipe. */
  readonly size: number;
  /** The first chunk, to tell the format by. */
  readonly head: Buffer;
  /** The whole file from its start. It can be walked once. */
  readonly chunks: AsyncIterable<Buffer>;
}

/** Empty at the end of the file. */
async function readChunk(file: FileHandle): Promise<Buffer> {
  const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  let filled = 0;
  while (filled < CHUNK_BYTES) {
    const { bytesRead } = await file.read(chunk, filled, CHUNK_BYTES - filled, null);
    if (bytesRead === 0) break;
    filled += bytesRead;
  }
  return chunk.subarray(0, filled);
}

async function* chunksOf(file: FileHandle, head: Buffer): AsyncGenerator<Buffer> {
  for (let chunk = head; chunk.length > 0; chunk = await readChunk(file)) yield chunk;
}

export function checkPath(path: unknown): void {
  if (typeof path === 'string' || path instanceof URL) return;
  throw invalid('ERR_OPTION', 'path', 'a string or a file URL', describe(path));
}

/** What the operating system refuses becomes ERR_IO. Any other error stays as it is. */
export function asIoError(cause: unknown, name: string, verb = 'read'): unknown {
  if (cause instanceof BatchlinError || !(cause instanceof Error && 'code' in cause)) return cause;
  return new BatchlinError('ERR_IO', `Cannot ${verb} ${name}: ${cause.message}`, { cause });
}

/** Lends the open file to `read`. */
export async function withSource<T>(
  path: string | URL,
  read: (source: Source) => Promise<T>,
): Promise<T> {
  let name = String(path);
  let file: FileHandle | undefined;
  try {
    if (path instanceof URL) name = fileURLToPath(path);
    file = await open(name);
    const status = await file.stat();
    const size = status.isFile() ? status.size : Infinity;
    const head = await readChunk(file);
    return await read({ name, size, head, chunks: chunksOf(file, head) });
  } catch (cause) {
    throw asIoError(cause, name);
  } finally {
    await file?.close();
  }
}
