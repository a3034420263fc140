// Small inputs and error matchers for the tests of the interface.
import { expect } from 'vitest';

/** Symmetric, diagonally dominant matrices that differ from one another. */
export function spdBatch(batch: number, n: number): Float32Array {
  return Float32Array.from({ length: batch * n * n }, (_, at) => {
    const [b, i, j] = [Math.floor(at / (n * n)), Math.floor(at / n) % n, at % n];
    return i === j ? n + b + i : Math.cos(b + i * j + i + j);
  });
}

export type ResizableBuffer = ArrayBuffer & { resize(bytes: number): void };

export function resizable(bytes: number): ResizableBuffer {
  return Reflect.construct(ArrayBuffer, [bytes, { maxByteLength: 2 * bytes }]) as ResizableBuffer;
}

/** Equals an error with this code and message. */
export function failure(code: string, message = /./): unknown {
  return expect.objectContaining({ code, message: expect.stringMatching(message) as unknown });
}

/** What `fn` throws, or undefined if it returns. */
export function thrownBy(fn: () => unknown): unknown {
  try {
    fn();
    return undefined;
  } catch (error) {
    return error;
  }
}
