// Names the files that a reader cannot take, by their first bytes, and says what to do instead.
import { BatchlinError } from '../errors.js';

type Kind = readonly [sign: RegExp, what: string, advice?: string];

const UNPACK = 'unpack it first';
const EXPORT = 'save the matrix as CSV or .npy';
const SAVE_SHEET = 'save the sheet as CSV';

/* eslint-disable no-control-regex -- Signatures are bytes. Each has some that no table starts with. */
const FILES: readonly Kind[] = [
  [/^\x1f\x8b/, 'compressed with gzip', UNPACK],
  [/^PK\x03\x04/, 'a zip archive', UNPACK],
  [/^BZh\d(1AY&SY|\x17rE8P)/, 'compressed with bzip2', 'unpack it with bunzip2, or use gzip'],
  [/^\xfd7zXZ\0/, 'compressed with xz', 'unpack it with unxz, or use gzip'],
  [/^\x28\xb5\x2f\xfd/, 'compressed with Zstandard', 'unpack it with unzstd, or use gzip'],
  [/^\x04\x22\x4d\x18/, 'compressed with LZ4', 'unpack it with unlz4, or use gzip'],
  [/^(7z\xbc\xaf|Rar!\x1a)/, 'a 7-Zip or RAR archive', UNPACK],
  [/^[^]{257}ustar[\0 ]/, 'a tar archive', UNPACK],
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer', 'run `git lfs pull` to get the file itself'],
  [/^\s*<(!doctype html|html)/i, 'an HTML page', 'download the file itself'],
  [/^\s*<\?xml /, 'an XML document', EXPORT],
  [/^\s*(\[\s*(\[\s*[-\d"]|\{\s*")|\{\s*")/, 'JSON', EXPORT],
  [/^\{\\rtf/, 'rich text', 'save it as plain text'],
  [/^%PDF-/, 'a PDF document', EXPORT],
  [/^GGUF[\0-\x08]/, 'a GGUF file', 'open it with openGguf'],
  [/^%%MatrixMarket/, 'a Matrix Market file', 'read it with readMatrix'],
  [/^\x93NUMPY/, 'a NumPy file', 'read it with readMatrix'],
  [
    /^PAR1[\0-\x08\x15]|^PAR1[^]*\0/,
    'a Parquet file',
    `${EXPORT}, as with pandas' read_parquet and to_csv`,
  ],
  [/^(ARROW1\0|FEA1\0|\xff{4}[^]{2}\0\0)/, 'an Arrow or Feather file', EXPORT],
  [/^\xd0\xcf\x11\xe0/, 'an Excel workbook (.xls), or another Office file', SAVE_SHEET],
  [/^MATLAB [\d.]+ MAT-file/, 'a MATLAB file', 'save the matrix with writematrix or save -ascii'],
  [/^\x89HDF/, 'an HDF5 file', EXPORT],
  [/^(RD[XA]\d\n|X\n\0\0\0)/, 'an R data file', 'save the matrix with write.csv'],
  [/^\x80[\x02-\x05]/, 'a Python pickle', EXPORT],
  [/^SQLite format 3\0/, 'an SQLite database', EXPORT],
  [/^(lmgg|fmgg|tjgg)[^]{0,3}\0/, "in one of ggml's formats from before GGUF"],
  [/^[^]{4}\0{4}\{"/, 'a safetensors file'],
];

/** Text has next to none of these, unless it is UTF-16. */
const CONTROLS = /[\0-\x08\x0e-\x1a]/g;
/* eslint-enable no-control-regex */

/** By the name of a member. */
const ARCHIVES: readonly Kind[] = [
  [/^xl\//, 'an Excel workbook', SAVE_SHEET],
  [/^\[Content_Types\]\.xml$/, 'an Excel workbook, or another Office file', SAVE_SHEET],
  [/^(content\.xml|mimetype)$/, 'an OpenDocument file', SAVE_SHEET],
  [/\.iwa$/, 'a Numbers spreadsheet', SAVE_SHEET],
  [/(^|\/)data\.pkl$/, 'a PyTorch file', 'save the tensor with numpy.save'],
  [/^format\.npy$/, 'a sparse matrix of SciPy', 'save it with scipy.io.mmwrite'],
];

function refusal(name: string, [, what, advice]: Kind): BatchlinError {
  const ending = advice ? `: ${advice}` : ', which batchlin cannot read';
  return new BatchlinError('ERR_FORMAT', `${name} is ${what}${ending}.`);
}

/** Throws if `head` starts a known kind of file other than `format`. */
export function refuseForeign(
  name: string,
  head: Buffer,
  format: 'Matrix Market' | 'NumPy' | 'GGUF',
): void {
  const text = head.toString('latin1', 0, 512);
  const kind = FILES.find(([sign]) => sign.test(text));
  if (kind && kind[1] !== `a ${format} file`) throw refusal(name, kind);
}

export function refuseForeignArchive(name: string, members: string[]): void {
  const kind = ARCHIVES.find(([sign]) => members.some((member) => sign.test(member)));
  if (kind) throw refusal(name, kind);
}

/** For a file that could not be read as text: throws if that is because it is none. */
export function refuseBinary(name: string, sample: string): void {
  const start = sample.slice(0, 4096);
  if ((start.match(CONTROLS)?.length ?? 0) <= 2 + start.length / 32) return;
  const what = 'binary data of an unknown kind, or UTF-16 text without its byte-order mark';
  throw refusal(name, [CONTROLS, what, 'save it as CSV in UTF-8, or as .npy']);
}
