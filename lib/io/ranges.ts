// A regular file, held open and read at any position.
import { open, stat, type FileHandle } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';

import { BatchlinError } from '../errors.js';
import { asIoError } from './source.js';

/** One read or write takes less than 2 GiB, and should not hold a thread of libuv's for long. */
const PIECE_BYTES = 16 * 2 ** 20;

/** The bytes of `view`, which may be longer than a Uint8Array can be. */
export function* piecesOf(view: ArrayBufferView): Generator<Buffer> {
  for (let done = 0; done < view.byteLength; done += PIECE_BYTES) {
    const length = Math.min(PIECE_BYTES, view.byteLength - done);
    yield Buffer.from(view.buffer, view.byteOffset + done, length);
  }
}

export class RangeFile {
  readonly name: string;
  readonly size: number;
  readonly #handle: FileHandle;

  private constructor(name: string, size: number, handle: FileHandle) {
    this.name = name;
    this.size = size;
    this.#handle = handle;
  }

  static async open(path: string | URL): Promise<RangeFile> {
    let name = String(path);
    try {
      if (path instanceof URL) name = fileURLToPath(path);
      // Asked first, because opening a pipe waits for its writer.
      const status = await stat(name);
      if (status.isFile()) return new RangeFile(name, status.size, await open(name));
    } catch (cause) {
      throw asIoError(cause, name);
    }
    throw new BatchlinError('ERR_IO', `Cannot read ${name}: it is not a regular file.`);
  }

  /** An ERR_FORMAT whose message goes on from the file's name. */
  fault(predicate: string, options?: ErrorOptions): BatchlinError {
    return new BatchlinError('ERR_FORMAT', `${this.name} ${predicate}.`, options);
  }

  /** Fills all of `to`, which may be longer than a Uint8Array can be. */
  async fill(to: ArrayBufferView, position: number): Promise<void> {
    for (let done = 0; done < to.byteLength;) {
      const length = Math.min(PIECE_BYTES, to.byteLength - done);
      const piece = new Uint8Array(to.buffer, to.byteOffset + done, length);
      const { bytesRead } = await this.#handle
        .read(piece, 0, length, position + done)
        .catch((cause: unknown) => {
          throw asIoError(cause, this.name);
        });
      if (bytesRead === 0) throw this.fault('has been truncated since it was opened');
      done += bytesRead;
    }
  }

  async read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafeSlow(Math.min(length, this.size - position));
    await this.fill(bytes, position);
    return bytes;
  }

  close(): Promise<void> {
    return this.#handle.close();
  }
}
