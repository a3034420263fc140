// Tells files that were given to the wrong reader by their first bytes, whatever their names.
import { BatchlinError } from '../errors.js';

type Format = 'Matrix Market' | 'NumPy' | 'GGUF';

const SIGNATURES: readonly (readonly [start: RegExp | string, what: string, advice?: string])[] = [
  ['\x1f\x8b', 'compressed with gzip', 'unpack it first'],
  ['PK\x03\x04', 'a zip archive', 'unpack it first'],
  ['version https://git-lfs', 'a Git LFS pointer', 'run `git lfs pull` to get the file itself'],
  [/^\s*<(!doctype html|html)/i, 'an HTML page', 'download the file itself'],
  ['GGUF', 'a GGUF file', 'open it with openGguf'],
  ['%%MatrixMarket', 'a Matrix Market file', 'read it with readMatrix'],
  ['\x93NUMPY', 'a NumPy file', 'read it with readMatrix'],
  ['MATLAB ', 'a MATLAB file'],
  [/^(lmgg|fmgg|tjgg)/, "in one of ggml's formats from before GGUF"],
  [/^[^]{4}\0{4}\{"/, 'a safetensors file'],
];

/** Throws if `head` starts a known kind of file other than `format`. */
export function refuseForeign(name: string, head: Buffer, format: Format): void {
  const text = head.toString('latin1', 0, 64);
  for (const [start, what, advice] of SIGNATURES) {
    const matches = typeof start === 'string' ? text.startsWith(start) : start.test(text);
    if (!matches || what === `a ${format} file`) continue;
    const ending = advice ? `: ${advice}` : ', which batchlin cannot read';
    throw new BatchlinError('ERR_FORMAT', `${name} is ${what}${ending}.`);
  }
}
