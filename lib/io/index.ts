// batchlin/io: matrices from files. Nothing here needs the addon.
import { BatchlinError, describe, invalid } from '../errors.js';
import { ARRAY_TYPES, type FileArray, type FileDtype } from './dense.js';
import { readMatrixMarket } from './matrix-market.js';
import { withSource, type Source } from './source.js';

export type { FileArray, FileDtype } from './dense.js';

export interface ReadOptions<T extends FileDtype = FileDtype> {
  /** The type of the result; float64 by default. */
  dtype?: T;
}

type Reader = (source: Source, dtype: FileDtype) => Promise<FileArray>;

/** Files that are often mistaken for readable ones, by their first bytes. */
const FOREIGN_FORMATS: readonly (readonly [magic: string, advice: string])[] = [
  ['\x1f\x8b', 'is compressed with gzip: unpack it first'],
  ['PK\x03\x04', 'is a zip archive: unpack it first'],
  ['\x93NUMPY', 'is a NumPy file, and only Matrix Market files can be read'],
  ['MATLAB ', 'is a MATLAB file, and only Matrix Market files can be read'],
];

/** Goes by the content, whatever the file's name. */
function readerFor({ name, head }: Source): Reader {
  for (const [magic, advice] of FOREIGN_FORMATS) {
    if (head.toString('latin1', 0, magic.length) === magic) {
      throw new BatchlinError('ERR_FORMAT', `${name} ${advice}.`);
    }
  }
  return readMatrixMarket;
}

function dtypeOf(options: unknown): FileDtype {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw invalid('ERR_OPTION', 'options', 'an object', describe(options));
  }
  const { dtype = 'float64', ...others } = options as Record<string, unknown>;
  for (const key of Object.keys(others)) {
    throw invalid('ERR_OPTION', 'each option of readMatrix', "'dtype'", describe(key));
  }
  if (typeof dtype === 'string' && Object.hasOwn(ARRAY_TYPES, dtype)) return dtype as FileDtype;
  throw invalid('ERR_DTYPE', 'dtype', "'float32', 'float64' or 'int32'", describe(dtype));
}

/**
 * Reads a Matrix Market file as a dense, row-major array. A symmetric file fills both triangles.
 *
 * Rejects with ERR_FORMAT, naming the line, if the file is malformed or of an unsupported kind.
 */
export async function readMatrix<T extends FileDtype = 'float64'>(
  path: string | URL,
  options: ReadOptions<T> = {},
): Promise<FileArray<T>> {
  if (typeof path !== 'string' && !(path instanceof URL)) {
    throw invalid('ERR_OPTION', 'path', 'a string or a file URL', describe(path));
  }
  const dtype = dtypeOf(options);
  return (await withSource(path, (source) => readerFor(source)(source, dtype))) as FileArray<T>;
}
