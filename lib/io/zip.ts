// Opens one member of a zip archive, such as an array of an .npz.
import { buffer } from 'node:stream/consumers';
import type { Entry, ZipFile } from 'yauzl';

import { BatchlinError } from '../errors.js';
import { refuseForeignArchive } from './foreign.js';
import { quote, type Reading } from './reading.js';
import { asDamage, withParts, type Source, type Use } from './source.js';

const MOST_MEMBERS = 2 ** 16;
const LISTED_MEMBERS = 12;

export function isZip(head: Buffer): boolean {
  return ['PK\x03\x04', 'PK\x05\x06'].includes(head.toString('latin1', 0, 4));
}

/** Its files, less what macOS adds. */
async function listMembers(zip: ZipFile, name: string): Promise<Entry[]> {
  if (zip.entryCount > MOST_MEMBERS) {
    const problem = `has ${zip.entryCount} members, past the limit of ${MOST_MEMBERS}`;
    throw new BatchlinError('ERR_FORMAT', `${name} ${problem}.`);
  }
  const entries: Entry[] = [];
  for await (const entry of zip.eachEntry()) {
    if (!/\/$|^__MACOSX\//.test(entry.fileName)) entries.push(entry);
  }
  return entries;
}

const stemOf = (fileName: string): string => fileName.replace(/\.npy$/, '');

function chooseMember(entries: Entry[], name: string, { options, spell }: Reading): Entry {
  const { member } = options;
  const names = entries.map(({ fileName }) => fileName);
  if (entries.length === 0) throw new BatchlinError('ERR_FORMAT', `${name} is an empty archive.`);
  if (member === undefined) refuseForeignArchive(name, names);
  if (member === undefined && entries.length === 1) return entries[0];
  const at =
    member === undefined
      ? -1
      : names.findLastIndex((each) => [member, `${member}.npy`].includes(each));
  if (at >= 0) return entries[at];
  const listed = names.slice(0, LISTED_MEMBERS).map((each) => quote(stemOf(each)));
  const more = names.length > listed.length ? ` and ${names.length - listed.length} more` : '';
  const lack = member === undefined ? '' : `, but no ${quote(member)}`;
  throw new BatchlinError(
    'ERR_OPTION',
    `${name} holds ${listed.join(', ')}${more}${lack}. Name one with ${spell('member')}.`,
  );
}

/** yauzl leaves the checksum to its caller. */
async function* contentOf(zip: ZipFile, entry: Entry, name: string): AsyncGenerator<Buffer> {
  if (!entry.canDecodeFileData()) {
    const problem = 'is encrypted, or packed otherwise than by deflate: unpack it first';
    throw new BatchlinError('ERR_FORMAT', `${name} ${problem}.`);
  }
  const { default: crc32 } = await import('crc-32');
  try {
    let sum = 0;
    for await (const part of await zip.openReadStreamPromise(entry)) {
      sum = crc32.buf(part as Buffer, sum);
      yield part as Buffer;
    }
    if (sum >>> 0 !== entry.crc32) throw new Error('its checksum is wrong');
  } catch (cause) {
    throw asDamage(cause, name, 'member');
  }
}

/** An archive's index is at its end, so one that comes as a stream is first held whole. */
async function withArchive<T>(
  source: Source,
  use: (zip: ZipFile, entries: Entry[]) => Promise<T>,
): Promise<T> {
  const { openPromise, fromBufferPromise } = await import('yauzl');
  const damaged = (cause: unknown): never => {
    throw asDamage(cause, source.name, 'zip archive');
  };
  const origin = source.origin ?? (await buffer(source.chunks));
  const zip = await (
    typeof origin === 'string'
      ? openPromise(origin, { autoClose: false })
      : fromBufferPromise(origin)
  ).catch(damaged);
  try {
    return await use(zip, await listMembers(zip, source.name).catch(damaged));
  } finally {
    zip.close();
  }
}

/** As the option `member` takes them. */
export function memberNames(source: Source): Promise<string[]> {
  return withArchive(source, (_, entries) =>
    Promise.resolve(entries.map(({ fileName }) => stemOf(fileName))),
  );
}

export function withMember<T>(source: Source, reading: Reading, use: Use<T>): Promise<T> {
  return withArchive(source, (zip, entries) => {
    const entry = chooseMember(entries, source.name, reading);
    const name = `${source.name}/${quote(entry.fileName).slice(1, -1)}`;
    return withParts({ name, size: entry.uncompressedSize }, contentOf(zip, entry, name), use);
  });
}
