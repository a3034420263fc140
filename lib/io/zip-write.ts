// Writes a zip archive of stored members, as np.savez does, a part at a time.
import { PassThrough, type Readable } from 'node:stream';

import { AtomicFile, type Sink } from './atomic.js';
import { piecesOf } from './ranges.js';

/** The checksum of this much takes a few milliseconds. */
const PIECE_BYTES = 2 ** 20;

/** The members are written in turn. Each must come to its `size`, at the end of a write. */
export async function intoZip(
  path: string | URL,
  members: readonly { name: string; size: number }[],
): Promise<Sink> {
  const { ZipFile } = await import('yazl');
  const zip = new ZipFile();
  const archive = zip.outputStream as Readable;
  zip.on('error', (error: Error) => archive.destroy(error));
  const unfinished = members.map(({ name, size }) => {
    const content = new PassThrough();
    zip.addReadStream(content, name, { compress: false, size });
    return { content, left: size };
  });
  zip.end();

  const file = await AtomicFile.create(path);
  const copied = (async () => {
    for await (const part of archive) await file.write(part as Buffer);
  })();
  /** Ends the wait of a write, if the archive can take no more. */
  let release = (): void => undefined;
  let failed = false;
  const settled = copied.catch(() => {
    failed = true;
    release();
  });
  async function abandon(): Promise<void> {
    archive.destroy();
    await settled;
    await file.abandon();
  }
  async function finish(): Promise<void> {
    await copied.catch(async (error: unknown) => {
      await abandon();
      throw error;
    });
  }
  return {
    name: file.name,
    async write(view) {
      if (view.byteLength > 0 && unfinished[0].left === 0 && unfinished.length > 1)
        unfinished.shift()?.content.end();
      const [{ content }] = unfinished;
      unfinished[0].left -= view.byteLength;
      for (const piece of piecesOf(view, PIECE_BYTES)) {
        if (failed) break;
        // A copy, as the piece may still wait in a stream when the caller reuses its memory.
        await new Promise<void>((resolve) => {
          release = resolve;
          content.write(Buffer.from(piece), () => resolve());
        });
      }
      if (failed) await finish();
    },
    async commit() {
      for (const { content } of unfinished) content.end();
      await finish();
      await file.commit();
    },
    abandon,
  };
}
