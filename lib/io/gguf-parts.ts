// Opens the files of a model: one, or all those that llama-gguf-split made of it.
import { BatchlinError, describe } from '../errors.js';
import { readHeader, type GgufHeader } from './gguf-header.js';
import { RangeFile } from './ranges.js';

/** @internal */
export interface Part extends GgufHeader {
  readonly file: RangeFile;
}

const NUMBERED = /-\d{5}-of-\d{5}\.gguf$/;

function endingOf(part: number, count: number): string {
  const [own, all] = [part, count].map((number) => String(number).padStart(5, '0'));
  return `-${own}-of-${all}.gguf`;
}

/** Its number, from 1, and the count of parts. A file that was merged again has a count of 0. */
function placeOf({ file, metadata }: Part): [part: number, count: number] {
  const [index, count] = ['split.no', 'split.count'].map((key) => Number(metadata[key] ?? 0));
  if (count === 0 || count === 1) return [1, 1];
  if (Number.isInteger(index) && Number.isInteger(count) && index >= 0 && index < count) {
    return [index + 1, count];
  }
  throw file.fault(`is corrupt: its split.no is ${index}, and its split.count ${count}`);
}

/** What the names of all the parts start with. */
function stemOf(first: Part): string {
  const { file } = first;
  const [part, count] = placeOf(first);
  const [stem, ending] = [file.name.replace(NUMBERED, ''), endingOf(1, count)];
  if (part === 1 && file.name === stem + ending) return stem;
  const name = stem === file.name ? `the file whose name ends in ${ending}` : stem + ending;
  const remedy =
    part === 1
      ? `its name must end in ${ending} for the others to be found`
      : `open the first part, ${name}, which brings in the others`;
  throw file.fault(`is part ${part} of ${count} of a split model: ${remedy}`);
}

function requireOneModel(parts: readonly Part[]): void {
  const owners = new Map<string, RangeFile>();
  for (const { file, tensors } of parts) {
    for (const { name } of tensors) {
      const owner = owners.get(name);
      if (owner) throw file.fault(`has tensor ${describe(name)}, as does ${owner.name}`);
      owners.set(name, file);
    }
  }
  for (const { file, metadata } of parts) {
    const promised = Number(metadata['split.tensors.count'] ?? owners.size);
    if (promised === owners.size) continue;
    throw file.fault(`is of a model of ${promised} tensors, but these parts have ${owners.size}`);
  }
}

/** @internal If it fails, it leaves no file open. */
export async function openParts(path: string | URL): Promise<Part[]> {
  const files: RangeFile[] = [];
  async function open(own: string | URL): Promise<Part> {
    const file = await RangeFile.open(own);
    files.push(file);
    return { file, ...(await readHeader(file)) };
  }
  async function openLater(stem: string, part: number, count: number): Promise<Part> {
    const place = `${part} of ${count} of the split model`;
    const later = await open(stem + endingOf(part, count)).catch((cause: unknown) => {
      if (!(cause instanceof BatchlinError) || cause.code !== 'ERR_IO') throw cause;
      throw new BatchlinError(
        'ERR_IO',
        `Part ${place} is missing or unreadable. ${cause.message}`,
        { cause },
      );
    });
    const [own, all] = placeOf(later);
    if (own === part && all === count) return later;
    throw later.file.fault(`should be part ${place}, but is part ${own} of ${all}`);
  }

  try {
    const parts = [await open(path)];
    const [, count] = placeOf(parts[0]);
    if (count === 1) return parts;
    const stem = stemOf(parts[0]);
    while (parts.length < count) parts.push(await openLater(stem, parts.length + 1, count));
    requireOneModel(parts);
    return parts;
  } catch (error) {
    await Promise.allSettled(files.map((file) => file.close()));
    throw error;
  }
}
