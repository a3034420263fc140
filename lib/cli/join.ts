// `batchlin join`: puts the files of shards together, as one run would have written the result.
import { BatchlinError } from '../errors.js';
import { npyBytes, startNpy } from '../io/npy-write.js';
import { intoZip } from '../io/zip-write.js';
import { splitBatch } from '../plan/shards.js';
import { elementsOf, formatShape } from '../shape.js';
import { formatOf, type Joining } from './arguments.js';
import { openOutput } from './output.js';
import type { Computed, Result } from './results.js';
import { describeShard, forPieces, type ShardFile } from './shard-files.js';
import { unlessAborted, type Streams } from './streams.js';

const LISTED = 20;

/** What all the shards of one job have in common. */
const TRAITS: [what: string, of: (shard: ShardFile) => string, shown: boolean][] = [
  ['number of shards', ({ count }) => String(count), true],
  ['batch', ({ batch }) => formatShape(batch), true],
  ['command or options', ({ options }) => options, false],
  ['results', ({ results }) => results.map(describeResult).join(' and '), true],
  ['input files', ({ inputs }) => inputs, false],
];

function describeResult({ name, dtype, item }: Result): string {
  return `${name} of ${dtype} ${formatShape(item)}`;
}

function refusal(message: string): BatchlinError {
  return new BatchlinError('ERR_FORMAT', message);
}

function requireAlike(first: ShardFile, other: ShardFile): void {
  for (const [what, of, shown] of TRAITS) {
    if (of(first) === of(other)) continue;
    const values = shown ? ` (${of(first)}, against ${of(other)})` : '';
    throw refusal(
      `${first.path} and ${other.path} are shards of different jobs: they differ in their ${what}${values}.`,
    );
  }
}

function requireAll(found: Map<number, ShardFile>, count: number): void {
  const lacking = count - found.size;
  if (lacking === 0) return;
  const listed: number[] = [];
  for (let index = 1; listed.length < Math.min(lacking, LISTED); index++) {
    if (!found.has(index)) listed.push(index);
  }
  const more = lacking > LISTED ? ` and ${lacking - LISTED} more` : '';
  throw refusal(
    lacking === 1
      ? `Shard ${listed[0]} of ${count} is missing. Run it again.`
      : `Shards ${listed.join(',')}${more} of ${count} are missing. Run them again.`,
  );
}

/** Reads only the headers. */
async function shardsInOrder(paths: readonly string[], signal?: AbortSignal): Promise<ShardFile[]> {
  const found = new Map<number, ShardFile>();
  let first: ShardFile | undefined;
  for (const path of paths) {
    const shard = await unlessAborted(describeShard(path), signal);
    requireAlike((first ??= shard), shard);
    const twin = found.get(shard.index);
    if (twin)
      throw refusal(`${twin.path} and ${path} are both shard ${shard.index}/${shard.count}.`);
    found.set(shard.index, shard);
  }
  const shards = [...found.values()].sort((p, q) => p.index - q.index);
  const [{ count, batch }] = shards;
  requireAll(found, count);
  const ranges = splitBatch(elementsOf(batch), count);
  for (const [at, { path, members }] of shards.entries()) {
    const [begin, end] = ranges.at(at) ?? [0, 0];
    if (members === end - begin) continue;
    throw refusal(`${path} has ${members} members, but its slice of the batch has ${end - begin}.`);
  }
  return shards;
}

type Copy = (result: Result, use: (piece: Computed[string]) => Promise<void>) => Promise<void>;

/** Each result is whole before the next starts, so none has to wait on the disk. */
async function joinArchives(
  path: string,
  { batch, results }: ShardFile,
  copy: Copy,
): Promise<void> {
  const members = results.map(({ name, item, dtype }) => ({
    name: `${name}.npy`,
    size: npyBytes([...batch, ...item], dtype),
  }));
  const archive = await intoZip(path, members);
  try {
    for (const result of results) {
      const writer = await startNpy(archive, [...batch, ...result.item], result.dtype);
      await copy(result, ({ data }) => writer.append(data));
    }
    await archive.commit();
  } finally {
    await archive.abandon();
  }
}

export async function joinShards(
  { paths, output: path }: Joining,
  streams: Streams,
): Promise<void> {
  const { signal } = streams;
  const shards = await shardsInOrder(paths, signal);
  const copy: Copy = async (result, use) => {
    for (const shard of shards) {
      await forPieces(shard, result, (piece) => {
        signal?.throwIfAborted();
        return use(piece);
      });
    }
  };
  if (path !== undefined && formatOf(path) === '.npz') return joinArchives(path, shards[0], copy);

  const [{ batch, results }] = shards;
  if (results.length > 1) {
    const names = results.map(({ name }) => name).join(', ');
    throw new BatchlinError('ERR_OPTION', `The shards hold ${names}, so OUT must be an .npz.`);
  }
  const output = await openOutput(path, { batchShape: batch, results }, streams);
  try {
    await copy(results[0], (piece) => output.append({ [results[0].name]: piece }));
    await output.commit();
  } finally {
    await output.abandon();
  }
}
