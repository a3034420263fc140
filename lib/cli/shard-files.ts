// Reads the .npy or .npz file of a shard: what it holds, and its arrays a piece at a time.
import { BatchlinError } from '../errors.js';
import { NpyFile } from '../io/npy.js';
import { isNpy, readNpyHeader, type NpyHeader } from '../io/npy-header.js';
import { DEFAULT_MEMBER } from '../io/npy-write.js';
import { RangeFile } from '../io/ranges.js';
import { spellInCode } from '../io/reading.js';
import { withSource, type Source } from '../io/source.js';
import { isZip, memberNames, withMember } from '../io/zip.js';
import { elementsOf } from '../shape.js';
import type { Computed, Result } from './results.js';
import { parseShardNote, type ShardRecord } from './shard-record.js';

/** A piece has about this many elements, or else one member of the batch. */
const PIECE_ELEMENTS = 2 ** 20;

export interface ShardFile extends ShardRecord {
  readonly path: string;
  /** Of the batch. */
  readonly members: number;
  readonly results: readonly Result[];
}

function noShard(path: string): BatchlinError {
  return new BatchlinError(
    'ERR_FORMAT',
    `${path} is no shard. join takes the .npy or .npz files that --shard writes, as they were written.`,
  );
}

function withArray<T>(
  path: string,
  member: string,
  use: (header: NpyHeader, file: RangeFile) => Promise<T>,
): Promise<T> {
  async function open(source: Source): Promise<T> {
    if (!isNpy(source.head)) throw noShard(path);
    const file = RangeFile.over(source);
    return use(await readNpyHeader(file), file);
  }
  const reading = { options: { member }, spell: spellInCode, doubts: [] };
  return withSource(path, (source) =>
    isZip(source.head) ? withMember(source, reading, open) : open(source),
  );
}

export async function describeShard(path: string): Promise<ShardFile> {
  const names = await withSource(path, async (source) =>
    isZip(source.head) ? memberNames(source) : [DEFAULT_MEMBER],
  );
  const results: Result[] = [];
  let first: NpyHeader | undefined;
  for (const name of names) {
    const header = await withArray(path, name, (own) => Promise.resolve(own));
    first ??= header;
    const alike = header.note === first.note && header.shape[0] === first.shape[0];
    if (!alike || header.note === '' || header.fortran) throw noShard(path);
    results.push({ name, item: header.shape.slice(1), dtype: header.type.dtype });
  }
  const record = first && parseShardNote(first.note);
  if (!first || !record) throw noShard(path);
  return { ...record, path, members: first.shape[0], results };
}

/** Gives `use` whole members of the batch, in order. */
export function forPieces(
  { path, members }: ShardFile,
  { name, item, dtype }: Result,
  use: (piece: Computed[string]) => Promise<void>,
): Promise<void> {
  return withArray(path, name, async (header, file) => {
    const array = new NpyFile(file, header);
    const step = Math.ceil(PIECE_ELEMENTS / elementsOf(item));
    for (let first = 0; first < members; first += step) {
      await use(await array.read(first, Math.min(step, members - first), dtype, item.length));
    }
    const end = header.offset + members * elementsOf(item) * header.type.bytes;
    if (!(await file.endsAt(end))) throw file.fault('has changed since join first read it');
  });
}
