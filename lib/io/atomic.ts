// Output that appears whole or not at all: written beside its place, then renamed into it.
import { randomBytes } from 'node:crypto';
import { constants } from 'node:fs';
import { access, open, readlink, realpath, rename, rm, stat } from 'node:fs/promises';
import type { FileHandle } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

import { BatchlinError } from '../errors.js';
import { piecesOf } from './ranges.js';
import { asIoError } from './source.js';

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
  return undefined;
}

/** Where symbolic links lead, even to a file yet to be made. A rename would replace the link. */
async function followLinks(path: string): Promise<string> {
  const real = await realpath(path).catch(unlessMissing);
  if (real !== undefined) return real;
  const link = await readlink(path).catch(unlessMissing);
  return link === undefined ? path : followLinks(resolve(await realpath(dirname(path)), link));
}

/** Await each call before the next, but for `abandon`. A call that fails abandons the file. */
export interface Sink {
  readonly name: string;
  write(content: ArrayBufferView): Promise<void>;
  commit(): Promise<void>;
  abandon(): Promise<void>;
}

export class AtomicFile implements Sink {
  #committed = false;

  private constructor(
    /** For messages. */
    readonly name: string,
    private readonly target: string,
    /** Where the bytes lie until `commit`. */
    readonly temporary: string,
    private readonly handle: FileHandle,
  ) {}

  static async create(path: string | URL): Promise<AtomicFile> {
    let name = String(path);
    try {
      if (path instanceof URL) name = fileURLToPath(path);
      const target = await followLinks(name);
      const old = await stat(target).catch(unlessMissing);
      if (old && !old.isFile()) {
        throw new BatchlinError('ERR_IO', `Cannot write ${name}: it is not a regular file.`);
      }
      // A rename asks only the folder's permission, and would replace a read-only file.
      if (old) await access(target, constants.W_OK);
      const temporary = join(dirname(target), `.batchlin-${randomBytes(8).toString('hex')}.tmp`);
      const handle = await open(temporary, 'wx', old?.mode);
      // The umask has narrowed the mode. Some file systems have no modes to set.
      if (old) await handle.chmod(old.mode).catch(() => undefined);
      return new AtomicFile(name, target, temporary, handle);
    } catch (cause) {
      throw asIoError(cause, name, 'write');
    }
  }

  /** Appends. Text is written as UTF-8. */
  write(content: string | ArrayBufferView): Promise<void> {
    return this.#orAbandon(async () => {
      const pieces = typeof content === 'string' ? [content] : piecesOf(content);
      for (const piece of pieces) await this.handle.writeFile(piece);
    });
  }

  /** Flushes to the disk first, so that a crash cannot leave the name on an empty file. */
  commit(): Promise<void> {
    return this.#orAbandon(async () => {
      await this.handle.sync();
      await this.handle.close();
      await rename(this.temporary, this.target);
      this.#committed = true;
    });
  }

  /** Drops what was written. It never rejects, and does nothing after `commit`. */
  async abandon(): Promise<void> {
    if (this.#committed) return;
    await this.handle.close().catch(() => undefined);
    await rm(this.temporary, { force: true }).catch(() => undefined);
  }

  async #orAbandon(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (cause) {
      await this.abandon();
      throw asIoError(cause, this.name, 'write');
    }
  }
}

/** Makes a file of these parts. If they throw, a file already at `path` stays as it was. */
export async function writeAtomically(
  path: string | URL,
  parts: Iterable<string | ArrayBufferView> | AsyncIterable<string | ArrayBufferView>,
): Promise<void> {
  const file = await AtomicFile.create(path);
  try {
    for await (const part of parts) await file.write(part);
    await file.commit();
  } finally {
    await file.abandon();
  }
}
