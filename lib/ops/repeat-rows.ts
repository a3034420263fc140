// Writes out a broadcast over leading axes, for an operation that steps through rows by one stride.
import type { Memory } from '../runtime/addon.js';
import type { Queue } from '../runtime/queue.js';
import { elementsOf, sameShape, type Shape } from '../shape.js';
import type { Operand } from './places.js';

/** Queues the copies that fill the buffer `to`. The two shapes count rows, and so lack the last axis. */
export function postRepeatedRows(
  queue: Queue,
  rowBytes: number,
  to: number,
  toShape: Shape,
  [from, offset]: Operand,
  fromShape: Shape,
): void {
  const copy = (bytes: number, at: number, source: Memory, sourceAt: number): void => {
    queue.post((native, reported) => native.copy(reported, bytes, to, at, source, sourceAt));
  };
  const fill = (wanted: Shape, given: Shape, at: number, fromAt: number): void => {
    const bytes = elementsOf(wanted) * rowBytes;
    if (sameShape(wanted, given)) return copy(bytes, at, from, fromAt);
    const step = bytes / wanted[0];
    const fromStep = elementsOf(given.slice(1)) * rowBytes;
    for (let index = 0; index < given[0]; index++) {
      fill(wanted.slice(1), given.slice(1), at + index * step, fromAt + index * fromStep);
    }
    for (let done = given[0] * step; done < bytes; done *= 2) {
      copy(Math.min(done, bytes - done), at + done, to, at);
    }
  };
  const padded = toShape.map((_, axis) => fromShape.at(axis - toShape.length) ?? 1);
  fill(toShape, padded, 0, offset);
}
