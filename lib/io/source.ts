// A file as every format's reader sees it: its size, its first bytes and a stream of chunks.
import { open, type FileHandle } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { types } from 'node:util';
import { createGunzip } from 'node:zlib';

import { BatchlinError, describe, invalid } from '../errors.js';

/** Parsing this much text takes a few milliseconds, and the event loop turns between chunks. */
const CHUNK_BYTES = 64 * 1024;

export interface Source {
  /** For messages. */
  readonly name: string;
  /** Bytes; Infinity if they are not known beforehand. */
  readonly size: number;
  /** The first chunk, to tell the format by. */
  readonly head: Buffer;
  /** The whole file from its start. It can be walked once. */
  readonly chunks: AsyncGenerator<Buffer>;
  /** Where the same bytes can be read in any order, if anywhere: a regular file, or memory. */
  readonly origin?: string | Buffer;
}

export type Use<T> = (source: Source) => Promise<T>;

async function* chunksOfFile(file: FileHandle): AsyncGenerator<Buffer> {
  for (;;) {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES), 0, CHUNK_BYTES);
    if (bytesRead === 0) return;
    yield buffer.subarray(0, bytesRead);
  }
}

async function* chunksOfMemory(bytes: Buffer): AsyncGenerator<Buffer> {
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) {
    yield await setImmediate(bytes.subarray(at, at + CHUNK_BYTES));
  }
}

/** Joins short parts, as a pipe gives them. The last chunk is the only short one, and may be empty. */
async function* inFullChunks(parts: AsyncIterable<Buffer>): AsyncGenerator<Buffer, void> {
  let [held, length]: [Buffer[], number] = [[], 0];
  for await (const part of parts) {
    held.push(part);
    if ((length += part.length) < CHUNK_BYTES) continue;
    yield held.length === 1 ? part : Buffer.concat(held);
    [held, length] = [[], 0];
  }
  yield Buffer.concat(held);
}

/** Lends `parts` to `use`, and then stops whatever makes them. */
export async function withParts<T>(
  file: Pick<Source, 'name' | 'size' | 'origin'>,
  parts: AsyncIterable<Buffer>,
  use: Use<T>,
): Promise<T> {
  const rest = inFullChunks(parts);
  async function* chunksFrom(head: Buffer): AsyncGenerator<Buffer> {
    yield head;
    yield* rest;
  }
  try {
    const head = (await rest.next()).value as Buffer;
    const size = head.length < CHUNK_BYTES ? head.length : file.size;
    return await use({ ...file, size, head, chunks: chunksFrom(head) });
  } finally {
    await rest.return();
  }
}

/** A fault that an unpacker found, as ERR_FORMAT. The system's errors and ours stay as they are. */
export function asDamage(cause: unknown, name: string, kind: string): unknown {
  if (cause instanceof BatchlinError || !(cause instanceof Error) || 'syscall' in cause) {
    return cause;
  }
  const message = `${name} is a damaged or truncated ${kind}: ${cause.message}.`;
  return new BatchlinError('ERR_FORMAT', message, { cause });
}

export function isGzip(head: Buffer): boolean {
  return head[0] === 0x1f && head[1] === 0x8b;
}

export function withGunzipped<T>({ name, chunks }: Source, use: Use<T>): Promise<T> {
  async function* inflated(): AsyncGenerator<Buffer> {
    try {
      // An error also reaches the stream's reader.
      yield* pipeline(chunks, createGunzip({ chunkSize: CHUNK_BYTES }), () => undefined);
    } catch (cause) {
      throw asDamage(cause, name, 'gzip file');
    }
  }
  return withParts({ name, size: Infinity }, inflated(), use);
}

export function checkPath(path: unknown, expected = 'a string or a file URL'): void {
  if (typeof path === 'string' || path instanceof URL) return;
  throw invalid('ERR_OPTION', 'path', expected, describe(path));
}

/** What the operating system refuses becomes ERR_IO. Any other error stays as it is. */
export function asIoError(cause: unknown, name: string, verb = 'read'): unknown {
  if (cause instanceof BatchlinError || !(cause instanceof Error && 'code' in cause)) return cause;
  return new BatchlinError('ERR_IO', `Cannot ${verb} ${name}: ${cause.message}`, { cause });
}

/** Lends the open file, or the bytes of one, to `use`. */
export async function withSource<T>(path: string | URL | Uint8Array, use: Use<T>): Promise<T> {
  if (types.isUint8Array(path)) {
    // A detached buffer has no length, and cannot be viewed.
    const { buffer, byteOffset, length } = path.length > 0 ? path : new Uint8Array(0);
    const bytes = Buffer.from(buffer, byteOffset, length);
    const file = { name: 'the Uint8Array', size: bytes.length, origin: bytes };
    return withParts(file, chunksOfMemory(bytes), use);
  }
  checkPath(path, 'a string, a file URL or a Uint8Array');
  let name = String(path);
  let file: FileHandle | undefined;
  try {
    if (path instanceof URL) name = fileURLToPath(path);
    file = await open(name);
    const status = await file.stat();
    const known = status.isFile() ? { size: status.size, origin: name } : { size: Infinity };
    return await withParts({ name, ...known }, chunksOfFile(file), use);
  } catch (cause) {
    throw asIoError(cause, name);
  } finally {
    await file?.close();
  }
}
