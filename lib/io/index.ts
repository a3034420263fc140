// batchlin/io: matrices and weights in files. Nothing here needs the addon.
import { extname } from 'node:path';

import { describe, invalid } from '../errors.js';
import { borrow, gather } from '../host/gather.js';
import { toSource } from '../host/source.js';
import type { HostInput } from '../host/types.js';
import { runAsync } from '../runtime/steps.js';
import { readCsv } from './csv.js';
import type { Labels } from './csv-labels.js';
import { csvWriter } from './csv-write.js';
import { ARRAY_TYPES, type FileArray, type FileDtype } from './dense.js';
import { refuseForeign } from './foreign.js';
import { isMatrixMarket, readMatrixMarket } from './matrix-market.js';
import { writeMatrixMarket } from './matrix-market-write.js';
import { readNpy } from './npy.js';
import { isNpy } from './npy-header.js';
import { writeNpy } from './npy-write.js';
import { checkPath, withSource } from './source.js';

export type { Labels } from './csv-labels.js';
export type { FileArray, FileDtype } from './dense.js';
export { openGguf, type GgufFile } from './gguf.js';
export type { GgufValue } from './gguf-cursor.js';
export type { GgufTensor } from './gguf-header.js';

export interface ReadOptions<T extends FileDtype = FileDtype> {
  /** The type of the result. By default a .npy file keeps its own, and text is float64. */
  dtype?: T;
}

function dtypeOf(options: unknown): FileDtype | undefined {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('ERR_OPTION', 'options', 'an object', describe(options));
  }
  const { dtype, ...others } = options as Record<string, unknown>;
  for (const key of Object.keys(others)) {
    throw invalid('ERR_OPTION', 'each option of readMatrix', "'dtype'", describe(key));
  }
  if (dtype === undefined) return undefined;
  if (typeof dtype === 'string' && Object.hasOwn(ARRAY_TYPES, dtype)) return dtype as FileDtype;
  throw invalid('ERR_DTYPE', 'dtype', "'float32', 'float64' or 'int32'", describe(dtype));
}

/**
 * Reads a .npy, Matrix Market, CSV or TSV file, told by its content, as a dense, row-major array.
 *
 * Rejects with ERR_FORMAT, naming the fault, if the file is malformed or of an unsupported kind.
 */
export function readMatrix<T extends FileDtype = 'float64'>(
  path: `${string}.${'mtx' | 'csv' | 'tsv'}`,
  options?: ReadOptions<T>,
): Promise<FileArray<T>>;
export function readMatrix<T extends FileDtype = FileDtype>(
  path: string | URL,
  options?: ReadOptions<T>,
): Promise<FileArray<T>>;
export async function readMatrix(
  path: string | URL,
  options: ReadOptions = {},
): Promise<FileArray> {
  checkPath(path);
  const dtype = dtypeOf(options);
  return withSource(path, (source) => {
    if (isNpy(source.head)) return readNpy(path, dtype);
    refuseForeign(source.name, source.head, 'Matrix Market');
    const read = isMatrixMarket(source) ? readMatrixMarket : readCsv;
    return read(source, dtype ?? 'float64');
  });
}

const WRITERS = new Map([
  ['.npy', writeNpy],
  ['.mtx', writeMatrixMarket],
  ['.csv', csvWriter(',')],
  ['.tsv', csvWriter('\t')],
]);

/** Any form of host input as a row-major array: its own memory where it is one already. */
async function toFileArray(input: HostInput): Promise<FileArray> {
  const source = toSource(input, 'array');
  const dtype = source.dtype === 'float16' ? 'float32' : source.dtype;
  const data = borrow(source, dtype) ?? (await runAsync(gather(source, dtype)));
  const { labels } = input as { labels?: unknown };
  return { data, shape: source.shape, dtype, labels } as FileArray;
}

/**
 * Writes an array in the format that the extension of `path` names. Leave the array unchanged until
 * the promise settles.
 *
 * The write is atomic: if it fails, a file already at `path` stays whole.
 */
export async function writeMatrix(
  path: string | URL,
  array: HostInput & { readonly labels?: Labels },
): Promise<void> {
  checkPath(path);
  const extension = extname(path instanceof URL ? path.pathname : path);
  const write = WRITERS.get(extension.toLowerCase());
  if (!write) {
    const expected = `one of ${[...WRITERS.keys()].join(', ')}`;
    throw invalid('ERR_OPTION', 'the extension of path', expected, describe(extension));
  }
  await write(path, await toFileArray(array));
}
