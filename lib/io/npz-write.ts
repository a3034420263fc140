// Writes an .npz of several arrays that grow side by side.
//
// An archive holds its members one after another. So the first goes straight into it, and each of
// the others waits in a hidden file beside it.
import { createReadStream } from 'node:fs';

import type { Shape } from '../shape.js';
import { AtomicFile } from './atomic.js';
import type { FileDtype } from './dense.js';
import { npyBytes, startNpy, type NpyWriter } from './npy-write.js';
import { intoZip } from './zip-write.js';

export interface NpzMember {
  readonly name: string;
  readonly shape: Shape;
  readonly dtype: FileDtype;
}

export interface NpzWriter {
  /** The next elements of each member, in their order. */
  append(parts: readonly ArrayBufferView[]): Promise<void>;
  commit(): Promise<void>;
  /** It never rejects. Call it after `commit` too, to remove the hidden files. */
  abandon(): Promise<void>;
}

/** Nothing appears at `path` before `commit`. The `note` goes in each member's header. */
export async function createNpz(
  path: string,
  members: readonly NpzMember[],
  note?: string,
): Promise<NpzWriter> {
  const archive = await intoZip(
    path,
    members.map(({ name, shape, dtype }) => ({
      name: `${name}.npy`,
      size: npyBytes(shape, dtype, note),
    })),
  );
  const waiting: AtomicFile[] = [];
  const writers: NpyWriter[] = [];
  async function abandon(): Promise<void> {
    for (const file of [archive, ...waiting]) await file.abandon();
  }
  try {
    for (const [at, { shape, dtype }] of members.entries()) {
      if (at > 0) waiting.push(await AtomicFile.create(path));
      writers.push(await startNpy(waiting.at(-1) ?? archive, shape, dtype, note));
    }
  } catch (error) {
    await abandon();
    throw error;
  }
  return {
    async append(parts) {
      for (const [at, writer] of writers.entries()) await writer.append(parts[at]);
    },
    async commit() {
      for (const { temporary } of waiting) {
        for await (const piece of createReadStream(temporary)) await archive.write(piece as Buffer);
      }
      await writers[0].commit();
    },
    abandon,
  };
}
