// batchlin/io: matrices and weights in files. Nothing here needs the addon.
import { extname } from 'node:path';

import { BatchlinError, describe, invalid } from '../errors.js';
import { borrow, denseCopyOf } from '../host/copying.js';
import { toSource } from '../host/source.js';
import type { HostArray, HostInput } from '../host/types.js';
import { checkOptions } from '../options.js';
import { runAsync } from '../runtime/steps.js';
import type { Labels } from './csv-labels.js';
import { csvWriter } from './csv-write.js';
import { ARRAY_TYPES, type FileArray, type FileDtype } from './dense.js';
import { writeMatrixMarket } from './matrix-market-write.js';
import { DEFAULT_MEMBER, writeNpy } from './npy-write.js';
import { readFile } from './read.js';
import { checkReadOptions, spellInCode, type Reading, type ReadOptions } from './reading.js';
import { checkPath } from './source.js';

export type { Labels } from './csv-labels.js';
export type { FileArray, FileDtype } from './dense.js';
export { openGguf, type GgufFile } from './gguf.js';
export type { GgufValue } from './gguf-cursor.js';
export type { GgufTensor } from './gguf-header.js';
export type { ReadOptions } from './reading.js';

/**
 * Reads a .npy, .npz or Matrix Market file or a table of text, gzipped or not, as a dense, row-major
 * array. The format is told by the content. Leave a Uint8Array unchanged until the promise settles.
 *
 * Rejects with ERR_FORMAT, naming the fault, if the file is malformed or of an unsupported kind. If
 * it could be read in two ways, a BatchlinWarning of the process names the option that settles it.
 */
export function readMatrix<T extends FileDtype = 'float64'>(
  path: `${string}.${'mtx' | 'csv' | 'tsv'}`,
  options?: ReadOptions<T>,
): Promise<FileArray<T>>;
export function readMatrix<T extends FileDtype = FileDtype>(
  path: string | URL | Uint8Array,
  options?: ReadOptions<T>,
): Promise<FileArray<T>>;
export async function readMatrix(
  path: string | URL | Uint8Array,
  options?: ReadOptions,
): Promise<FileArray> {
  const reading: Reading = { options: checkReadOptions(options), spell: spellInCode, doubts: [] };
  const { array, unused } = await readFile(path, reading);
  for (const option of unused) {
    const kind = option === 'member' ? 'an .npz or zip archive' : 'a table of text';
    throw new BatchlinError('ERR_OPTION', `The option ${option} is for ${kind}, and this is none.`);
  }
  for (const { message } of reading.doubts) process.emitWarning(message, 'BatchlinWarning');
  return array;
}

export interface WriteOptions {
  /** The array's name in an .npz. By default 'arr_0'. */
  member?: string;
}

/** A tensor, by all that is needed of one. */
export interface TensorLike {
  readonly device: unknown;
  read(): Promise<HostArray>;
}

type Writer = (path: string | URL, array: FileArray, member?: string) => Promise<void>;

const WRITERS = new Map<string, Writer>([
  ['.npy', writeNpy],
  ['.mtx', writeMatrixMarket],
  ['.csv', csvWriter(',')],
  ['.tsv', csvWriter('\t')],
  ['.npz', (path, array, member = DEFAULT_MEMBER) => writeNpy(path, array, member)],
]);

function isTensor(value: unknown): value is TensorLike {
  return typeof (value as TensorLike | null)?.read === 'function' && 'device' in (value as object);
}

/** Any form of host input as a row-major array: its own memory where it is one already. */
async function toFileArray(input: HostInput): Promise<FileArray> {
  const source = toSource(input, 'array');
  const dtype = source.dtype === 'float16' ? 'float32' : source.dtype;
  const data = source.shape.includes(0)
    ? new ARRAY_TYPES[dtype](0)
    : (borrow(source, dtype) ?? (await runAsync(denseCopyOf(source, dtype))));
  const { labels } = input as { labels?: unknown };
  return { data, shape: source.shape, dtype, labels } as FileArray;
}

function checkMember(member: unknown, extension: string): string | undefined {
  if (member === undefined) return undefined;
  if (extension !== '.npz') {
    throw invalid(
      'ERR_OPTION',
      'the extension of path',
      "'.npz', for a member",
      describe(extension),
    );
  }
  if (typeof member === 'string' && /^[^/\\:\p{Cc}]{1,255}$/u.test(member)) return member;
  throw invalid('ERR_OPTION', 'member', 'a short name without / \\ or :', describe(member));
}

/**
 * Writes an array or a tensor in the format that the extension of `path` names. Leave an array
 * unchanged until the promise settles.
 *
 * The write is atomic: if it fails, a file already at `path` stays whole.
 */
export async function writeMatrix(
  path: string | URL,
  array: (HostInput & { readonly labels?: Labels }) | TensorLike,
  options?: WriteOptions,
): Promise<void> {
  checkPath(path);
  const extension = extname(path instanceof URL ? path.pathname : path).toLowerCase();
  const write = WRITERS.get(extension);
  if (!write) {
    const expected = `one of ${[...WRITERS.keys()].join(', ')}`;
    throw invalid('ERR_OPTION', 'the extension of path', expected, describe(extension));
  }
  const member = checkMember(checkOptions(options, ['member'], 'writeMatrix').member, extension);
  await write(path, await toFileArray(isTensor(array) ? await array.read() : array), member);
}
