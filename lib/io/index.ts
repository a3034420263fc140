// batchlin/io: matrices and weights from files. Nothing here needs the addon.
import { describe, invalid } from '../errors.js';
import { ARRAY_TYPES, type FileArray, type FileDtype } from './dense.js';
import { refuseForeign } from './foreign.js';
import { readMatrixMarket } from './matrix-market.js';
import { checkPath, withSource } from './source.js';

export type { FileArray, FileDtype } from './dense.js';
export { openGguf, type GgufFile } from './gguf.js';
export type { GgufTensor, GgufValue } from './gguf-header.js';

export interface ReadOptions<T extends FileDtype = FileDtype> {
  /** The type of the result; float64 by default. */
  dtype?: T;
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
  checkPath(path);
  const dtype = dtypeOf(options);
  const array = await withSource(path, (source) => {
    refuseForeign(source.name, source.head, 'Matrix Market');
    return readMatrixMarket(source, dtype);
  });
  return array as FileArray<T>;
}
