// The errors that batchlin throws, and the one form of message for a bad argument.

export type ErrorCode =
  | 'ERR_SHAPE'
  | 'ERR_DTYPE'
  | 'ERR_OPTION'
  | 'ERR_NOT_POSITIVE_DEFINITE'
  | 'ERR_NOT_SYMMETRIC'
  | 'ERR_SINGULAR'
  | 'ERR_NO_DEVICE'
  | 'ERR_OUT_OF_MEMORY'
  | 'ERR_DISPOSED'
  | 'ERR_RING_FULL'
  | 'ERR_DEVICE'
  | 'ERR_DEVICE_LOST'
  | 'ERR_ABORTED'
  | 'ERR_TIMEOUT'
  | 'ERR_FORMAT'
  | 'ERR_IO'
  | 'ERR_ADDON';

/** The base of every error of the library. `code` is stable; the message is for people. */
export class BatchlinError extends Error {
  override name = 'BatchlinError';
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** Completes "Expected a to be positive definite, but …". */
export function leadingMinor(info: Int32Array, failed: readonly number[]): string {
  const [first] = failed;
  const which =
    info.length === 1 ? 'its' : `${failed.length} of ${info.length} failed; in matrix ${first} the`;
  return `${which} leading minor of order ${info[first]} is not`;
}

/** Some matrices of a batch have no Cholesky factor. */
export class NotPositiveDefiniteError extends BatchlinError {
  override name = 'NotPositiveDefiniteError';
  /** Per matrix: 0, or the order of the first leading minor that is not positive definite. */
  readonly info: Int32Array;
  /** The flat batch indices of the matrices that failed. */
  readonly indices: number[];

  constructor(info: Int32Array, indices: number[], message?: string) {
    message ??= `Expected a to be positive definite, but ${leadingMinor(info, indices)}.`;
    super('ERR_NOT_POSITIVE_DEFINITE', message);
    this.info = info;
    this.indices = indices;
  }
}

/** Some matrices of a batch have no inverse, or are worse conditioned than `minRcond` allows. */
export class SingularMatrixError extends BatchlinError {
  override name = 'SingularMatrixError';
  /** Per matrix: 0, the first pivot (from 1) that is zero or not finite, or n + 1 for minRcond. */
  readonly info: Int32Array;
  /** The flat batch indices of the matrices that failed. */
  readonly indices: number[];

  constructor(info: Int32Array, indices: number[], message = 'Expected a to be nonsingular.') {
    super('ERR_SINGULAR', message);
    this.info = info;
    this.indices = indices;
  }
}

/** A short account of any value, for a message. */
export function describe(value: unknown): string {
  if (typeof value === 'string') return `'${value.slice(0, 60)}'`;
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'function') return 'a function';
  if (typeof value !== 'object' || value === null) return String(value);
  if (Array.isArray(value)) {
    const brief = value.length <= 8 && value.every((item) => typeof item === 'number');
    return brief ? `[${value.join(', ')}]` : `an array of length ${value.length}`;
  }
  const type = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (ArrayBuffer.isView(value) && 'length' in value) {
    return `${type}(${String(value.length)})`;
  }
  if (type !== 'Object') return `an object of type ${type}`;
  return `an object with keys {${Object.keys(value).slice(0, 8).join(', ')}}`;
}

/** "Expected <name> to be <expected>, but received <received>." */
export function invalid(
  code: ErrorCode,
  name: string,
  expected: string,
  received: string,
): BatchlinError {
  return new BatchlinError(code, `Expected ${name} to be ${expected}, but received ${received}.`);
}
