// A file that is read by position: a regular one in any order, and a stream from front to back.
import { open, stat } from 'node:fs/promises';
import { fileURLToPath } from 'node:url';

import { BatchlinError } from '../errors.js';
import { asIoError, type Source } from './source.js';

/** One read or write takes less than 2 GiB, and should not hold a thread of libuv's for long. */
const PIECE_BYTES = 16 * 2 ** 20;

/** The bytes of `view`, which may be longer than a Uint8Array can be. */
export function* piecesOf(view: ArrayBufferView, most = PIECE_BYTES): Generator<Buffer> {
  for (let done = 0; done < view.byteLength; done += most) {
    const length = Math.min(most, view.byteLength - done);
    yield Buffer.from(view.buffer, view.byteOffset + done, length);
  }
}

/** Fills the start of `piece` from `position`, and gives how much: 0 at the end of the file. */
type ReadAt = (piece: Uint8Array, position: number) => Promise<number>;

export class RangeFile {
  private constructor(
    readonly name: string,
    /** Infinity if it is not known. */
    readonly size: number,
    private readonly readAt: ReadAt,
    readonly close: () => Promise<void>,
  ) {}

  /** Past the source's head, each read must start where the last one ended, or later. */
  static over({ name, size, head, chunks }: Source): RangeFile {
    let [chunk, start]: [Buffer, number] = [Buffer.alloc(0), 0];
    const readAt: ReadAt = async (piece, position) => {
      if (position < head.length) return head.copy(piece, 0, position);
      while (position >= start + chunk.length) {
        const next = await chunks.next();
        if (next.done) return 0;
        [chunk, start] = [next.value, start + chunk.length];
      }
      return chunk.copy(piece, 0, position - start);
    };
    return new RangeFile(name, size, readAt, () => Promise.resolve());
  }

  static async open(path: string | URL): Promise<RangeFile> {
    let name = String(path);
    try {
      if (path instanceof URL) name = fileURLToPath(path);
      // Asked first, because opening a pipe waits for its writer.
      const status = await stat(name);
      if (status.isFile()) {
        const handle = await open(name);
        const readAt: ReadAt = async (piece, position) =>
          (await handle.read(piece, 0, piece.length, position)).bytesRead;
        return new RangeFile(name, status.size, readAt, () => handle.close());
      }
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
      const bytesRead = await this.readAt(piece, position + done).catch((cause: unknown) => {
        throw asIoError(cause, this.name);
      });
      if (bytesRead === 0) {
        const known = Number.isFinite(this.size);
        throw this.fault(known ? 'has been truncated since it was opened' : 'is cut off');
      }
      done += bytesRead;
    }
  }

  async read(position: number, length: number): Promise<Buffer> {
    const bytes = Buffer.allocUnsafeSlow(Math.min(length, this.size - position));
    await this.fill(bytes, position);
    return bytes;
  }

  /** Reaching the end of a packed file also tests its checksum. */
  async endsAt(position: number): Promise<boolean> {
    return (await this.readAt(new Uint8Array(1), position)) === 0;
  }
}
