// Hands a file to the reader of its format, which is told by its content, after unpacking it.
import { BatchlinError } from '../errors.js';
import { readCsv } from './csv.js';
import type { FileArray } from './dense.js';
import { refuseBinary, refuseForeign } from './foreign.js';
import { isMatrixMarket, readMatrixMarket } from './matrix-market.js';
import { readNpy } from './npy.js';
import { isNpy } from './npy-header.js';
import { READ_OPTIONS, type Reading, type ReadOptions } from './reading.js';
import { isGzip, withGunzipped, withSource, type Source } from './source.js';
import { openText } from './text.js';
import { isZip, withMember } from './zip.js';

export interface FileRead {
  readonly array: FileArray;
  /** The options that were given, but that the file has no use for. */
  readonly unused: (keyof ReadOptions)[];
}

/** `layers` are the kinds of packing that have been taken off. None is taken off twice. */
async function readSource(source: Source, reading: Reading, layers: string[]): Promise<FileRead> {
  const { name, head } = source;
  const { options } = reading;
  if (isGzip(head) && !layers.includes('gzip')) {
    return withGunzipped(source, (inner) => readSource(inner, reading, [...layers, 'gzip']));
  }
  if (isZip(head) && !layers.includes('zip')) {
    return withMember(source, reading, (inner) => readSource(inner, reading, [...layers, 'zip']));
  }
  const result = (array: FileArray, isTable = false): FileRead => {
    const isUsed = (option: string): boolean =>
      option === 'member' ? layers.includes('zip') : isTable || option === 'dtype';
    return {
      array,
      unused: READ_OPTIONS.filter((key) => options[key] !== undefined && !isUsed(key)),
    };
  };
  if (isNpy(head)) return result(await readNpy(source, options.dtype));

  refuseForeign(name, head, 'Matrix Market');
  const text = await openText(source);
  const dtype = options.dtype ?? 'float64';
  try {
    if (isMatrixMarket(text)) return result(await readMatrixMarket(text, dtype));
    return result(await readCsv(text, dtype, reading), true);
  } catch (error) {
    if (error instanceof BatchlinError) refuseBinary(name, text.sample);
    throw error;
  }
}

export function readFile(path: string | URL | Uint8Array, reading: Reading): Promise<FileRead> {
  return withSource(path, (source) => readSource(source, reading, []));
}
